"""Matrix products in Numba. Unlike BLAS they start no threads, and give the same bits on any number of cores."""

from typing import Any

import numpy as np

from segtrust._kernels.jit import inner
from segtrust._kernels.simd import LANES, load, store

COLUMNS = 16
"""Widths are multiples of this, which is whole vectors on every processor."""
ROWS = 6
"""So many rows of two vectors are summed in registers. Buffers hold whole blocks of rows."""


@inner
def _pair(array: np.ndarray, at: int, gap: int) -> Any:
    return load(array, at), load(array, at + gap)


@inner
def _plus(sums: Any, x: float, w: Any) -> Any:
    return sums[0] + x * w[0], sums[1] + x * w[1]


@inner
def add_product(inputs: np.ndarray, weights: np.ndarray, outputs: np.ndarray, rows: int) -> None:
    """outputs += inputs @ weights, for `rows` rounded up to whole blocks. All are C-ordered float32."""
    depth, width = weights.shape
    for column in range(0, width, 2 * LANES):
        gap = min(LANES, width - column - LANES)  # Where one vector is left, it is summed twice.
        for row in range(0, rows, ROWS):
            x, at = inputs[row:], row * width + column
            a, b = _pair(outputs, at, gap), _pair(outputs, at + width, gap)
            c, d = _pair(outputs, at + 2 * width, gap), _pair(outputs, at + 3 * width, gap)
            e, f = _pair(outputs, at + 4 * width, gap), _pair(outputs, at + 5 * width, gap)
            for k in range(depth):
                w = _pair(weights, k * width + column, gap)
                a, b, c = _plus(a, x[0, k], w), _plus(b, x[1, k], w), _plus(c, x[2, k], w)
                d, e, f = _plus(d, x[3, k], w), _plus(e, x[4, k], w), _plus(f, x[5, k], w)
            for i, sums in enumerate((a, b, c, d, e, f)):
                store(outputs, at + i * width, sums[0])
                store(outputs, at + i * width + gap, sums[1])
