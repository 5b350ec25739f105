"""The chance that a proposal is a missed object, and how many missed objects to expect of each class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from segtrust._learn.boosting import boosted_trees
from segtrust._learn.folds import frame_folds
from segtrust._learn.logistic import fit_logistic, sigmoid
from segtrust._learn.stored import checked
from segtrust._learn.trees import Trees
from segtrust._runtime.parallel import bounded_map
from segtrust.segments.proposals import nearness

_FEWEST_FOR_TREES, _MOST_ROWS = 30, 30_000
_PRIOR_SLOPES, _L2_PENALTY = (-0.25, 0.5, -3.0), 1.0
"""Without examples: a miss is likelier far from its class's segments and at a high peak, and is rare."""
_PRIOR_OBJECTS = 10
"""A class's own count outweighs that of all classes from so many expected objects on."""


class MissedExample(NamedTuple):
    """One labelled frame's proposals."""

    features: np.ndarray
    classes: np.ndarray
    found: np.ndarray
    objects: np.ndarray
    """The last two are those of `proposals.Misses`."""

    @property
    def is_first_find(self) -> np.ndarray:
        """Further proposals on one object are no news, so only its strongest counts."""
        first = np.zeros(len(self.found), bool)
        first[np.unique(self.found, return_index=True)[1]] = True
        return first & (self.found >= 0)


@dataclass(frozen=True, eq=False)
class MissedModel:
    trees: Trees | None
    slopes: np.ndarray
    """On the trees' log-odds or, without trees, on the `nearness`; on the peak's log-odds; and on 1."""
    count_factor: np.ndarray
    """For each class, the missed objects for each one that the proposals account for."""

    @classmethod
    def fit(cls, examples: Sequence[MissedExample], units: np.ndarray, n_classes: int, seed: int) -> "MissedModel":
        """Each fold is rated by trees that learn from the others, which calibrates those that learn from all."""
        rows, classes = (np.concatenate([each[i] for each in examples]) for i in (0, 1))
        targets = np.concatenate([each.is_first_find for each in examples])
        folds = np.repeat(frame_folds(units), [len(each.found) for each in examples])
        design, trees = np.column_stack([nearness(rows), rows[:, 0], np.ones(len(rows))]), None
        prior = np.array(_PRIOR_SLOPES)
        parts = [folds != fold for fold in range(folds.max(initial=0) + 2)]  # The last is all.
        if targets.sum() >= _FEWEST_FOR_TREES and all(0 < targets[part].sum() < part.sum() for part in parts):
            *members, trees = bounded_map(lambda part: _boosted(rows[part], targets[part], seed), parts)
            for fold, its_trees in enumerate(members):
                design[folds == fold, 0] = its_trees.predict(rows[folds == fold])
            prior = np.array([1.0, 0, 0])
        slopes = fit_logistic(design, targets, prior, _L2_PENALTY)
        expected = np.bincount(classes, sigmoid(design @ slopes), n_classes)
        truly = np.bincount(np.concatenate([each.objects for each in examples]), minlength=n_classes)
        overall = (truly.sum() + 1) / (expected.sum() + 1)
        return cls(trees, slopes, (truly + _PRIOR_OBJECTS * overall) / (expected + _PRIOR_OBJECTS))

    def p_missed(self, features: np.ndarray) -> np.ndarray:
        first = self.trees.predict(features) if self.trees else nearness(features)
        return sigmoid(self.slopes[0] * first + self.slopes[1] * features[:, 0] + self.slopes[2]).astype(np.float32)

    def state(self) -> dict[str, Any]:
        return vars(self) | {"trees": self.trees and self.trees.state()}

    @classmethod
    def restore(cls, state: Mapping[str, Any], features: int, n_classes: int) -> "MissedModel":
        return cls(
            None if state["trees"] is None else Trees.restore(state["trees"], features),
            checked(state["slopes"], np.float64, 3).clip(-1e3, 1e3),
            checked(state["count_factor"], np.float64, n_classes).clip(0, 1e6),
        )


def _boosted(rows: np.ndarray, targets: np.ndarray, seed: int) -> Trees:
    if len(rows) < _MOST_ROWS:  # Weights, even equal ones, make scikit-learn's binning much slower.
        return boosted_trees(rows, targets, seed)
    kept = targets | (np.arange(len(rows)) % (len(rows) // _MOST_ROWS + 1) == 0)
    weights = np.where(targets, 1, (~targets).sum() / (kept & ~targets).sum().clip(1))
    return boosted_trees(rows[kept], targets[kept], seed, weights[kept])
