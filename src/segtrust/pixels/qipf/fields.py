"""Information potential fields and their Hermite modes: equations 4 to 6 of the QIPF paper.

    ψ(z) = mean over the samples s of exp(-|z - s|² / 2σ²)
    mode k = σ²/2 · ∇²h(ψ) / h(ψ),  with h the k-th Hermite polynomial

Far from every sample ψ underflows, so the kernel sums are taken relative to the nearest sample.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from segtrust._kernels import simd
from segtrust._kernels.jit import inner, kernel
from segtrust._kernels.simd import LANES, load, maximum, minimum, padded, splat, store, total
from segtrust._learn.stored import checked
from segtrust._runtime.tensors import library

BLOCK = 32
"""A field has a multiple of this many slots, on any processor: two of the widest vectors."""
EMPTY = 1e6
"""Every coordinate of a slot without a sample: so far away that it adds nothing."""
NARROWEST = 1e-3
_GROUP = 8
_LOWEST_LOG_PSI = -25.0  # Below it no mode changes any more, and ψ² would be a subnormal number, which is slow.
_LARGEST_MODE = 1e30  # Reached only on a pole, or in a field without samples.


@dataclass(frozen=True, eq=False)
class Fields:
    samples: np.ndarray
    """(fields, classes, slots), float32."""
    counts: np.ndarray
    """(fields,), float32: how many slots hold a sample."""
    widths: np.ndarray
    """(fields,), float32: σ."""

    def evaluate(self, logits: Any, which: Any, modes: int) -> tuple[Any, Any]:
        """log ψ and the (modes, pixels) modes, for logits (classes, pixels) and each one's field as int32."""
        if isinstance(logits, np.ndarray):
            sums = field_sums(self.samples, self.counts, self.widths, logits, which, modes > 0)
            return sums[0, : len(which)], _hermite_modes(sums, modes)[:, : len(which)]
        from segtrust.pixels.qipf import device

        xp, (log_psi, slope, curvature) = library(logits), device.field_sums(self, logits, which, modes > 0)
        psi, result = log_psi.clip(min=_LOWEST_LOG_PSI).exp(), logits.new_empty((modes, len(which)))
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
    spread, classes = _mean_spread(samples, counts), samples.shape[1]
    widths = spread * (4 / ((classes + 2) * np.maximum(counts, 1))) ** (1 / (classes + 4))
    sound = widths > NARROWEST
    return np.where(sound, widths, np.median(widths[sound]) if sound.any() else 1).astype(np.float32)


@kernel
def _mean_spread(samples: np.ndarray, counts: np.ndarray) -> np.ndarray:
    spread, classes = np.zeros(len(samples)), samples.shape[1]
    for field in range(len(samples)):
        count = int(counts[field])
        for c in range(classes if count > 1 else 0):
            plain = squares = 0.0
            for slot in range(count):
                offset = np.float64(samples[field, c, slot]) - samples[field, c, 0]
                plain, squares = plain + offset, squares + offset * offset
            spread[field] += np.sqrt(max(squares - plain * plain / count, 0) / (count - 1)) / classes
    return spread


def _next_mode(k: int, ratio: Any, psi: Any, slope: Any, curvature: Any) -> tuple[Any, Any]:
    """Mode k and h[k-1] / h[k], from h[k-2] / h[k-1]. Ratios stay in range where the polynomials would overflow.

    `slope` is σ²|∇ψ|²/ψ² and `curvature` is σ²∇²ψ/ψ. This runs on vector lanes and on tensors.
    """
    before = 2 * (k - 1) * ratio
    ratio = 1 / (2 * psi - before + 1e-30)
    return k * psi * ratio * (curvature + before * psi * slope), ratio


_next_mode_of_lanes = inner(_next_mode)


@kernel
def _hermite_modes(sums: np.ndarray, modes: int) -> np.ndarray:
    pitch = sums.shape[1]
    result = np.empty((modes, pitch), np.float32)
    for x in range(0, pitch if modes else 0, LANES):
        psi, ratio = simd.exp(maximum(load(sums, x), _LOWEST_LOG_PSI)), splat(0)
        for k in range(1, modes + 1):
            mode, ratio = _next_mode_of_lanes(k, ratio, psi, load(sums, pitch + x), load(sums, 2 * pitch + x))
            store(result, (k - 1) * pitch + x, maximum(minimum(mode, _LARGEST_MODE), -_LARGEST_MODE))
    return result


