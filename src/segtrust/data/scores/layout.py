"""Which axis of the scores holds the classes. The documented form stands unless there is evidence against it."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import library, on_host
from segtrust.data.conventions import Conventions
from segtrust.data.frame import Shape
from segtrust.data.scores.kinds import sums_to_one
from segtrust.data.spec import InputSpec
from segtrust.io.geometry import Raster
from segtrust.io.limits import MAX_CLASSES, spell_shape

_MANY_CLASSES = 16
"""A shorter first axis holds the classes. One of this length or more could be an axis of space."""
_LARGEST_TILE = 128
_SHORTEST_SIDE = 8
"""Along fewer pixels, an axis cannot be told to be smooth, and is not taken for space against the documented form."""
_PLAUSIBLE_SIDE, _SIDE_PER_CLASS = 24, 4
"""Another reading is plausible enough to ask the user if its sides are this long, and so many times its classes."""
_MOST_DISTORTION = 2.5
"""The ratio of two axes' zooms up to which scores could have been resized from a frame."""
_PROBED_VALUES = 512
_SMOOTH = 0.6
"""In space, neighbours differ by less than this share of what values `_SHORTEST_SIDE` apart do."""


class Reading(NamedTuple):
    """One way to read an array. It only moves axes, and adds or drops some of length one."""

    layout: str
    channels: int
    spatial: Shape

    def view(self, values: Any) -> Any:
        if self.layout == "last":
            return library(values).moveaxis(values.reshape(*self.spatial, self.channels), -1, 0)
        return values.reshape(self.channels, *self.spatial)


def classes_first(
    scores: Raster, partners: Collection[Shape], options: Conventions, spec: InputSpec | None
) -> tuple[Any, str]:
    """A (channels, *spatial) view and the layout it came from. `partners` are shapes that label or image can have."""
    values, shape = scores.values, tuple(scores.values.shape)
    stated = scores.layout or options.layout
    if stated in (None, "first") and scores.producer in (None, "nnunet") and is_plainly_first(shape, partners, spec):
        return values, "first"
    readings = _readings(shape, scores)
    if stated:
        readings = [r for r in readings if r.layout == stated or (r.channels == 1 and r.spatial != shape)]
    if not readings:
        raise InputError(
            f"{scores.origin}: scores must be (classes, H, W) or (classes, D, H, W), one frame at a time, "
            f"but these are {spell_shape(shape)}" + (f", with layout {stated!r}." if stated else ".")
        )
    for fits in _clues(partners, options, spec):
        readings = list(filter(fits, readings)) or readings
    reading = readings[0] if len(readings) == 1 else _judge_by_values(scores, readings, partners)
    return reading.view(values), reading.layout


def is_plainly_first(shape: Shape, partners: Collection[Shape], spec: InputSpec | None) -> bool:
    """Whether the shape alone shows the documented form, (classes, *spatial)."""
    if len(shape) not in (3, 4) or shape[0] == 1 or shape[1] == 1 or shape[:-1] in partners:
        return False
    if spec:
        return shape[0] == spec.n_channels != shape[-1] and len(shape) == spec.dimensions + 1
    if partners:
        return shape[1:] in partners
    # Looking at the values takes as long as the whole graph of a tile, so a tile's shape has to do.
    is_tile = shape[1:] == shape[:0:-1] and shape[1] <= _LARGEST_TILE and shape[0] != shape[1]
    return is_tile or shape[0] < min(_MANY_CLASSES, shape[-1])


