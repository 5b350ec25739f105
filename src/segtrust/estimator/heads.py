"""All that is learned from an ensemble's ratings of frames that it did not train on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from segtrust.data.spec import InputSpec
from segtrust.decisions.folder_drift import FolderDrift
from segtrust.decisions.guarantee import Calibration
from segtrust.decisions.history import History
from segtrust.decisions.traits import likely_there, trait_count
from segtrust.estimator import validation
from segtrust.estimator.examples import Example
from segtrust.models.heads.calibrator import Calibrator
from segtrust.models.heads.classes import ClassEstimates, ClassModel
from segtrust.models.heads.evidence import Evidence, gather
from segtrust.models.heads.intervals import ClassIntervals
from segtrust.models.heads.means import soft_mean
from segtrust.models.heads.tables import history_rows
from segtrust.models.protocol import Rating


@dataclass(frozen=True, eq=False)
class Heads:
    """A model file of format 1 lacks the parts that may be None."""

    calibrator: Calibrator
    class_model: ClassModel
    calibration: Calibration
    """The segments behind thresholds."""
    history: History | None
    """The frames and classes behind verdicts, and behind the intervals of classes and folders."""
    class_intervals: ClassIntervals | None
    folder_drift: FolderDrift | None
    validation: dict[str, Any]

    def state(self) -> dict[str, Any]:
        return {name: part.state() if hasattr(part, "state") else part for name, part in vars(self).items()}

    @classmethod
    def restore(cls, state: Mapping[str, Any], n_classes: int) -> "Heads":
        """Take back a `state()` that may be hostile."""
        history, intervals, drift = (state[name] for name in ("history", "class_intervals", "folder_drift"))
        heads = cls(
            Calibrator.restore(state["calibrator"]),
            ClassModel.restore(state["class_model"], n_classes),
            Calibration.restore(state["calibration"], n_classes),
            None if history is None else History.restore(history, n_classes),
            None if intervals is None else ClassIntervals.restore(intervals),
            None if drift is None else FolderDrift.restore(drift),
            validation.checked(state["validation"]),
        )
        if (heads.class_intervals and heads.class_model.growth is None) or (
            heads.folder_drift and heads.folder_drift.width < trait_count(n_classes)
        ):
            raise ValueError("the heads do not fit together")
        return heads


class Rated(NamedTuple):
    """Labelled frames with their ratings, by members that never saw them."""

    examples: Sequence[Example]
    ratings: Sequence[Rating]
    units: np.ndarray
    """Each frame's independent unit, from 0."""
    spec: InputSpec

    def evidence(self) -> list[Evidence]:
        return [
            gather(example.view, rating, self.spec.n_classes, self.spec.regions)
            for example, rating in zip(self.examples, self.ratings, strict=True)
        ]

    def traits(self) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's traits, and whether it is blank."""
        pairs = zip(self.examples, self.ratings, strict=True)
        blank = [not likely_there(its.p_false, each.view.classes == self.spec.background).any() for each, its in pairs]
        return np.stack([example.traits for example in self.examples]), np.array(blank)

    def segments(self) -> dict[str, np.ndarray]:
        """Columns for the segments that are labelled and not background. `p_false` is not calibrated."""
        names = ("unit", "class", "p_false", "iou_estimate", "iou", "probability", "entropy")
        rows = [
            (np.full(len(rating.iou), unit), each.view.classes, *rating[:2], each.view.iou, each.doubt, each.entropy)
            for each, rating, unit in zip(self.examples, self.ratings, self.units, strict=True)
        ]
        columns = dict(zip(names, map(np.concatenate, zip(*rows, strict=True)), strict=True))
        has_target = ~np.isnan(columns["iou"]) & (columns["class"] != self.spec.background)
        return {name: column[has_target] for name, column in columns.items()}


def rated_classes(spec: InputSpec) -> np.ndarray:
    """True for every class but the background."""
    return np.arange(spec.n_classes) != spec.background


def fit_heads(frames: Rated, seed: int) -> Heads:
    """Learn every head from the fitting frames and their out-of-fold ratings."""
    segments, evidence, rated = frames.segments(), frames.evidence(), rated_classes(frames.spec)
    units = int(frames.units.max()) + 1
    calibrator = Calibrator.fit(segments["p_false"], segments["iou_estimate"], segments["iou"], units)
    counts = np.stack([example.class_counts for example in frames.examples])
    class_model, estimates = ClassModel.fit(evidence, counts, rated, frames.units, seed)
    calibration, (history, known) = _calibration(segments, calibrator, frames.units), _history(frames, estimates)
    soft = np.concatenate([soft_mean(each.soft_iou, each, rated) for each in evidence])
    entropy = np.array([each.entropy @ each.view.sizes / max(each.view.sizes.sum(), 1) for each in frames.examples])
    scores = validation.validate(
        replace(calibration, p_false=segments["p_false"]),
        {name: segments[name] for name in ("probability", "entropy")},
        history,
        {"soft": soft[known], "entropy": entropy[known]},
        len(frames.examples),
        seed,
    )
    drift = FolderDrift.fit(*frames.traits(), frames.units)
    return Heads(calibrator, class_model, calibration, history, _intervals(history), drift, scores)


def recalibrated(heads: Heads, frames: Rated) -> Heads:
    """The same estimates, with thresholds, verdicts and the intervals of classes and folders from these frames."""
    estimates = zip(*map(heads.class_model.predict, frames.evidence()), strict=True)
    history, _ = _history(frames, ClassEstimates._make(map(np.concatenate, estimates)))
    calibration = _calibration(frames.segments(), heads.calibrator, frames.units)
    return replace(heads, calibration=calibration, history=history, class_intervals=_intervals(history))


def _calibration(segments: Mapping[str, np.ndarray], calibrator: Calibrator, units: np.ndarray) -> Calibration:
    p_false = calibrator.p_false(segments["p_false"])
    return Calibration(
        segments["unit"], segments["class"], p_false, segments["iou_estimate"], segments["iou"], np.bincount(units)
    )


def _history(frames: Rated, estimates: ClassEstimates) -> tuple[History, np.ndarray]:
    """Also which frames it has: those whose labels tell their mIoU."""
    counts = np.stack([example.class_counts for example in frames.examples])
    columns, classes = history_rows(estimates, counts, rated_classes(frames.spec))
    known, columns["unit"] = np.flatnonzero(~np.isnan(columns["miou"])), frames.units
    rows = [{name: column[i] for name, column in columns.items()} for i in known]
    return History.of(rows, [classes[i] for i in known]), known


def _intervals(history: History) -> ClassIntervals:
    return ClassIntervals.fit(history.classes, history.frames["unit"][history.classes["frame"]])
