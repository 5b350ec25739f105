"""From a frame's rated segments to each class's IoU and Dice there. It learns from the true IoU, misses included."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from segtrust._learn.blend import Blend
from segtrust._learn.folds import frame_folds
from segtrust._learn.logistic import log_odds
from segtrust._learn.stored import checked
from segtrust.models.protocol import Rating, View

_COMMON_CLASSES, _MOST_ROWS = 32, 20_000
_FEATURES, _AREA = 11, 6
"""How many features a class has in a frame, and which of them is its area."""


class Evidence(NamedTuple):
    """What a frame's rated segments say of each class."""

    size: np.ndarray
    hits: np.ndarray
    """The pixels that are expected to be predicted rightly."""
    missed: np.ndarray
    """Those expected to belong to the class in other classes' segments."""
    features: np.ndarray
    """(classes, features). The first is the log-odds of the IoU that the counts above give."""


def gather(view: View, rating: Rating, n_classes: int) -> Evidence:
    own, sizes = view.classes, view.sizes

    def total(values: np.ndarray | float) -> np.ndarray:
        return np.bincount(own, sizes * values, n_classes)

    def elsewhere(shares: np.ndarray) -> np.ndarray:
        return np.bincount(view.slots[:, 1:].ravel(), (sizes[:, None] * shares[:, 1:]).ravel(), n_classes)

    size, hits, missed = total(1.0), total(rating.class_shares[:, 0]), elsewhere(rating.class_shares)
    soft_hits, soft_missed, some = total(view.probabilities[:, 0]), elsewhere(view.probabilities), size.clip(1)
    pixels = max(size.sum(), 1)
    shares = [
        hits / (some + missed),
        soft_hits / (some + soft_missed),
        total(rating.iou) / some,
        hits / some,
        soft_hits / some,
        total(rating.p_false) / some,
    ]
    amounts = [size / pixels, missed / pixels, soft_missed / pixels, np.full(n_classes, 1 - hits.sum() / pixels)]
    features = np.column_stack(
        [
            log_odds(np.clip(shares, 0, 1).T, 0.005),
            np.log(np.clip(amounts, 0, 1).T + 1e-5),
            np.log1p(np.bincount(own, minlength=n_classes)),
        ]
    )
    return Evidence(size, hits, missed, features)


@dataclass(frozen=True, eq=False)
class ClassModel:
    common: np.ndarray
    """The classes that the regressions know by name."""
    iou: Blend
    presence: Blend
    """Whether a class without a segment is there after all."""
    miss_factor: np.ndarray
    """For each class, how many pixels were truly missed for each one expected."""

    @classmethod
    def fit(
        cls, evidence: Sequence[Evidence], counts: np.ndarray, rated: np.ndarray, groups: np.ndarray, seed: int
    ) -> "ClassModel":
        """`counts` are each frame's `Truth.class_counts`, and `rated` is False for the background."""
        size, _, missed, features = (np.stack(part) for part in zip(*evidence, strict=True))
        (hits, _, present), iou = counts.transpose(1, 0, 2), true_iou(counts)
        common, folds = np.argsort(-(present > 0).sum(0), kind="stable")[:_COMMON_CLASSES], frame_folds(groups)

        def blend(targets: np.ndarray, used: np.ndarray, trust: float) -> Blend:
            frames, classes = (each[:: used.sum() // _MOST_ROWS + 1] for each in np.nonzero(used))
            rows = _rows(features, frames, classes, common)
            return Blend.fit(rows, _FEATURES + len(common), targets[frames, classes], folds[frames], trust, seed)

        truly_missed, l2_penalty = (present - hits).sum(0), missed.mean(0) + 1
        return cls(
            common,
            blend(iou, (size > 0) & ~np.isnan(iou) & rated, trust=1),
            blend(present > 0, (size == 0) & rated, trust=0),
            (truly_missed + l2_penalty) / (missed.sum(0) + l2_penalty),
        )

    def predict(self, evidence: Evidence) -> dict[str, np.ndarray]:
        """Columns with a row for every class. `weight` is the chance that the class counts in the frame's mean."""
        classes, predicted = np.arange(len(evidence.size)), evidence.size > 0
        rows = _rows(evidence.features[None], 0 * classes, classes, self.common)
        iou = (self.iou.predict(rows) * predicted).astype(np.float32)
        return {
            "class": classes,
            "size": evidence.size.astype(np.int64),
            "iou_estimate": iou,
            "dice_estimate": 2 * iou / (1 + iou),
            "union_estimate": (evidence.size + self.miss_factor * evidence.missed).astype(np.float32),
            "weight": np.where(predicted, 1, self.presence.predict(rows)),
        }

    def state(self) -> dict[str, Any]:
        return vars(self) | {"iou": self.iou.state(), "presence": self.presence.state()}

    @classmethod
    def restore(cls, state: Mapping[str, Any], n_classes: int) -> "ClassModel":
        common = checked(state["common"], np.int64, min(n_classes, _COMMON_CLASSES)).clip(0, n_classes - 1)
        blends = (Blend.restore(state[name], _FEATURES + 2 * len(common)) for name in ("iou", "presence"))
        return cls(
            common, next(blends), next(blends), checked(state["miss_factor"], np.float64, n_classes).clip(0, 1e9)
        )


def _rows(features: np.ndarray, frames: np.ndarray, classes: np.ndarray, common: np.ndarray) -> np.ndarray:
    """For classes in frames: their features, which common class they are, and the areas of those in the frame."""
    return np.column_stack(
        [features[frames, classes], classes[:, None] == common, features[frames[:, None], common, _AREA]]
    )


def true_iou(counts: np.ndarray) -> np.ndarray:
    """Each class's IoU from (..., 3, classes) counts, or NaN where it is neither predicted nor labelled."""
    hits, predicted, present = np.moveaxis(counts, -2, 0)
    union = predicted + present - hits
    return hits / np.where(union > 0, union, np.nan)


def frame_mean(values: np.ndarray, weights: np.ndarray) -> float:
    """A frame without any weight gets 0."""
    return float((values * weights).sum() / max(weights.sum(), 1))


def true_mean(scores: np.ndarray, rated: np.ndarray) -> float:
    """Over the rated classes that are predicted or labelled, or NaN if none is."""
    there = rated & ~np.isnan(scores)
    return float(scores[there].mean()) if there.any() else np.nan
