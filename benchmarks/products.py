"""The kernels' matrix product beside NumPy's and PyTorch's, all in float32 on one thread, at the models' sizes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.timing import Row, side_by_side
from segtrust._runtime.torch_threads import one_thread
from segtrust.models.default.gated import KERNELS


def _numpy(bias: np.ndarray, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    product = x @ weights
    product += bias
    return product


def rows(workloads: Path | None) -> Iterator[Row]:
    random = np.random.default_rng(0)
    for count, depth, width in ((1257, 250, 128), (96, 190, 128), (2048, 114, 64)):
        arrays = [random.standard_normal(shape, np.float32) for shape in ((1, width), (count, depth), (depth, width))]
        name, ours = f"matrix product, {count:,}×{depth}×{width}", partial(KERNELS.affine, *arrays)
        with threadpool_limits(1), one_thread():
            yield side_by_side(name, ours, "NumPy", partial(_numpy, *arrays))
            yield side_by_side(name, ours, "PyTorch", partial(torch.addmm, *map(torch.from_numpy, arrays)))
