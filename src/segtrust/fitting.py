"""Everything that `fit` learns, and in which order. Each later stage learns from out-of-fold estimates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from segtrust import validation
from segtrust.decisions.descriptor import describe
from segtrust.decisions.drift import Drift
from segtrust.decisions.guarantee import Calibration
from segtrust.errors import InputError
from segtrust.examples import Example, collect
from segtrust.frame import Frame
from segtrust.io.agreement import check_agreement
from segtrust.io.conventions import Conventions
from segtrust.io.dataset import Dataset
from segtrust.models.calibrator import Calibrator
from segtrust.models.classes import ClassModel, gather
from segtrust.models.ensemble import Ensemble
from segtrust.models.factory import is_default, new_model
from segtrust.models.folds import frame_folds
from segtrust.models.protocol import Estimates, View
from segtrust.models.reasons import sound_features
from segtrust.models.stored import checked
from segtrust.models.views import Viewer
from segtrust.pixels.error_map import ErrorMap
from segtrust.pixels.qipf import QIPF
from segtrust.segments.grid import cell_size

FEWEST_SEGMENTS = 12


@dataclass(frozen=True, eq=False)
class Fitted:
    conventions: Conventions
    heatmaps: tuple[str, ...]
    """Those that the user gives, in the order of their features."""
    qipf: QIPF | None
    viewer: Viewer
    ensemble: Ensemble
    calibrator: Calibrator
    class_model: ClassModel
    error_map: ErrorMap
    drift: Drift
    calibration: Calibration
    sound: np.ndarray
    """(classes, features): those of a typical good segment."""
    validation: dict[str, Any]

    def state(self) -> dict[str, Any]:
        return {name: part.state() if hasattr(part, "state") else _plain(part) for name, part in vars(self).items()}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Fitted":
        """Take back a `state()` that may be hostile."""
        conventions, heatmaps = Conventions.restore(state["conventions"]), tuple(map(str, state["heatmaps"]))
        classes, viewer = conventions.class_count, Viewer(**state["viewer"])
        if classes is None or conventions.dimensions is None or len(heatmaps) > 1000:
            raise ValueError("bad conventions")
        if (
            repr(viewer.cell) not in ("0", "2", "4", "8")
            or type(viewer.bands) is not int
            or viewer.bands not in (0, conventions.image_bands)
        ):
            raise ValueError("bad viewer")
        qipf = None if state["qipf"] is None else QIPF.restore(state["qipf"])
        names = (*heatmaps, *(qipf.heatmap_names if qipf else ()))
        speck = np.zeros((classes, *[1] * conventions.dimensions), np.float32)
        graph, view, _ = viewer.look(frame := Frame(speck, "logits", heatmaps=dict.fromkeys(names, speck[0])))
        drift, features = Drift.restore(state["drift"]), view.features.shape[1]
        drift.score(describe(frame, graph))
        return cls(
            conventions,
            heatmaps,
            qipf,
            viewer,
            Ensemble.restore(state["ensemble"], classes, features),
            Calibrator.restore(state["calibrator"]),
            ClassModel.restore(state["class_model"], classes),
            ErrorMap.restore(state["error_map"], classes),
            drift,
            Calibration.restore(state["calibration"], classes),
            checked(state["sound"], np.float32, classes, features),
            validation.checked(state["validation"]),
        )


def _plain(part: Any) -> Any:
    return vars(part) if hasattr(part, "__dataclass_fields__") else part


def viewer_for(model: Any, frame: Frame) -> tuple[Viewer, int]:
    """The features that suit a model and frames like this one, and how many of them come from the image."""
    if not is_default(model):
        return Viewer(0, 0), 0
    viewer = Viewer(cell_size(frame.shape), 0 if frame.image is None else frame.image.shape[-1])
    return viewer, sum(block.width for block in viewer.look(frame)[2] if block.group == "image")


def fit_all(
    dataset: Dataset, model: Any, groups: Any, seed: int, qipf: QIPF | None, device: str | None, scheduler: str | None
) -> Fitted:
    conventions, first = dataset.conventions, dataset[0].load()
    classes, heatmaps = first.classes, tuple(first.heatmaps)
    device = device or (str(first.scores.device) if first.on_device else "cpu")
    viewer, image_columns = viewer_for(model, first)
    del first
    check_agreement(dataset)
    examples, units = collect(
        dataset, viewer, groups, seed, perturb=is_default(model), pixels=True, qipf=qipf, scheduler=scheduler
    )
    views = [example.view for example in examples]
    rated = np.arange(classes) != conventions.background
    iou, own = (np.concatenate([getattr(view, name) for view in views]) for name in ("iou", "classes"))
    judged = ~np.isnan(iou) & rated[own]
    _check_teachable(int(judged.sum()), units, groups)

    parts = [part for example in examples for part in example.parts]
    ensemble = Ensemble.fit(partial(new_model, model, classes, image_columns), parts, units, seed, device)
    segment_folds = by_segment(frame_folds(units), examples)
    ratings = [ensemble.rate_unseen(view, its) for view, its in zip(views, segment_folds, strict=True)]

    raw, estimate = np.concatenate([rating[:, :2] for rating in ratings])[judged].T
    calibrator = Calibrator.fit(raw, estimate, iou[judged])
    estimates = list(map(calibrator.estimates, ratings))
    evidence = [gather(view, rating, classes) for view, rating in zip(views, ratings, strict=True)]
    entropy = np.concatenate([example.entropy for example in examples])[judged]
    counts = np.stack([example.class_counts for example in examples])
    frame_groups = units if groups is not None else np.arange(len(examples))
    return Fitted(
        conventions,
        heatmaps,
        qipf,
        viewer,
        ensemble,
        calibrator,
        ClassModel.fit(evidence, counts, rated, frame_groups, seed),
        ErrorMap.fit([example.pixels for example in examples if example.pixels], estimates, seed, device),
        Drift.fit(np.stack([example.descriptor for example in examples]), frame_groups),
        calibration_of(examples, estimates, units, conventions.background),
        sound_features(views, classes),
        validation.checked(
            validation.of_segments(iou[judged], raw, estimate, entropy)
            | validation.of_frames(examples, evidence, counts, rated, frame_groups, seed)
        ),
    )


def by_segment(values: np.ndarray, examples: Sequence[Example]) -> list[np.ndarray]:
    """From a value for each part of each frame to one for each segment of each frame."""
    ends = np.cumsum([len(example.parts) for example in examples])
    return [its[example.part_of] for its, example in zip(np.split(values, ends[:-1]), examples, strict=True)]


def calibration_of(
    examples: Sequence[Example], estimates: Sequence[Estimates], units: np.ndarray, background: int | None
) -> Calibration:
    views: list[View] = [example.view for example in examples]
    rows = [
        (unit, view.classes, *rated, view.iou)
        for unit, view, rated in zip(by_segment(units, examples), views, estimates, strict=True)
    ]
    columns = [np.concatenate(column) for column in zip(*rows, strict=True)]
    judged = ~np.isnan(columns[4]) & (columns[1] != background)
    unit, classes, p_false, estimate, iou = (column[judged] for column in columns)
    return Calibration(unit, classes, p_false, estimate, iou, int(units.max()) + 1)


def _check_teachable(segments: int, units: np.ndarray, groups: Any) -> None:
    if segments < FEWEST_SEGMENTS:
        raise InputError(
            f"Only {segments} predicted segments are labelled and not background: too few to learn from. "
            f"Give frames with at least {FEWEST_SEGMENTS} in all, or check --ignore and --background."
        )
    if not units.any():
        remedy = "Give more frames." if groups is None else "Leave out --groups, or give frames of several."
        raise InputError(f"All segments fall into one group, so none is left to validate on. {remedy}")
