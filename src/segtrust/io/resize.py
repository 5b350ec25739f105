"""Scores of another size than their frame: when to resize them, and how."""

import math
from typing import Any

import numpy as np

from segtrust.errors import InputError
from segtrust.io.conventions import Conventions
from segtrust.io.limits import check_pixels, check_size, dimensions
from segtrust.io.tensors import library
from segtrust.parallel import spans, together

Shape = tuple[int, ...]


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
            plane = scores[channel].astype(np.float32)
            for axis in reversed(range(plane.ndim)):
                plane = _stretched(plane, axis, target[axis])
            result[channel] = plane

    together(fill, spans(len(scores), result.size))
    return result


def _stretched(plane: np.ndarray, axis: int, length: int) -> np.ndarray:
    source = plane.shape[axis]
    if source == length:
        return plane
    position = ((np.arange(length) + 0.5) * (source / length) - 0.5).clip(0, source - 1)
    before = position.astype(np.intp)
    with np.errstate(invalid="ignore"):  # What is not finite is refused later.
        result = np.diff(plane, axis=axis, append=plane.take([-1], axis)).take(before, axis)
        result *= (position - before).astype(np.float32).reshape(-1, *[1] * (plane.ndim - 1 - axis))
        result += plane.take(before, axis)
    return result
