"""From a frame's evidence to each class's IoU and true size there: soft IoU, corrected as far as validation allows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from segtrust._learn.blend import Blend
from segtrust._learn.folds import frame_folds
from segtrust._learn.stored import checked
from segtrust._runtime.parallel import bounded_map
from segtrust.models.heads.evidence import AREA, FEATURES, RATED_IOU, SOFT_IOU, SOFT_MISSED, Evidence, true_iou

_COMMON_CLASSES, _MOST_ROWS = 32, 20_000
_DOUBT_SLOPE = 1.0
"""Before any data: twice the probability mass for a class that is not predicted doubles the odds that it is there."""
_ALWAYS_THERE, _PRIOR_FRAMES = 0.9, 4
"""The chance that a class was missed if no fitting frame ever lacked one; and the frames that a prior counts for."""
_FEWEST_TO_VALIDATE = 4
_GROWTHS = (0.5, 0.25, 0.75, 0.0, 1.0)
"""The candidates for `ClassModel.growth`. In a tie the first wins, so the middle comes first."""
_PRIOR_CORRECTION, _PRIOR_SPREAD = 0.5, 0.5
"""The share of the correction that is used without validation, and how far clear evidence is expected to move it."""


class ClassEstimates(NamedTuple):
    """Each is (frames, classes)."""

    size: np.ndarray
    """The predicted pixels."""
    iou: np.ndarray
    union: np.ndarray
    true_size: np.ndarray
    """NaN from a model file of format 1."""
    presence: np.ndarray
    """The chance that the class counts in the frame's mean: 1 if it is predicted."""


