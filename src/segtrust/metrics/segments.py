"""How well estimates match the truth. Each metric is NaN where it is undefined.

`weights` counts how often each row is taken, which is all that a bootstrap needs.
"""

import numpy as np


class Ranking:
    """Scores sorted once, for several metrics or weightings. A larger score says that `truth` is likelier."""

    def __init__(self, truth: np.ndarray, score: np.ndarray) -> None:
        levels, level = np.unique(score, return_inverse=True)
        self._levels = len(levels)
        self._cell = np.where(truth, 0, len(levels)) + (len(levels) - 1 - level)

    def counts(self, weights: np.ndarray | None = None) -> np.ndarray:
        """(2, distinct scores): the positives and the negatives at each score, from the largest down."""
        return np.bincount(self._cell, weights, 2 * self._levels).reshape(2, -1).astype(np.float64, copy=False)


def ratio(part: float, whole: float) -> float:
    """The quotient, or NaN unless the whole is positive."""
    return float(part / whole) if whole > 0 else np.nan


def mean(values: np.ndarray, weights: np.ndarray | None = None) -> float:
    if weights is None:
        return ratio(values.sum(dtype=np.float64), len(values))
    return ratio((values * weights).sum(dtype=np.float64), weights.sum())


def auroc_of_counts(counts: np.ndarray) -> float:
    """`auroc` from `Ranking.counts`."""
    positives, negatives = counts
    return ratio((negatives * (positives.cumsum() - positives / 2)).sum(), positives.sum() * negatives.sum())


def average_precision_of_counts(counts: np.ndarray) -> float:
    """From `Ranking.counts`: the mean, over the positives, of the precision at each one's score."""
    found, mistaken = counts.cumsum(1)
    return ratio((counts[0] * found / np.maximum(found + mistaken, 1e-300)).sum(), counts[0].sum())


def auroc(truth: np.ndarray, score: np.ndarray) -> float:
    """The chance that a positive scores above a negative. Ties count half."""
    return auroc_of_counts(Ranking(truth, score).counts())


def f1(truth: np.ndarray, chosen: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The harmonic mean of precision and recall of two boolean arrays."""
    return ratio(2 * mean(truth & chosen, weights), mean(truth, weights) + mean(chosen, weights))


def variance(values: np.ndarray, weights: np.ndarray | None = None) -> float:
    return mean((values.astype(np.float64, copy=False) - mean(values, weights)) ** 2, weights)


def r2(truth: np.ndarray, estimate: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The share of the truth's variance that the estimate explains: 1 at best, 0 for the best constant."""
    spread = variance(truth, weights)
    # The rounding of a mean leaves a constant truth with a variance that is not quite zero.
    return 1 - mean(np.subtract(truth, estimate, dtype=np.float64) ** 2, weights) / spread if spread > 1e-20 else np.nan


def line_through(score: np.ndarray, truth: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The truth as the least-squares line over a score predicts it."""
    centred = score.astype(np.float64) - mean(score, weights)
    slope = np.nan_to_num(ratio(mean(centred * truth, weights), variance(score, weights)))
    return mean(truth, weights) + slope * centred


def residual_error(truth: np.ndarray, estimate: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The root of the mean squared residual."""
    return mean(np.subtract(truth, estimate, dtype=np.float64) ** 2, weights) ** 0.5


def absolute_error(truth: np.ndarray, estimate: np.ndarray, weights: np.ndarray | None = None) -> float:
    return mean(np.abs(np.subtract(truth, estimate, dtype=np.float64)), weights)


def spearman(truth: np.ndarray, estimate: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The correlation of the ranks. Tied values share their mean rank."""
    first, second = _centred_ranks(truth, weights), _centred_ranks(estimate, weights)
    return ratio(mean(first * second, weights), (mean(first**2, weights) * mean(second**2, weights)) ** 0.5)


def _centred_ranks(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    level = np.unique(values, return_inverse=True)[1]
    counts = np.bincount(level, weights)
    return (counts.cumsum() - counts / 2 - counts.sum() / 2)[level]
