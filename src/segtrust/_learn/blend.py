"""A regression on shares for any amount of data: logistic where rows are few, and a forest where they allow it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from segtrust._learn.logistic import fit_logistic, sigmoid
from segtrust._learn.stored import checked
from segtrust._learn.trees import Trees

_L2_PENALTIES = (100.0, 10.0, 1.0, 0.1)
"""The strongest comes first, and so wins where validation cannot tell them apart."""
_LEAST_TOTAL_PENALTY = 100
"""The penalty times the rows. Validation on few rows picks a weak penalty by luck too often."""
_LEAST_DEVIATION = 0.5
"""Columns are log-odds or indicators. One that hardly varies is not blown up to look as telling as the others."""
_FEWEST_FOR_A_FOREST = 100
_LARGEST_FOREST_SHARE, _ROWS_FOR_HALF_A_FOREST = 0.85, 400
"""The forest's share grows with the rows. Validation on a few hundred frames is too noisy to choose it."""


@dataclass(frozen=True, eq=False)
class Blend:
    slopes: np.ndarray
    """The logistic regression's, on the first columns, then its intercept."""
    forest: Trees | None
    forest_share: float

    @classmethod
    def fit(
        cls,
        rows: np.ndarray,
        targets: np.ndarray,
        folds: np.ndarray,
        prior: np.ndarray,
        seed: int | None = None,
        free_level: bool = True,
    ) -> "Blend":
        """The slopes are shrunk towards `prior`, by an L2 penalty that validation on the rows' `folds` chooses.

        With a `seed`, enough rows also get a forest. With `free_level`, the intercept is hardly penalised.
        """
        n_linear, targets = len(prior) - 1, targets.astype(float)
        if not len(rows):
            return cls(prior, None, 0.0)
        mean, deviation = rows[:, :n_linear].mean(0), np.maximum(rows[:, :n_linear].std(0), _LEAST_DEVIATION)
        design = np.column_stack([(rows[:, :n_linear] - mean) / deviation, np.ones(len(rows))])
        start = np.append(prior[:-1] * deviation, prior[-1] + prior[:-1] @ mean)

        def logistic(l2_penalty: float, among: np.ndarray) -> "Blend":
            l2_penalties = np.append(np.full(n_linear, l2_penalty), _L2_PENALTIES[-1] if free_level else l2_penalty)
            found = fit_logistic(design[among], targets[among], start, l2_penalties)
            return cls(np.append(slopes := found[:-1] / deviation, found[-1] - slopes @ mean), None, 0.0)

        def error(l2_penalty: float) -> float:
            residuals = (
                logistic(l2_penalty, folds != k).predict(rows[folds == k]) - targets[folds == k] for k in set(folds)
            )
            return sum(np.square(each).sum() for each in residuals)

        allowed = [each for each in _L2_PENALTIES if each * len(rows) >= _LEAST_TOTAL_PENALTY] or _L2_PENALTIES[:1]
        plain = logistic(min(allowed, key=error), folds >= 0)
        if seed is None or len(rows) < _FEWEST_FOR_A_FOREST:
            return plain
        share = _LARGEST_FOREST_SHARE * len(rows) / (len(rows) + _ROWS_FOR_HALF_A_FOREST)
        return cls(plain.slopes, _forest(rows, targets, seed), share)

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
