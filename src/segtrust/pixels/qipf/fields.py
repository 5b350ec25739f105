"""Information potential fields and their Hermite modes: equations 4 to 6 of the QIPF paper.

ψ(z) = mean over the samples s of exp(-|z - s|² / 2σ²)
mode k = σ²/2 · ∇²h(ψ) / h(ψ),  with h the k-th Hermite polynomial
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from segtrust._kernels import simd
from segtrust._kernels.jit import inner, kernel
from segtrust._kernels.simd import LANES, load, maximum, minimum, splat, store
from segtrust._learn.stored import checked
from segtrust._runtime.tensors import library
from segtrust.pixels.qipf.sums import field_sums

BLOCK = 32
"""A field has a multiple of this many slots, on any processor: two of the widest vectors."""
EMPTY = 1e6
"""Every coordinate of a slot without a sample: so far away that it adds nothing."""
NARROWEST = 1e-3
"""The least σ. Samples that lie closer together count as equal."""
_LOWEST_LOG_PSI = -25.0  # Below it no mode changes any more, and ψ² would be a subnormal number, which is slow.
_LARGEST_MODE = 1e30  # Reached only on a pole, or in a field without samples.


@dataclass(frozen=True, eq=False)
class Fields:
    """Samples of logit vectors, and the bandwidth of the Gaussian kernel round them."""

    samples: np.ndarray
    """(fields, classes, slots), float32."""
    counts: np.ndarray
    """(fields,), float32: how many slots hold a sample."""
    widths: np.ndarray
    """(fields,), float32: σ."""

    def evaluate(self, logits: Any, field_ids: Any, modes: int) -> tuple[Any, Any]:
        """log ψ and the (modes, pixels) modes, for logits (classes, pixels) and each one's field as int32."""
        if isinstance(logits, np.ndarray):
            sums = field_sums(self.samples, self.counts, self.widths, logits, field_ids, modes > 0)
            return sums[0, : len(field_ids)], _hermite_modes(sums, modes)[:, : len(field_ids)]
        from segtrust.pixels.qipf import device

        xp, (log_psi, slope, curvature) = library(logits), device.field_sums(self, logits, field_ids, modes > 0)
        psi, result = log_psi.clip(min=_LOWEST_LOG_PSI).exp(), logits.new_empty((modes, len(field_ids)))
        ratio = 0 * psi
        for k in range(1, modes + 1):
            result[k - 1], ratio = _next_mode(k, ratio, psi, slope, curvature)
        return log_psi, xp.nan_to_num(result, _LARGEST_MODE).clip(-_LARGEST_MODE, _LARGEST_MODE)

    @classmethod
    def restore(cls, state: Mapping[str, Any], count: int, n_classes: int) -> "Fields":
        """Take back `vars(fields)` that may be hostile."""
        samples = checked(state["samples"], np.float32, count, n_classes, None)
        counts, widths = checked(state["counts"], np.float32, count), checked(state["widths"], np.float32, count)
        if samples.shape[2] % BLOCK or max(samples.max(), -samples.min()) > EMPTY or widths.min() < NARROWEST / 2:
            raise ValueError("bad fields")
        return cls(samples, counts, widths)


def silverman(samples: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each field's rule-of-thumb σ. A field without spread takes the median of the others."""
    spread, n_classes = _mean_spread(samples, counts), samples.shape[1]
    widths = spread * (4 / ((n_classes + 2) * np.maximum(counts, 1))) ** (1 / (n_classes + 4))
    has_spread = widths > NARROWEST
    return np.where(has_spread, widths, np.median(widths[has_spread]) if has_spread.any() else 1).astype(np.float32)


@kernel
def _mean_spread(samples: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each field's standard deviation, averaged over the classes."""
    spread, n_classes = np.zeros(len(samples)), samples.shape[1]
    for field in range(len(samples)):
        count = int(counts[field])
        for c in range(n_classes if count > 1 else 0):
            offsets = squares = 0.0
            for slot in range(count):
                offset = np.float64(samples[field, c, slot]) - samples[field, c, 0]
                offsets, squares = offsets + offset, squares + offset * offset
            spread[field] += np.sqrt(max(squares - offsets * offsets / count, 0) / (count - 1)) / n_classes
    return spread


def _next_mode(k: int, ratio: Any, psi: Any, slope: Any, curvature: Any) -> tuple[Any, Any]:
    """Mode k and h[k-1] / h[k], from h[k-2] / h[k-1]. Ratios stay in range where the polynomials would overflow.

    `slope` is σ²|∇ψ|²/ψ² and `curvature` is σ²∇²ψ/ψ. This runs on vector lanes and on tensors.
    """
    recurrence = 2 * (k - 1) * ratio  # h[k] = 2ψ · h[k-1] - 2(k-1) · h[k-2]
    ratio = 1 / (2 * psi - recurrence + 1 / _LARGEST_MODE)
    return k * psi * ratio * (curvature + recurrence * psi * slope), ratio


_next_mode_of_lanes = inner(_next_mode)


@kernel
def _hermite_modes(sums: np.ndarray, modes: int) -> np.ndarray:
    """(modes, padded pixels) from the rows of `field_sums`."""
    pitch = sums.shape[1]
    result = np.empty((modes, pitch), np.float32)
    for x in range(0, pitch if modes else 0, LANES):
        psi, ratio = simd.exp(maximum(load(sums, x), _LOWEST_LOG_PSI)), splat(0)
        for k in range(1, modes + 1):
            mode, ratio = _next_mode_of_lanes(k, ratio, psi, load(sums, pitch + x), load(sums, 2 * pitch + x))
            store(result, (k - 1) * pitch + x, maximum(minimum(mode, _LARGEST_MODE), -_LARGEST_MODE))
    return result
