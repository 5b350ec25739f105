"""Everything that `fit` learns, and in which order. Each later stage learns from out-of-fold estimates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from segtrust._learn.folds import frame_folds
from segtrust._learn.stored import checked
from segtrust._runtime.errors import InputError
from segtrust.data.dataset import Dataset
from segtrust.data.frame import Frame
from segtrust.data.spec import InputSpec
from segtrust.data.stack import Stack
from segtrust.decisions.descriptor import describe
from segtrust.decisions.drift import Drift
from segtrust.decisions.fingerprints import SHAPE as FINGERPRINT
from segtrust.decisions.traits import trait_count
from segtrust.estimator.examples import Example, collect
from segtrust.estimator.heads import Heads, Rated, fit_heads, rated_classes
from segtrust.models.ensemble import Ensemble
from segtrust.models.factory import needs_of, new_model
from segtrust.models.features import FeatureExtractor
from segtrust.models.heads.evidence import FEATURES
from segtrust.models.heads.missed import MissedModel
from segtrust.models.heads.reasons import typical_features
from segtrust.opinions.repair import Repair
from segtrust.pixels.error_map.model import ErrorMap
from segtrust.pixels.qipf.method import QIPF
from segtrust.segments.agreement import CLASS_FEATURES
from segtrust.segments.grid import cell_size
from segtrust.segments.proposals import feature_count

FEWEST_SEGMENTS = 12


@dataclass(frozen=True, eq=False)
class Fitted:
    spec: InputSpec
    heatmaps: tuple[str, ...]
    """Those that the user gives, in the order of their features."""
    qipf: QIPF | None
    extractor: FeatureExtractor
    ensemble: Ensemble
    heads: Heads
    error_map: ErrorMap
    drift: Drift
    fingerprints: np.ndarray | None
    """Those of the fitting frames. A file of format 1 has none."""
    typical: np.ndarray
    """(classes, features): those of a typical good segment."""
    missed: MissedModel | None
    """A file of format 1 has none."""
    repair: Repair

    def state(self) -> dict[str, Any]:
        parts: dict[str, Any] = vars(self) | {"qipf": self.qipf and self.qipf._state()}
        parts |= {"extractor": vars(self.extractor), "repair": vars(self.repair)}
        return {name: part.state() if hasattr(part, "state") else part for name, part in parts.items()}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Fitted":
        """Take back a `state()` that may be hostile."""
        spec, heatmaps = InputSpec.restore(state["spec"]), tuple(map(str, state["heatmaps"]))
        opinions = tuple(map(str, state["extractor"]["opinions"]))
        classes, extractor = spec.n_classes, FeatureExtractor(**state["extractor"] | {"opinions": opinions})
        if len(heatmaps) > 1000 or len(opinions) > 10:
            raise ValueError("too many heatmaps")
        if (
            repr(extractor.cell) not in ("0", "2", "4", "8")
            or type(extractor.bands) is not int
            or extractor.bands not in (0, spec.image_bands)
        ):
            raise ValueError("bad extractor")
        qipf = None if state["qipf"] is None else QIPF._restore(state["qipf"])
        names = (*heatmaps, *(qipf._heatmap_names if qipf else ()))
        speck = np.zeros((classes, *[1] * spec.dimensions), np.float32)
        frame = Frame(speck, "logits", heatmaps=dict.fromkeys(names, speck[0]), opinions=dict.fromkeys(opinions))
        graph, view, _ = extractor.extract(Stack([frame]))
        drift, features = Drift.restore(state["drift"]), view.features.shape[1]
        drift.score(describe(frame, graph))
        heads, known = Heads.restore(state["heads"], classes), state["fingerprints"]
        if heads.class_model.width != FEATURES + CLASS_FEATURES * len(opinions) or (
            heads.folder_drift and heads.folder_drift.width != trait_count(classes) + len(opinions)
        ):
            raise ValueError("the heads take other features")
        if known is not None and not len(known := checked(known, np.float16, None, *FINGERPRINT)):
            raise ValueError("no fingerprints")
        return cls(
            spec,
            heatmaps,
            qipf,
            extractor,
            Ensemble.restore(state["ensemble"], classes, features),
            heads,
            ErrorMap.restore(state["error_map"], classes, opinions),
            drift,
            known,
            checked(state["typical"], np.float32, classes, features),
            None
            if state["missed"] is None
            else MissedModel.restore(state["missed"], feature_count(len(opinions)), classes),
            Repair.restore(state["repair"], len(opinions), classes),
        )


def fit_again(task: str) -> InputError:
    """The refusal for what a file of format 1 does not hold."""
    return InputError(f"An earlier release fitted this model, so it cannot {task}. Fit again with this one.")


def extractor_for(model: Any, frame: Frame, opinions: tuple[str, ...] = ()) -> tuple[FeatureExtractor, list[str]]:
    """The features that suit a model and frames like this one, and the group of each."""
    extractor = FeatureExtractor(0, 0, opinions)
    if needs_of(model).context:
        extractor = FeatureExtractor(
            cell_size(frame.shape), 0 if frame.image is None else frame.image.shape[-1], opinions
        )
    return extractor, [block.group for block in extractor.extract(Stack([frame]))[2] for _ in range(block.width)]


def fit_all(
    dataset: Dataset,
    model: Any,
    seed: int,
    qipf: QIPF | None,
    device: str | None,
    scheduler: str | None,
    opinions: tuple[str, ...] = (),
) -> tuple[Fitted, np.ndarray]:
    """What is learned with these of the frames' opinions, and each frame's independent unit."""
    spec, groups, first = dataset.spec, dataset.groups, dataset[0].load()
    classes, heatmaps = first.n_classes, tuple(first.heatmaps)
    device = device or (str(first.scores.device) if first.on_device else "cpu")
    extractor, feature_groups = extractor_for(model, qipf._with_heatmaps(first) if qipf else first, opinions)
    del first
    examples, fold_groups, units = collect(
        dataset,
        extractor,
        seed,
        perturb=needs_of(model).perturbed_copies,
        pixels=True,
        qipf=qipf,
        scheduler=scheduler,
    )
    views = [example.view for example in examples]
    iou, own = (np.concatenate([getattr(view, name) for view in views]) for name in ("iou", "classes"))
    _check_teachable(int((~np.isnan(iou) & (own != spec.background)).sum()), fold_groups, groups)

    parts = [part for example in examples for part in example.parts]
    ensemble = Ensemble.fit(partial(new_model, model, classes, feature_groups), parts, fold_groups, seed, device)
    segment_folds = by_segment(frame_folds(fold_groups), examples)
    ratings = [ensemble.rate_unseen(view, its) for view, its in zip(views, segment_folds, strict=True)]
    rated = Rated(examples, ratings, units, spec)
    heads = fit_heads(rated, seed)
    samples, estimates = (
        [each.pixels for each in examples if each.pixels],
        list(map(heads.calibrator.estimates, ratings)),
    )
    fitted = Fitted(
        spec,
        heatmaps,
        qipf,
        extractor,
        ensemble,
        heads,
        ErrorMap.fit(samples, estimates, seed, device),
        Drift.fit(np.stack([example.descriptor for example in examples]), units),
        np.stack([example.fingerprint for example in examples]),
        typical_features(views, classes),
        _fit_missed(rated, opinions, seed),
        _fit_repair(rated, opinions),
    )
    return fitted, units


def _fit_missed(frames: Rated, opinions: tuple[str, ...], seed: int) -> MissedModel | None:
    if frames.spec.masks and not opinions:  # A mask alone hints at no missed object, so the count would always be 0.
        return None
    examples = [each.missed for each in frames.examples if each.missed]
    return MissedModel.fit(examples, frames.units, frames.spec.n_classes, seed)


def _fit_repair(frames: Rated, opinions: tuple[str, ...]) -> Repair:
    examples, ratings, units, spec = frames
    if spec.regions:  # Their counts are no classes' counts.
        return Repair()
    counts, rated = np.stack([example.class_counts for example in examples]), rated_classes(spec)
    if opinions:
        return Repair.of_pixels([example.disputes for example in examples if example.disputes], counts, units, rated)
    return Repair.of_segments([example.view for example in examples], ratings, counts, units, rated)


def by_segment(values: np.ndarray, examples: Sequence[Example]) -> list[np.ndarray]:
    """From a value for each part of each frame to one for each segment of each frame."""
    ends = np.cumsum([len(example.parts) for example in examples])
    return [its[example.part_of] for its, example in zip(np.split(values, ends[:-1]), examples, strict=True)]


def _check_teachable(segments: int, units: np.ndarray, groups: Any) -> None:
    if segments < FEWEST_SEGMENTS:
        raise InputError(
            f"Only {segments} predicted segments are labelled and not background: too few to learn from. "
            f"Give frames with at least {FEWEST_SEGMENTS} in all, or check --ignore and --background."
        )
    if not units.any():
        remedy = "Give more frames." if groups is None else "Leave out --groups, or give frames of several."
        raise InputError(f"All segments fall into one group, so none is left to validate on. {remedy}")
