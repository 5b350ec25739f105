"""Why a segment is rated low: which of its features, set to those of a good segment, would raise its rating most."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from segtrust._learn.logistic import log_odds
from segtrust.models.ensemble import Ensemble
from segtrust.models.protocol import View

_MOST_REASONS, _LEAST_GAIN = 3, 0.15
"""A reason is named if mending its features raises the rating by so much, in log-odds."""


def typical_features(views: Sequence[View], n_classes: int) -> np.ndarray:
    """(classes, features): the medians over each class's segments that are no false positives."""
    features, iou, own = (
        np.concatenate([getattr(view, name) for view in views]) for name in ("features", "iou", "classes")
    )
    good = iou > 0 if (iou > 0).any() else np.ones(len(iou), bool)
    features, own = np.nan_to_num(features[good]), own[good]
    typical = np.tile(np.median(features, 0), (n_classes, 1))
    for c in np.unique(own):
        typical[c] = np.median(features[own == c], 0)
    return typical


@dataclass(frozen=True, eq=False)
class Explainer:
    ensemble: Ensemble
    typical: np.ndarray
    stack: View
    frame: int
    """Which of the stack's frames it explains."""
    blocks: Sequence[tuple[str, int]]
    """The meaning and the width of each block of the view's features."""

    @cached_property
    def view(self) -> View:
        return self.stack if self.stack.n_frames == 1 else self.stack.subset(self.stack.frames == self.frame)

    def __call__(self, rows: Sequence[int] | np.ndarray) -> list[list[str]]:
        rows = np.asarray(rows, int)
        meanings = np.array([meaning for meaning, width in self.blocks for _ in range(width)])
        names = [meaning for meaning, _ in self.blocks if meaning]
        as_it_is, gains = self._log_odds_of_quality(self.view)[rows], []
        for name in names:
            features, columns = self.view.features.copy(), np.flatnonzero(meanings == name)
            own, mended = features[np.ix_(rows, columns)], self.typical[np.ix_(self.view.classes[rows], columns)]
            features[np.ix_(rows, columns)] = np.where(np.isnan(own), own, mended)
            gains.append(self._log_odds_of_quality(replace(self.view, features=features))[rows] - as_it_is)
        return [
            [names[i] for i in np.argsort(-its)[:_MOST_REASONS] if its[i] > _LEAST_GAIN] for its in np.transpose(gains)
        ]

    def _log_odds_of_quality(self, view: View) -> np.ndarray:
        p_false, iou = log_odds(np.array(self.ensemble.rate(view, member=0)[:2]), 0.01)
        return (iou - p_false) / 2
