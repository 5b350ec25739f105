"""Small functions that take NumPy arrays and tensors alike."""

from typing import Any

import numpy as np

from segtrust._runtime.tensors import library


def beside(values: np.ndarray, other: Any) -> Any:
    """A host array, moved to where `other` lies."""
    return values if isinstance(other, np.ndarray) else library(other).tensor(values, device=other.device)


def rows_of(table: Any, rows: Any) -> Any:
    """`table[rows]`, which NumPy does several times as fast through `take`."""
    return table.take(rows, 0) if isinstance(table, np.ndarray) else table[rows]


def log_sum_exp(values: Any) -> Any:
    """Over the first axis."""
    xp = library(values)
    top = xp.amax(values, 0)
    return top + xp.log(xp.exp((values - top).clip(min=-60)).sum(0))


def signed_log(values: Any) -> Any:
    """Tames long tails on both sides, and keeps the order."""
    xp = library(values)
    return xp.copysign(xp.log(1 + abs(values)), values)