@kernel
def field_sums(
    samples: np.ndarray, counts: np.ndarray, widths: np.ndarray, logits: np.ndarray, which: np.ndarray, slopes: bool
) -> np.ndarray:
    """Rows of log ψ, slope and curvature, padded to whole vectors."""
    (_, classes, slots), count = samples.shape, len(which)
    pitch = padded(count) + LANES
    sums, mass = np.zeros((3, pitch), np.float32), np.ones(pitch, np.float32)
    kernels, least = np.empty((_GROUP, slots), np.float32), np.empty(_GROUP, np.float32)
    # Each step goes through a few pixels in turn, so that one's last sums overlap with the next one's first.
    for start in range(0, count, _GROUP):
        stop = min(start + _GROUP, count)
        for i in range(start, stop):
            least[i - start] = _distances(samples, which[i] * classes * slots, logits, i, kernels, (i - start) * slots)
        for i in range(start, stop):
            precision, nearest = np.float32(1) / widths[which[i]] ** 2, least[i - start]
            all_weights = weighted = splat(0)
            for at in range((i - start) * slots, (i - start + 1) * slots, LANES):
                distance = load(kernels, at)
                weight = simd.exp((nearest - distance) * (precision * np.float32(0.5)))
                all_weights, weighted = all_weights + weight, weighted + weight * distance
                store(kernels, at, weight)
            mass[i] = total(all_weights)
            sums[0, i], sums[2, i] = -nearest * precision / 2, total(weighted) * precision / mass[i] - classes
        for i in range(start, stop if slopes else start):
            l2_penalty = _pull(samples, which[i] * classes * slots, logits, i, kernels, (i - start) * slots, mass[i])
            sums[1, i] = l2_penalty / (mass[i] * widths[which[i]]) ** 2
    for i in range(count):
        mass[i] /= max(counts[which[i]], np.float32(1))
    for x in range(0, pitch, LANES):
        store(sums, x, load(sums, x) + simd.log(load(mass, x)))
    return sums


@inner
def _distances(samples: np.ndarray, first: int, logits: np.ndarray, pixel: int, into: np.ndarray, row: int) -> float:
    """Store the squared distances from a pixel to its field's samples, and return the least."""
    (_, classes, slots), nearest = samples.shape, splat(np.inf)
    for slot in range(0, slots, 2 * LANES):
        a = b = splat(0)
        for axis in range(classes):
            at, logit = first + axis * slots + slot, logits[axis, np.uint64(pixel)]
            e, f = load(samples, at) - logit, load(samples, at + LANES) - logit
            a, b = a + e * e, b + f * f
        store(into, row + slot, a)
        store(into, row + slot + LANES, b)
        nearest = minimum(minimum(a, b), nearest)
    return -simd.largest(0 - nearest)


@inner
def _pull(
    samples: np.ndarray, first: int, logits: np.ndarray, pixel: int, weights: np.ndarray, row: int, mass: float
) -> np.float32:
    """|Σ weight · (sample - pixel)|², four axes at a time."""
    (_, classes, slots), squared = samples.shape, np.float32(0)
    last = first + (classes - 1) * slots
    for axis in range(0, classes, 4):
        at = first + axis * slots
        second, third, fourth = min(at + slots, last), min(at + 2 * slots, last), min(at + 3 * slots, last)
        a = b = c = d = splat(0)
        for slot in range(0, slots, LANES):
            weight = load(weights, row + slot)
            a, b = a + weight * load(samples, at + slot), b + weight * load(samples, second + slot)
            c, d = c + weight * load(samples, third + slot), d + weight * load(samples, fourth + slot)
        for j, lanes in enumerate((a, b, c, d)):
            if axis + j < classes:
                squared += (total(lanes) - mass * logits[axis + j, np.uint64(pixel)]) ** 2
    return squared
