"""How well a score finds wrong pixels, over any number of them in constant memory.

The scores of right and of wrong pixels are each kept as a sorted digest: levels, with a count at each. Neighbouring
levels merge while they hold under 1/2000 of the pixels above them. So it suits scores of any scale, the tail that
decides precision stays exact, and so do a score's ties if they matter.
"""

import math

import numpy as np

from segtrust._kernels.jit import kernel
from segtrust._runtime.errors import InputError
from segtrust.metrics.calibration import calibration_error
from segtrust.metrics.segments import auroc_of_counts, average_precision_of_counts, ratio

_COARSENESS = 1 / 2000  # It keeps every figure within 0.001 of the exact one.


class PixelMetrics:
    """`add` each frame's scores, where larger is less certain, then ask for the `summary`."""

    def __init__(self) -> None:
        self._digests = [np.empty((2, 0)), np.empty((2, 0))]  # Of the wrong pixels, and of the right ones.

    def add(self, scores: np.ndarray, wrong: np.ndarray, labelled: np.ndarray | None = None) -> None:
        """Count the pixels where `labelled` is true, or all. The arrays have one shape, and the last two are bool."""
        if scores.shape != wrong.shape or labelled is not None and labelled.shape != wrong.shape:
            raise InputError(f"The scores have the shape {scores.shape}, but the frame has {wrong.shape}.")
        scores = scores if scores.dtype == np.float64 else scores.astype(np.float32, copy=False)
        groups = (wrong, ~wrong) if labelled is None else (wrong & labelled, labelled & ~wrong)
        ordered = [np.sort(scores[group]) for group in groups]
        if not all(np.isfinite(values[[0, -1]]).all() for values in ordered if len(values)):
            raise InputError("The uncertainty holds NaN or infinite values.")
        self._digests = [_merged(*pair) for pair in zip(self._digests, ordered, strict=True)]

    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        """The levels from the largest down, and (2, levels): the wrong and the right pixels at each."""
        levels = np.unique(-np.concatenate([digest[0] for digest in self._digests]))
        counts = [np.bincount(np.searchsorted(levels, -level), count, len(levels)) for level, count in self._digests]
        return -levels, np.array(counts, np.float64)

    def summary(self) -> dict[str, float]:
        """Each figure is NaN where it is undefined.

        fpr95: the share of right pixels that is flagged when 95% of the wrong ones are.
        aurc: the area under the risk-coverage curve: the mean, over the pixels, of the error rate of those as sure.
        calibration_error: for scores in 0..1, taken as probabilities, in 15 bins.
        """
        levels, counts = self.counts()
        (wrong, right), total = counts.sum(1), counts.sum(0)
        found, false_alarms = counts.cumsum(1)
        risks = counts[0, ::-1].cumsum() / total[::-1].cumsum()
        calibration = math.nan
        if len(levels) and levels[-1] >= 0 and levels[0] <= 1:
            calibration = calibration_error(counts[0] / total, levels, weights=total)
        return {
            "auroc": auroc_of_counts(counts),
            "average_precision": average_precision_of_counts(counts),
            "fpr95": ratio(false_alarms[np.searchsorted(found, 0.95 * wrong)], right) if wrong else math.nan,
            "aurc": ratio((risks * total[::-1]).sum(), wrong + right),
            "calibration_error": calibration,
            "error_rate": ratio(wrong, wrong + right),
            "pixels": int(wrong + right),
        }


@kernel
def _merged(digest: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """A digest, (levels from the largest down, counts), with more scores in it. It merges the two sorted lists."""
    size, result = digest.shape[1], np.empty((digest.shape[1] + len(ascending), 2))
    next_old, new_left, used, above = 0, len(ascending), 0, 0.0
    # The level that is being filled. Summing offsets from its first score keeps the mean of equal scores exact.
    first = offsets = in_level = 0.0
    while next_old < size or new_left > 0:
        score, count = digest[0, next_old] if next_old < size else -np.inf, 0.0
        if new_left > 0 and ascending[new_left - 1] > score:
            score = ascending[new_left - 1]
        while next_old < size and digest[0, next_old] >= score:
            count, next_old = count + digest[1, next_old], next_old + 1
        while new_left > 0 and ascending[new_left - 1] == score:
            count, new_left = count + 1, new_left - 1
        if in_level and in_level + count > above * _COARSENESS:
            result[used, 0], result[used, 1] = first + offsets / in_level, in_level
            used, above, in_level, offsets = used + 1, above + in_level, 0.0, 0.0
        first = first if in_level else score
        in_level, offsets = in_level + count, offsets + count * (score - first)
    if in_level:
        result[used, 0], result[used, 1] = first + offsets / in_level, in_level
        used += 1
    return result[:used].T.copy()
