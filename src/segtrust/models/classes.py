"""From a frame's rated segments to each class's IoU and Dice there. It learns from the true IoU, misses included."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from segtrust.models.folds import assign_folds
from segtrust.models.logistic import fit_logistic, log_odds, sigmoid
from segtrust.models.stored import checked
from segtrust.models.views import View

_PULLS = (0.1, 1.0, 10.0, 100.0)
_COMMON_CLASSES = 40
"""So many classes get an offset of their own."""


class Evidence(NamedTuple):
    """What a frame's rated segments say of each class."""

    size: np.ndarray
    hits: np.ndarray
    """The pixels that are expected to be predicted rightly."""
    missed: np.ndarray
    """Those expected to belong to the class in other classes' segments."""
    features: np.ndarray
    """(classes, features). The first is the log-odds of the IoU that the counts above give."""


def gather(view: View, rating: np.ndarray, classes: int) -> Evidence:
    own, sizes = view.classes, view.sizes

    def total(values: np.ndarray | float) -> np.ndarray:
        return np.bincount(own, sizes * values, classes)

    def elsewhere(shares: np.ndarray) -> np.ndarray:
        return np.bincount(view.slots[:, 1:].ravel(), (sizes[:, None] * shares[:, 1:]).ravel(), classes)

    size, hits, missed = total(1.0), total(rating[:, 2]), elsewhere(rating[:, 2:])
    soft_hits, soft_missed, some = total(view.probabilities[:, 0]), elsewhere(view.probabilities), size.clip(1)
    pixels = max(size.sum(), 1)
    shares = [
        hits / (some + missed),
        soft_hits / (some + soft_missed),
        total(rating[:, 1]) / some,
        hits / some,
        soft_hits / some,
        total(rating[:, 0]) / some,
    ]
    amounts = [size / pixels, missed / pixels, soft_missed / pixels, np.full(classes, 1 - hits.sum() / pixels)]
    features = np.column_stack(
        [
            log_odds(np.clip(shares, 0, 1).T, 0.005),
            np.log(np.clip(amounts, 0, 1).T + 1e-5),
            np.log1p(np.bincount(own, minlength=classes)),
        ]
    )
    return Evidence(size, hits, missed, features)


_FEATURES = 11


@dataclass(frozen=True, eq=False)
class ClassModel:
    """Three logistic regressions with class offsets: IoU, Dice, and whether an unpredicted class is there."""

    slopes: np.ndarray
    """(features, 3)"""
    offsets: np.ndarray
    """(classes, 3)"""
    miss_factor: np.ndarray
    """For each class, how many pixels were truly missed for each one expected."""

    @classmethod
    def fit(cls, evidence: Sequence[Evidence], counts: np.ndarray, rated: np.ndarray) -> "ClassModel":
        """`counts` are each frame's `Truth.class_counts`, and `rated` is False for the background."""
        size, _, missed, features = (np.stack(part) for part in zip(*evidence, strict=True))
        hits, predicted, present = counts.transpose(1, 0, 2)
        iou = true_iou(counts)
        judged, absent = (size > 0) & ~np.isnan(iou) & rated, (size == 0) & rated
        direct = np.eye(_FEATURES)[0]
        fits = [
            _regress(features, iou, judged, direct),
            _regress(features, 2 * iou / (1 + iou), judged, direct),
            _regress(features, present > 0, absent, 0 * direct),
        ]
        truly_missed, pull = (present - hits).sum(0), missed.mean(0) + 1
        slopes, offsets = (np.column_stack(part) for part in zip(*fits, strict=True))
        return cls(slopes, offsets, (truly_missed + pull) / (missed.sum(0) + pull))

    def predict(self, evidence: Evidence) -> dict[str, np.ndarray]:
        """Columns with a row for every class."""
        iou, dice, there = sigmoid(np.einsum("cf,fk->kc", evidence.features, self.slopes) + self.offsets.T)
        predicted = evidence.size > 0
        return {
            "class": np.arange(len(iou)),
            "size": evidence.size.astype(np.int64),
            "iou_estimate": (iou * predicted).astype(np.float32),
            "dice_estimate": (np.maximum(dice, iou) * predicted).astype(np.float32),
            "union_estimate": (evidence.size + self.miss_factor * evidence.missed).astype(np.float32),
            "weight": np.where(predicted, 1, there),
        }

    @classmethod
    def restore(cls, state: Mapping[str, Any], classes: int) -> "ClassModel":
        shapes = {"slopes": (_FEATURES, 3), "offsets": (classes, 3), "miss_factor": (classes,)}
        return cls(*(checked(state[name], np.float64, *shape).clip(-1e9, 1e9) for name, shape in shapes.items()))


def true_iou(counts: np.ndarray) -> np.ndarray:
    """Each class's IoU from (..., 3, classes) counts, or NaN where it is neither predicted nor labelled."""
    hits, predicted, present = np.moveaxis(counts, -2, 0)
    union = predicted + present - hits
    return hits / np.where(union > 0, union, np.nan)


def _regress(
    features: np.ndarray, targets: np.ndarray, used: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes, and each class's offset. How hard they are pulled to the prior is chosen by cross-validation."""
    frames, classes = np.nonzero(used)
    offsets, rows, targets = np.zeros(used.shape[1]), features[used], targets[used].astype(float)
    if not len(rows):
        return prior, offsets
    common = np.argsort(-used.sum(0), kind="stable")[:_COMMON_CLASSES]
    mean, deviation = rows.mean(0), np.maximum(rows.std(0), 0.05)
    design = np.column_stack([(rows - mean) / deviation, classes[:, None] == common, np.ones(len(rows))])
    start, folds = np.r_[prior * deviation, np.zeros(len(common)), prior @ mean], assign_folds(frames, 4)

    def fit(pull: float, among: np.ndarray) -> np.ndarray:
        return fit_logistic(design[among], targets[among], start, np.r_[np.full(len(start) - 1, pull), 0.1])

    def error(pull: float) -> float:
        scores = (np.einsum("ij,j", design[folds == fold], fit(pull, folds != fold)) for fold in range(4))
        return sum(np.sum((sigmoid(score) - targets[folds == fold]) ** 2) for fold, score in enumerate(scores))

    found = fit(min(_PULLS, key=error), folds >= 0)
    slopes = found[:_FEATURES] / deviation
    offsets[common] = found[_FEATURES:-1]
    return slopes, offsets + found[-1] - slopes @ mean
