"""Matrix products in Numba. Unlike BLAS they start no threads, and give the same bits on any number of cores."""

from typing import Any

import numpy as np

from segtrust._kernels.jit import inner
from segtrust._kernels.simd import LANES, load, store

COLUMNS, ROWS = 2 * LANES, 6
"""The block of sums that fills the registers. Widths are multiples of COLUMNS, and buffers hold whole blocks."""


@inner
def _pair(array: np.ndarray, at: int) -> Any:
    return load(array, at), load(array, at + LANES)


@inner
def _plus(sums: Any, x: float, w: Any) -> Any:
    return sums[0] + x * w[0], sums[1] + x * w[1]


@inner
def add_product(inputs: np.ndarray, weights: np.ndarray, outputs: np.ndarray, rows: int) -> None:
    """outputs += inputs @ weights, for `rows` rounded up to whole blocks. All are C-ordered float32."""
    depth, width = weights.shape
    for column in range(0, width, COLUMNS):
        for row in range(0, rows, ROWS):
            x, at = inputs[row:], row * width + column
            a, b, c = _pair(outputs, at), _pair(outputs, at + width), _pair(outputs, at + 2 * width)
            d, e, f = _pair(outputs, at + 3 * width), _pair(outputs, at + 4 * width), _pair(outputs, at + 5 * width)
            for k in range(depth):
                w = _pair(weights, k * width + column)
                a, b, c = _plus(a, x[0, k], w), _plus(b, x[1, k], w), _plus(c, x[2, k], w)
                d, e, f = _plus(d, x[3, k], w), _plus(e, x[4, k], w), _plus(f, x[5, k], w)
            for i, sums in enumerate((a, b, c, d, e, f)):
                store(outputs, at + i * width, sums[0])
                store(outputs, at + i * width + LANES, sums[1])
