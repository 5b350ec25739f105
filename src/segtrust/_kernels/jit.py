"""How every Numba kernel is compiled: serial, without the GIL, on first use, and cached on disk."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import cpu, event

from segtrust._kernels import ahead
from segtrust._runtime.progress import compiled, compiling

# Fused multiply-add only: even "reassoc" lets LLVM fold `np.isfinite` of a sum to True.
_FAST_MATH = {"contract"}


def _known(**options: bool) -> dict[str, bool]:
    """Those of Numba's undocumented options that this version has. They save time, and change no result."""
    declared = getattr(cpu, "CPUTargetOptions", None)
    return {name: value for name, value in options.items() if hasattr(declared, name)}


_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH, **_known(no_cfunc_wrapper=True)}

# glibc keeps twice as much freed memory as the largest block (under 32 MiB) that it has seen freed. Until then it
# hands each frame's maps back to the system, and faults them in again. `python -m benchmarks allocator` shows the cost.
np.empty(31 * 2**20, np.uint8)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls."""
    return _cached(function, _OPTIONS)


def filling_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same for one that only fills its arguments. It counts no references, so it compiles and runs faster."""
    return _cached(function, _OPTIONS | _known(_nrt=False))


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Callable[..., Any]:
    try:
        compiler = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the user's cache folder is writable.
        return numba.njit(**options)(function)
    # Numba watches only the kernel's own file, and only once it has unpickled types that an upgrade may have moved.
    try:
        index = compiler._cache._cache_file
        index._version = index._version, index._source_stamp, _shared_code_stamp()
    except AttributeError:  # These parts are private. Without them, a cache could serve stale code.
        return numba.njit(**options)(function)
    return compiler


@cache
def _shared_code_stamp() -> int:
    """Of the folders whose kernels are called from other files."""
    package = Path(__file__).parents[1]
    files = [file for folder in ("_kernels", "segments", "auditing") for file in package.glob(f"{folder}/*.py")]
    return zlib.crc32(b"".join(file.read_bytes() for file in sorted(files)))


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call. It cannot allocate, and so counts no references."""
    return numba.njit(**_known(_nrt=False, forceinline=True, no_cpython_wrapper=True), **_OPTIONS)(function)


def allocating(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, and that makes arrays."""
    return numba.njit(**_known(no_cpython_wrapper=True), **_OPTIONS)(function)


def read_only(array: np.ndarray) -> np.ndarray:
    """A view with which one compiled version of a kernel serves arrays that may and may not be written."""
    view = array.view()
    view.setflags(write=False)
    return view


class _Watcher(event.Listener):
    """Numba tells of real compilation only, not of loading from its cache, and of one thread's at a time."""

    def on_start(self, compilation: Any) -> None:
        if _is_ours(compilation):
            compiling()
            dispatcher = compilation.data["dispatcher"]
            if dispatcher.py_func.__name__ == "_scan" and dispatcher.stats.cache_path:
                ahead.start()

    def on_end(self, compilation: Any) -> None:
        if _is_ours(compilation):
            compiled()


def _is_ours(compilation: Any) -> bool:
    # This runs for every user of Numba in the process, so it must not fail if the event's data changes.
    function = getattr((compilation.data or {}).get("dispatcher"), "py_func", None)
    return str(getattr(function, "__module__", "")).startswith("segtrust.")


event.register("numba:compile", _Watcher())
