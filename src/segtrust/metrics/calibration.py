"""Whether a probability comes true as often as it says."""

import numpy as np

from segtrust.metrics.segments import ratio


def reliability(truth: np.ndarray, p: np.ndarray, bins: int = 15, weights: np.ndarray | None = None) -> np.ndarray:
    """(3, bins): in equal bins of `p`, the count of rows, the sum of `p` and the count of true rows."""
    index = np.minimum((p * bins).astype(np.intp), bins - 1)
    sums = (None, p, truth) if weights is None else (weights, p * weights, truth * weights)
    return np.array([np.bincount(index, values, bins) for values in sums], np.float64)


def calibration_error(truth: np.ndarray, p: np.ndarray, bins: int = 15, weights: np.ndarray | None = None) -> float:
    """The expected calibration error: the gap between `p` and the share of true rows, averaged over bins by size."""
    count, expected, observed = reliability(truth, p, bins, weights)
    return ratio(np.abs(expected - observed).sum(), count.sum())