@dataclass(frozen=True, eq=False)
class ClassModel:
    """Regressions from `Evidence` to the truth about each class, missed objects included."""

    width: int
    """How many features a class has."""
    common: np.ndarray
    """The classes that the regressions know by name."""
    soft: Blend
    """Soft IoU, bent to the level of the true IoU."""
    iou: Blend
    """The IoU from all features."""
    correction: float
    """How far the estimate moves from `soft` to `iou`."""
    presence: Blend
    """Whether a class without a segment is there after all."""
    growth: float | None
    """How far the size moves from the predicted one to the one that the ratings expect, on a scale of logarithms."""
    miss_factor: np.ndarray
    """For each class, how many pixels were truly missed for each one expected."""

    @classmethod
    def fit(
        cls, evidence: Sequence[Evidence], counts: np.ndarray, rated: np.ndarray, groups: np.ndarray, seed: int
    ) -> tuple["ClassModel", ClassEstimates]:
        """The model, and each frame's estimates by one that was fitted without the frame's fold of `groups`.

        `evidence` has an item for each frame, and `counts` their `true_counts`. `rated` is False for the background.
        """
        stacked, folds = Evidence._make(map(np.concatenate, zip(*evidence, strict=True))), frame_folds(groups)

        def fit_without(fold: int) -> "ClassModel":
            return _fit(stacked, counts, rated & (folds != fold)[:, None], groups, seed)

        whole, *members = bounded_map(fit_without, range(-1, folds.max() + 1))
        truth = np.where(rated & (stacked.size > 0), true_iou(counts), np.nan)
        ends = np.empty((2, *truth.shape))
        for frame, fold in enumerate(folds):
            ends[:, frame] = members[fold]._soft_and_full(
                members[fold]._rows_of(evidence[frame], np.ones((1, len(rated)), bool))
            )
        correction = _best_correction(ends[1] - ends[0], truth - ends[0], groups)
        whole, *members = (replace(model, correction=correction) for model in (whole, *members))
        unseen = (members[fold].predict(its) for fold, its in zip(folds, evidence, strict=True))
        return whole, ClassEstimates._make(map(np.concatenate, zip(*unseen, strict=True)))

    def predict(self, evidence: Evidence) -> ClassEstimates:
        size, predicted, missed = evidence.size, evidence.size > 0, self.miss_factor * evidence.missed
        iou, presence, true_size = np.zeros(size.shape), np.ones(size.shape), np.full(size.shape, np.nan)
        soft, full = self._soft_and_full(self._rows_of(evidence, predicted))
        iou[predicted] = soft + self.correction * (full - soft)
        if not predicted.all():
            presence[~predicted] = self.presence.predict(self._rows_of(evidence, ~predicted))
        if self.growth is not None:
            true_size = np.where(predicted, size * _expected_ratio(evidence) ** self.growth, missed)
        return ClassEstimates(size, iou, size + missed, true_size, presence)

    def _rows_of(self, evidence: Evidence, among: np.ndarray) -> np.ndarray:
        if evidence.features.shape[2] != self.width:
            raise ValueError(f"the class model takes {self.width} features, not {evidence.features.shape[2]}")
        frames, classes = np.nonzero(among)
        return _rows(evidence.features, frames, classes, self.common)

    def _soft_and_full(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.soft.predict(rows[:, SOFT_IOU:]), self.iou.predict(rows)

    def state(self) -> dict[str, Any]:
        return {name: part.state() if isinstance(part, Blend) else part for name, part in vars(self).items()}

    @classmethod
    def restore(cls, state: Mapping[str, Any], n_classes: int) -> "ClassModel":
        width, correction = state["width"], float(state["correction"])
        if type(width) is not int or width < FEATURES or not 0 <= correction <= 1:
            raise ValueError("bad class model")
        common = checked(state["common"], np.int64, min(n_classes, _COMMON_CLASSES)).clip(0, n_classes - 1)
        columns = width + 2 * len(common)
        return cls(
            width,
            common,
            Blend.restore(state["soft"], 2),
            Blend.restore(state["iou"], columns),
            correction,
            Blend.restore(state["presence"], columns),
            None if state["growth"] is None else float(np.nan_to_num(float(state["growth"])).clip(0, 1)),
            checked(state["miss_factor"], np.float64, n_classes).clip(0, 1e9),
        )


def _fit(evidence: Evidence, counts: np.ndarray, used: np.ndarray, groups: np.ndarray, seed: int) -> ClassModel:
    """From the stacked evidence of all frames, of which the classes are `used` where that (frames, classes) is True."""
    (hits, predicted, present), iou, frames = counts.transpose(1, 0, 2), true_iou(counts), used.any(1)
    width, there = evidence.features.shape[2], (present[frames] > 0).sum(0)
    common, folds = np.argsort(-there, kind="stable")[:_COMMON_CLASSES], np.zeros(len(used), int)
    if frames.any():
        folds[frames] = frame_folds(groups[frames])

    def sample(among: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray, np.ndarray]:
        at = tuple(each[:: among.sum() // _MOST_ROWS + 1] for each in np.nonzero(among))
        return at, _rows(evidence.features, at[0], at[1], common), folds[at[0]]

    at, rows, row_folds = sample(used & (predicted > 0))
    soft = Blend.fit(rows[:, SOFT_IOU:], iou[at], row_folds, np.array([1.0, 0.0]))
    # The full regression starts from soft IoU, and from the ratings' IoU only as far as that follows the truth.
    prior, lead = (
        np.zeros(width + len(common) + 1),
        _share_explained(rows[:, RATED_IOU], rows[:, SOFT_IOU], iou[at], at[1]),
    )
    prior[[RATED_IOU, SOFT_IOU]] = lead, 1 - lead
    full = Blend.fit(rows, iou[at], row_folds, prior, seed)
    ratio, true = _expected_ratio(evidence)[at], present[at]
    growth = min(_GROWTHS, key=lambda each: np.abs(1 - 2 * true / (true + predicted[at] * ratio**each)).sum())

    at, rows, row_folds = sample(lacking := used & (evidence.size == 0))
    odds, prior = _missed_odds(lacking, used & (present == 0)), np.zeros(len(prior))
    if len(rows):
        usual = np.bincount(at[1], rows[:, SOFT_MISSED], len(odds)) + rows[:, SOFT_MISSED].mean()
        odds -= _DOUBT_SLOPE * usual / (np.bincount(at[1], minlength=len(odds)) + 1)
        prior[SOFT_MISSED] = _DOUBT_SLOPE
    rest = np.median(np.delete(odds, common)) if len(odds) > len(common) else 0.0
    prior[width:-1], prior[-1] = odds[common] - rest, rest
    presence = Blend.fit(rows, present[at] > 0, row_folds, prior, seed, free_level=False)

    expected = evidence.missed[frames].sum(0)
    l2_penalty = expected / max(frames.sum(), 1) + 1
    miss_factor = ((present - hits)[frames].sum(0) + l2_penalty) / (expected + l2_penalty)
    return ClassModel(width, common, soft, full, 1.0, presence, growth, miss_factor)


def _share_explained(first: np.ndarray, second: np.ndarray, truth: np.ndarray, classes: np.ndarray) -> float:
    """The first score's share of the variance within classes that the two explain, each by itself."""
    counts = np.bincount(classes).clip(1)
    *scores, truth = (each - (np.bincount(classes, each) / counts)[classes] for each in (first, second, truth))
    ours, theirs = (max(each @ truth, 0) ** 2 / max(each @ each, 1e-12) for each in scores)
    return float(ours / max(ours + theirs, 1e-12))


def _missed_odds(lacking: np.ndarray, absent: np.ndarray) -> np.ndarray:
    """For each class, the log-odds that it is there when it is not predicted. Both tables are (frames, classes)."""
    missed = lacking & ~absent
    # Where a class can be absent at all, a few misses must not condemn every prediction that lacks it.
    pooled = (missed.sum() + _ALWAYS_THERE) / (missed.sum() + absent.sum() + 1 + _PRIOR_FRAMES * absent.any())
    return np.log((missed.sum(0) + _PRIOR_FRAMES * pooled) / ((lacking & absent).sum(0) + _PRIOR_FRAMES * (1 - pooled)))


def _best_correction(steps: np.ndarray, wanted: np.ndarray, groups: np.ndarray) -> float:
    """The least-squares share of the (frames, classes) `steps` towards the frames' true means; NaN is left out."""
    known = ~np.isnan(wanted)
    steps, wanted = (np.where(known, each, 0).sum(1) / known.sum(1).clip(1) for each in (steps, wanted))
    power, units = max(steps @ steps, 1e-12), len(np.unique(groups))
    if units < _FEWEST_TO_VALIDATE:
        return _PRIOR_CORRECTION
    best = steps @ wanted / power
    # Its variance, with each group's frames erring together, weighs it against the prior.
    variance = np.square(np.bincount(groups, steps * (wanted - best * steps))).sum() / power**2 * units / (units - 2)
    trust = _PRIOR_SPREAD**2 / (_PRIOR_SPREAD**2 + variance)
    return float(np.clip(_PRIOR_CORRECTION + trust * (best - _PRIOR_CORRECTION), 0, 1))


def _rows(features: np.ndarray, frames: np.ndarray, classes: np.ndarray, common: np.ndarray) -> np.ndarray:
    """For classes in frames: their features, which common class they are, and the areas of those in the frame."""
    return np.column_stack(
        [features[frames, classes], classes[:, None] == common, features[frames[:, None], common, AREA]]
    )


def _expected_ratio(evidence: Evidence) -> np.ndarray:
    return (evidence.hits + evidence.missed + 1) / (evidence.size + 1)
