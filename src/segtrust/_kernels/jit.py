"""How every Numba kernel is compiled: serial, without the GIL, on first use, and cached on disk."""

import gc
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event

from segtrust._runtime.progress import compiled, compiling

# Fused multiply-add only: even "reassoc" lets LLVM fold `np.isfinite` of a sum to True.
_FAST_MATH = {"contract"}
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}

# glibc keeps twice as much freed memory as the largest block (under 32 MiB) that it has seen freed. Until then it
# hands each frame's maps back to the system, and faulting them in again takes a fifth of the next frame's time.
np.empty(31 * 2**20, np.uint8)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls."""
    try:
        compiler = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither the install nor the user's cache folder is writable.
        return numba.njit(**_OPTIONS)(function)
    # Numba watches only the kernel's own file, and only once it has unpickled types that an upgrade may have moved.
    index = compiler._cache._cache_file
    index._version = index._version, index._source_stamp, _shared_code_stamp()
    return compiler


@cache
def _shared_code_stamp() -> int:
    package = Path(__file__).parents[1]
    files = [*package.glob("segments/*.py"), *package.glob("_kernels/*.py")]
    return zlib.crc32(b"".join(file.read_bytes() for file in sorted(files)))


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call. It cannot allocate, and so counts no references."""
    return numba.njit(_nrt=False, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def allocating(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, and that makes arrays."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def read_only(array: np.ndarray) -> np.ndarray:
    """A view with which one compiled version of a kernel serves arrays that may and may not be written."""
    view = array.view()
    view.setflags(write=False)
    return view


class _Watcher(event.Listener):
    """Numba tells of real compilation only, not of loading from its cache, and of one thread's at a time."""

    def __init__(self) -> None:
        self._was_collecting: list[bool] = []

    def on_start(self, compilation: Any) -> None:
        if _is_ours(compilation):
            self._was_collecting.append(gc.isenabled())
            gc.disable()  # It would walk the compiler's many live objects again and again.
            compiling()

    def on_end(self, compilation: Any) -> None:
        if _is_ours(compilation):
            if self._was_collecting.pop():
                gc.enable()
            compiled()


def _is_ours(compilation: Any) -> bool:
    return str(compilation.data["dispatcher"].py_func.__module__).startswith("segtrust.")


event.register("numba:compile", _Watcher())
