"""Scores of another size than their frame: when to resize them, and how."""

import math
from typing import Any

import numpy as np

from segtrust._kernels.jit import kernel
from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import spans, together
from segtrust._runtime.tensors import library
from segtrust.data.conventions import Conventions
from segtrust.data.frame import Shape
from segtrust.io.limits import check_pixels, check_size, dimensions


def size_without_partner(shape: Shape, conventions: Conventions, origin: str) -> Shape:
    """The frame's size, where no label or image tells it."""
    size = conventions.size or conventions.frame_size
    if size is None and conventions.zoom:
        size = [max(1, round(length * zoom)) for length, zoom in zip(shape, conventions.zoom, strict=False)]
    if size is not None and len(size) != len(shape):
        raise InputError(
            f"{origin}: the scores are {dimensions(shape)}, which cannot be resized to {dimensions(size)}."
        )
    return shape if size is None else tuple(size)


def check_resizable(shape: Shape, target: Shape, conventions: Conventions, origin: str, partner: str) -> None:
    """A network's stride or fixed input size explains some differences. Others are crops, padding or a wrong file."""
    problem = f"{partner} is {dimensions(target)}, but the scores of {origin} are {dimensions(shape)}."
    if len(shape) != len(target):
        raise InputError(f"{problem} They must show the same frame.")
    if conventions.size == target:
        return
    if sorted(shape) == sorted(target):
        raise InputError(f"{problem} One of them is transposed: save both with the same order of axes.")
    zoom = np.divide(target, shape)
    fixed_input = len(set(shape)) == 1 and shape[0] >= 128 and (conventions.zoom or np.abs(zoom - 1).max() > 0.1)
    coarser = zoom.min() >= 1.1 or zoom.min() >= 1 and zoom.max() >= 2
    # Where the other frames needed no resizing, only a stride is believable.
    odd_one_out = conventions.settled and not conventions.zoom and zoom.max() > 1.05 * zoom.min()
    if not (fixed_input or coarser and not odd_one_out):
        size = "x".join(map(str, target))
        raise InputError(
            f"{problem} If both cover the whole frame, --size {size} (size= in Python) resizes the scores."
        )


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
