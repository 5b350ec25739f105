"""Patch accuracy, patch uncertainty and PAvPU (Mukhoti and Gal), over the QIPF paper's sweep of thresholds."""

import numpy as np

from segtrust._kernels.jit import kernel
from segtrust._runtime.errors import InputError

CURVES = ("patch_accuracy", "patch_uncertainty", "pavpu")
SWEEP = np.linspace(0, 1, 21)
"""The paper's t: where each threshold lies in the uncertainty's range."""


class PatchMetrics:
    """Counts patches at the thresholds low + t · (high - low). Take `low` and `high` from the fitting data.

    A patch is accurate if more than `accuracy` of its labelled pixels are right, and uncertain if their mean
    uncertainty is above the threshold. Patches at the frame's edge may be smaller. Unlabelled ones do not count.
    """

    def __init__(self, low: float, high: float, patch: int = 4, accuracy: float = 0.5) -> None:
        if patch < 1 or not 0 <= accuracy < 1 or not low <= high:
            raise InputError(f"Need patch ≥ 1, 0 ≤ accuracy < 1 and low ≤ high, not {(patch, accuracy, low, high)}.")
        self.thresholds, self._patch, self._accuracy = np.linspace(low, high, len(SWEEP)), patch, accuracy
        # For accurate and for inaccurate patches, how many lie between each two thresholds.
        self._histogram = np.zeros((2, len(SWEEP) + 1), np.int64)

    def add(self, uncertainty: np.ndarray, wrong: np.ndarray, labelled: np.ndarray | None = None) -> None:
        """Count one frame or volume."""
        labelled = np.ones(wrong.shape, bool) if labelled is None else labelled
        if not uncertainty.shape == wrong.shape == labelled.shape or wrong.ndim not in (2, 3):
            raise InputError(f"The uncertainty has the shape {uncertainty.shape}, but the frame has {wrong.shape}.")
        parts = ((uncertainty, np.float32), (wrong, bool), (labelled, bool))
        volumes = [np.require(part, dtype, ("C", "W")).reshape(-1, *wrong.shape[-2:]) for part, dtype in parts]
        count, right, total = _patch_sums(*volumes, self._patch)
        count, right, total = count[count > 0], right[count > 0], total[count > 0]
        # Back in float32, the mean of equal values is that value, so a constant map is never above itself.
        thresholds_below = np.searchsorted(self.thresholds.astype(np.float32), (total / count).astype(np.float32))
        is_inaccurate = right / count <= self._accuracy
        bins = is_inaccurate * self._histogram.shape[1] + thresholds_below
        self._histogram += np.bincount(bins, minlength=self._histogram.size).reshape(2, -1)

    def counts(self) -> dict[str, np.ndarray]:
        """The four kinds of patch at each threshold."""
        certain = self._histogram.cumsum(1)[:, :-1]
        uncertain = self._histogram.sum(1, keepdims=True) - certain
        names = ("accurate_certain", "inaccurate_certain", "accurate_uncertain", "inaccurate_uncertain")
        return dict(zip(names, (*certain, *uncertain), strict=True))

    def curves(self) -> dict[str, np.ndarray]:
        """p(accurate | certain), p(uncertain | inaccurate) and PAvPU at each threshold; NaN where undefined."""
        accurate_certain, inaccurate_certain, accurate_uncertain, inaccurate_uncertain = self.counts().values()
        certain, uncertain = accurate_certain + inaccurate_certain, accurate_uncertain + inaccurate_uncertain
        with np.errstate(invalid="ignore"):
            patch_accuracy = accurate_certain / certain
            patch_uncertainty = inaccurate_uncertain / (inaccurate_certain + inaccurate_uncertain)
            pavpu = (accurate_certain + inaccurate_uncertain) / (certain + uncertain)
        return dict(zip(CURVES, (patch_accuracy, patch_uncertainty, pavpu), strict=True))

    def summary(self) -> dict[str, float]:
        """Each curve's mean over the thresholds at which it is defined."""
        curves = self.curves().items()
        return {name: np.nan if np.isnan(curve).all() else float(np.nanmean(curve)) for name, curve in curves}


@kernel
def _patch_sums(uncertainty: np.ndarray, wrong: np.ndarray, labelled: np.ndarray, side: int) -> np.ndarray:
    """Rows of each patch's labelled pixels, its right ones, and their summed uncertainty."""
    depth, height, width = wrong.shape
    sums = np.zeros((3, -(-depth // side), -(-height // side), -(-width // side)))
    for z in range(depth):
        for y in range(height):
            slab, row = z // side, y // side
            count, right, total = sums[0, slab, row], sums[1, slab, row], sums[2, slab, row]
            for patch in range(len(count)):
                for x in range(patch * side, min(patch * side + side, width)):
                    if labelled[z, y, x]:
                        count[patch] += 1
                        right[patch] += not wrong[z, y, x]
                        total[patch] += uncertainty[z, y, x]
    return sums.reshape(3, -1)