def _readings(shape: Shape, scores: Raster) -> list[Reading]:
    """Every possible reading, the likeliest first."""
    readings = []
    for rest in [shape[1:], shape] if shape[:1] == (1,) else [shape]:
        if len(rest) in (3, 4):
            ends = [Reading("first", rest[0], rest[1:]), Reading("last", rest[-1], rest[:-1])]
            if len(rest) == 4 and rest[1] == 1:  # nnU-Net's 2D cases.
                ends.insert(scores.producer != "nnunet", Reading("first", rest[0], rest[2:]))
            if len(rest) == 4 and rest[2] == 1 and scores.is_nifti:
                ends.append(Reading("last", rest[-1], rest[:2]))
            readings += ends
        if len(rest) in (2, 3):
            readings.append(Reading("single", 1, rest))
    if scores.is_nifti:  # Its first three axes are space.
        readings.sort(key=lambda r: r.spatial != shape[:3])
    elif scores.producer == "metaseg":
        readings.sort(key=lambda r: r.layout != "last")
    return list(dict.fromkeys(r._replace(layout="single") if r.channels == 1 else r for r in readings))


def _clues(
    partners: Collection[Shape], options: Conventions, spec: InputSpec | None
) -> list[Callable[[Reading], bool]]:
    """Tests of a reading, the strongest first."""
    count = spec.n_channels if spec else options.classes and options.classes.n_channels
    return [
        lambda r: spec is not None and len(r.spatial) == spec.dimensions,
        lambda r: r.spatial in partners,
        lambda r: max(r.channels, 2) == count,
        lambda r: r.layout == options.layout,
        lambda r: spec is not None and r.layout == spec.layout and max(r.channels, 2) == count,
        lambda r: r.channels <= MAX_CLASSES,
    ]


def _judge_by_values(scores: Raster, readings: list[Reading], partners: Collection[Shape]) -> Reading:
    """The first of the readings, unless sums, aspect or smoothness speak for another. Raises if two are plausible."""
    usual, values = readings[0], scores.values
    if usual.channels == 1 or sums_to_one(usual.view(values)):
        return usual
    others = [r for r in readings if r.layout != usual.layout]
    usual_is_space = usual.channels >= _MANY_CLASSES and _is_smooth(usual.view(values))
    for other in others:
        may_be_classes = other.channels > 1 and (usual_is_space or other.channels < min(other.spatial))
        if may_be_classes and sums_to_one(other.view(values)):
            return other
    for other in (each for each in others if min(each.spatial) >= _SHORTEST_SIDE):
        if 1 < other.channels < usual.channels and _has_aspect(other, partners) and not _has_aspect(usual, partners):
            return other
        is_last_of_one = other.channels == 1 and values.shape[-1] == 1
        if usual_is_space and (is_last_of_one or (other.channels > 1 and not _is_smooth(other.view(values)))):
            return other
        is_large = min(other.spatial) >= max(_PLAUSIBLE_SIDE, _SIDE_PER_CLASS * other.channels)
        if usual_is_space or (is_large and (is_last_of_one or other.channels > 1)):
            raise InputError(
                f"{scores.origin}: it is unclear which axis of these {spell_shape(values.shape)} scores holds the "
                "classes. Say so with --layout (layout= in Python): first, last, or single for a binary task's channel."
            )
    return usual


def _has_aspect(reading: Reading, partners: Collection[Shape]) -> bool:
    """Whether the scores could be resized to a partner without much distortion."""
    zooms = [np.divide(shape, reading.spatial) for shape in partners if len(shape) == len(reading.spatial)]
    return any(zoom.max() < _MOST_DISTORTION * zoom.min() for zoom in zooms)


def _is_smooth(scores: Any) -> bool:
    """Whether values along the first axis resemble their neighbours, as they do in space and not among classes."""
    if len(scores) < _SHORTEST_SIDE:
        return False
    n_lines = _SHORTEST_SIDE + _PROBED_VALUES // len(scores)
    points = np.random.default_rng(0).integers(0, scores.shape[1:], (n_lines, scores.ndim - 1))
    lines = on_host(scores[(slice(None), *points.T.tolist())]).astype(np.float64)
    lines[~np.isfinite(lines)] = 0
    lines -= lines.mean(1, keepdims=True)  # Classes that are sorted by frequency have a trend, too.
    near, far = (np.abs(lines[lag:] - lines[:-lag]).mean() for lag in (1, min(len(lines) // 2, _SHORTEST_SIDE)))
    return bool(near < _SMOOTH * far)
