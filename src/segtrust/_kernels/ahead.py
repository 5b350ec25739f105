"""Compiling on the other cores. Numba compiles one kernel at a time in a process, but processes share its cache.

While an install compiles the scan, which is the first and largest kernel, further processes compile those that follow.
Nothing waits for them: a kernel that is not in the cache when it is needed is compiled on the spot.
"""

import atexit
import gc
import inspect
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import numba
import numpy as np

from segtrust._runtime.parallel import threads

KERNELS = {
    "segments.pairs": "borders",
    "decisions.descriptor": "_sample _sketch _prediction_traits",
    "models.default.model": "_probabilities",
    "_learn.trees": "_walk",
    "models.default.gated": "_node_means _gate _affine scaled",
    "segments.appearance": "_describe",
    "segments.grid": "_means _accumulate",
    "segments.context": "_fill_windows _add_borders",
    "segments.features": "fill_features",
    "segments.scan": "_add_pieces",
    "segments.runs": "_spread paint _add_runs _join_runs _count_runs",
}
"""The slowest, and then the last that `assess` needs first, so that the caller and the processes meet half-way."""
_MOST_PROCESSES = 3
"""With more, the caller would still be on the scan when they are done."""


def start() -> list[subprocess.Popen[bytes]]:
    """Start processes on the kernels of the modules that the caller has imported."""
    modules = [module for module in KERNELS if f"segtrust.{module}" in sys.modules]
    names = [f"{module}:{kernel}" for module in modules for kernel in KERNELS[module].split()]
    # In a program that embeds Python, such as QGIS, the executable is that program.
    is_python = Path(sys.executable or "").name.lower().startswith("python")
    count = min(threads() - 1, _MOST_PROCESSES) if is_python else 0
    paths = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "NUMBA_CACHE_DIR": numba.config.CACHE_DIR}
    environment, nowhere, processes = os.environ | paths | {"OMP_NUM_THREADS": "1"}, subprocess.DEVNULL, []
    for first in range(count):
        command = [sys.executable, "-P", "-m", __name__, *names[first::count]]
        try:
            processes.append(subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, env=environment))
        except OSError:  # A sandbox may forbid processes.
            break
        atexit.register(_stop, processes[-1])
    return processes


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


def signature(kernel: Any) -> tuple[Any, ...]:
    """Numba's types for the kernel's arguments, from annotations such as those of `arrays.py`."""
    parameters = inspect.signature(kernel.py_func).parameters.values()
    return tuple(numba.typeof(_example(parameter.annotation)) for parameter in parameters)


def _example(annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        (array := _example(arguments[0])).setflags(write=False)
        return array
    if origin is np.ndarray:
        shape, dtype = map(get_args, arguments)
        return np.zeros([1] * len(shape), dtype[0])
    if origin is tuple:
        return tuple(map(_example, arguments))
    if hasattr(annotation, "_fields"):
        return annotation(*map(_example, annotation.__annotations__.values()))
    return annotation()


if __name__ == "__main__":
    gc.disable()  # Numba makes millions of objects, and this process is soon gone.
    for module, name in (argument.split(":") for argument in sys.argv[1:]):
        kernel = getattr(import_module(f"segtrust.{module}"), name)
        kernel.compile(signature(kernel))
