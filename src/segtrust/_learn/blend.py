"""A regression on shares for any amount of data: logistic where rows are few, and a forest where they allow it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from segtrust._learn.logistic import fit_logistic, sigmoid
from segtrust._learn.stored import checked
from segtrust._learn.trees import Trees

_L2_PENALTIES = (0.1, 1.0, 10.0, 100.0)
_FEWEST_FOR_A_FOREST = 100


@dataclass(frozen=True, eq=False)
class Blend:
    slopes: np.ndarray
    """The logistic regression's, on the first columns, then its intercept."""
    forest: Trees | None
    forest_share: float

    @classmethod
    def fit(
        cls, rows: np.ndarray, linear: int, targets: np.ndarray, folds: np.ndarray, trust: float, seed: int
    ) -> "Blend":
        """The first `linear` columns enter the logistic regression, whose prior is `trust` times the very first.

        How hard it is pulled to that prior is chosen by validation on the rows' `folds`.
        """
        prior, targets = trust * np.eye(linear + 1)[0], targets.astype(float)
        if not len(rows):
            return cls(prior, None, 0.0)
        mean, deviation = rows[:, :linear].mean(0), np.maximum(rows[:, :linear].std(0), 0.5)
        design = np.column_stack([(rows[:, :linear] - mean) / deviation, np.ones(len(rows))])

        def logistic(l2_penalty: float, among: np.ndarray) -> "Blend":
            start, l2_penalties = (
                np.append(prior[:-1] * deviation, trust * mean[0]),
                np.append(np.full(linear, l2_penalty), 0.1),
            )
            found = fit_logistic(design[among], targets[among], start, l2_penalties)
            return cls(np.append(slopes := found[:-1] / deviation, found[-1] - slopes @ mean), None, 0.0)

        def error(l2_penalty: float) -> float:
            misses = (
                logistic(l2_penalty, folds != k).predict(rows[folds == k]) - targets[folds == k] for k in set(folds)
            )
            return sum(np.square(each).sum() for each in misses)

        plain = logistic(min(_L2_PENALTIES, key=error), folds >= 0)
        if len(rows) < _FEWEST_FOR_A_FOREST:
            return plain
        # Validation on a few hundred frames is too noisy to choose this share.
        return cls(plain.slopes, _forest(rows, targets, seed), 0.85 * len(rows) / (len(rows) + 400))

    def predict(self, rows: np.ndarray) -> np.ndarray:
        plain = sigmoid(np.einsum("ij,j", rows[:, : len(self.slopes) - 1], self.slopes[:-1]) + self.slopes[-1])
        return plain + self.forest_share * (self.forest.predict(rows).clip(0, 1) - plain) if self.forest else plain

    def state(self) -> dict[str, Any]:
        return vars(self) | {"forest": self.forest and self.forest.state()}

    @classmethod
    def restore(cls, state: Mapping[str, Any], columns: int) -> "Blend":
        slopes, share = checked(state["slopes"], np.float64, None).clip(-1e9, 1e9), float(state["forest_share"])
        if not 0 < len(slopes) <= columns or not 0 <= share <= 1:
            raise ValueError("bad regression")
        return cls(slopes, None if state["forest"] is None else Trees.restore(state["forest"], columns), share)


def _forest(rows: np.ndarray, targets: np.ndarray, seed: int) -> Trees:
    from sklearn.ensemble import ExtraTreesRegressor

    forest = ExtraTreesRegressor(
        100, min_samples_leaf=3, max_features=0.3, max_leaf_nodes=500, random_state=seed % 2**32
    )
    return Trees.from_sklearn(forest.fit(rows, targets))
