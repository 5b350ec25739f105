"""Checks on what a model file says, before anything computes with it."""

from typing import Any

import numpy as np


def checked(value: Any, dtype: type, *shape: int | None) -> np.ndarray:
    """`value` as a fresh array, if it is a finite one of this type and shape. None allows any length."""
    if not isinstance(value, np.ndarray) or value.dtype != dtype or value.ndim != len(shape):
        raise ValueError(f"expected a {len(shape)}-dimensional {np.dtype(dtype)} array")
    if any(wanted not in (None, length) for wanted, length in zip(shape, value.shape, strict=True)):
        raise ValueError(f"expected an array of shape {shape}, not {value.shape}")
    if not np.isfinite(value).all():
        raise ValueError("an array holds NaN or infinite values")
    return value.copy()
