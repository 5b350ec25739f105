"""The arrays that kernels take, as annotations. All are C-ordered, so a kernel's annotations give its signature."""

import math
from typing import Annotated, TypeVar

import numpy as np

_Scalar = TypeVar("_Scalar", bound=np.generic)
_Array = TypeVar("_Array")

Vector = np.ndarray[tuple[int], np.dtype[_Scalar]]
Matrix = np.ndarray[tuple[int, int], np.dtype[_Scalar]]
Array3 = np.ndarray[tuple[int, int, int], np.dtype[_Scalar]]
Array4 = np.ndarray[tuple[int, int, int, int], np.dtype[_Scalar]]
Array5 = np.ndarray[tuple[int, int, int, int, int], np.dtype[_Scalar]]
ReadOnly = Annotated[_Array, "read-only"]

_CACHE_LINE = 64  # bytes


def aligned_zeros(*shape: int) -> np.ndarray:
    """Float32 that starts on a cache line. A vector that straddles two lines takes twice as long to load."""
    spare = np.zeros(math.prod(shape) + _CACHE_LINE // 4, np.float32)
    return np.ndarray(shape, np.float32, spare, -spare.ctypes.data % _CACHE_LINE)
