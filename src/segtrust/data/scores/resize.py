"""Resizing scores linearly, one axis at a time."""

import math
from typing import Any

import numpy as np

from segtrust._kernels.jit import kernel
from segtrust._runtime.parallel import spans, together
from segtrust._runtime.tensors import library
from segtrust.data.frame import Shape
from segtrust.io.limits import check_pixels, check_size


def resized(scores: Any, target: Shape, origin: str) -> Any:
    """Linear interpolation of (channels, *spatial), as PyTorch's `interpolate` without `align_corners`."""
    check_pixels(math.prod(target), origin)
    check_size((len(scores), *target), 4, origin)
    if not isinstance(scores, np.ndarray):
        mode = "bilinear" if len(target) == 2 else "trilinear"
        return library(scores).nn.functional.interpolate(scores[None].float(), target, mode=mode)[0]
    result = np.empty((len(scores), *target), np.float32)

    def fill(span: tuple[int, int]) -> None:
        for channel in range(*span):
            plane = scores[channel].astype(np.float32, order="C")
            for axis in reversed(range(plane.ndim)):  # The first axis last: its rows are long, and go into the result.
                shape = (*plane.shape[:axis], *target[axis:])
                stretched = np.empty(shape, np.float32) if axis else result[channel]
                lines = math.prod(shape[:axis])
                _stretch(plane.reshape(lines, plane.shape[axis], -1), stretched.reshape(lines, target[axis], -1))
                plane = stretched

    together(fill, spans(len(scores), result.size))
    return result


@kernel
def _stretch(source: np.ndarray, target: np.ndarray) -> None:
    """Interpolate along the middle axis."""
    last, length = source.shape[1] - 1, target.shape[1]
    below, weights = np.empty(length, np.uint32), np.empty(length, np.float32)
    for i in range(length):
        position = min(max((i + 0.5) * (last + 1) / length - 0.5, 0.0), float(last))
        below[i] = int(position)
        weights[i] = position - below[i]
    for line in range(len(source)):
        for i in range(length):
            weight, before = weights[i], below[i]
            after = np.uint32(before + (weight > 0))
            if source.shape[2] == 1:  # Setting up the vectorised loop would cost more than its one step.
                low = source[line, before, 0]
                target[line, i, 0] = low + weight * (source[line, after, 0] - low)
                continue
            for j in range(source.shape[2]):
                low = source[line, before, j]
                target[line, i, j] = low + weight * (source[line, after, j] - low)
