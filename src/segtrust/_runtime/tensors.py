"""The few steps that differ between NumPy arrays and tensors on a GPU. PyTorch is never imported for them."""

import sys
from types import ModuleType
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError


def is_tensor(values: Any) -> bool:
    return "torch" in sys.modules and isinstance(values, sys.modules["torch"].Tensor)


def stays_on_device(tensor: Any) -> bool:
    return tensor.is_cuda


def library(values: Any) -> ModuleType:
    """numpy or torch, for the functions that both spell alike."""
    return np if isinstance(values, np.ndarray) else sys.modules["torch"]


def on_host(values: Any) -> np.ndarray:
    """An array: a view, unless the values are on a device or of a type that NumPy lacks."""
    if not is_tensor(values):
        return np.asarray(values)
    if values.is_floating_point() and values.dtype not in (library(values).float16, library(values).float64):
        values = values.float()
    return values.numpy(force=True)


def as_numbers(values: Any, origin: str) -> Any:
    """A plain array of real numbers in this machine's byte order, or a tensor that stays where it is."""
    if type(values) is not np.ndarray:
        if is_tensor(values) and stays_on_device(values):
            return values.detach()
        try:
            values = on_host(values)
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"{origin}: this is not one array ({error}).") from error
    if values.dtype.kind not in "fiub" or values.dtype.itemsize > 8:
        raise InputError(
            f"{origin}: expected an array of numbers, a tensor or a path, but got values of {values.dtype}."
        )
    if not values.size:
        raise InputError(f"{origin}: the array is empty; its shape is {values.shape}.")
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))


def is_float(values: Any) -> bool:
    return values.dtype.kind == "f" if isinstance(values, np.ndarray) else values.is_floating_point()


def float_copy(values: Any) -> Any:
    """A float32 copy that the caller may change."""
    if isinstance(values, np.ndarray):
        return values.astype(np.float32)
    return values.to(library(values).float32, copy=True)


def spread(values: Any, side: int, skip: int = 1) -> np.ndarray:
    """A grid of about `side` points along each axis but the first `skip`, on the host."""
    steps = [length // side | 1 for length in values.shape[skip:]]  # Odd, so as not to follow a regular pattern.
    grid = values[(..., *[slice(step // 2, None, step) for step in steps])]
    return grid if isinstance(grid, np.ndarray) else on_host(grid)
