"""One image's shapes, and painting them into a mask."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.io.exports.rated import DOUBTFUL
from segtrust.io.geometry import Raster
from segtrust.io.limits import check_pixels

DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError, SyntaxError)
"""What parsing raises for a file that is not as its tool writes it."""
_ELLIPSE_CORNERS = 180
"""The polygon then stays within half a pixel of an ellipse with a radius of up to 3,000."""
Size = tuple[int, int]


class Shape(NamedTuple):
    """One drawn region, not yet painted."""

    label: str
    cover: Callable[[Any, Size], np.ndarray]
    """From `data` and the image's (height, width) to the pixels that are covered."""
    data: Any


@dataclass(frozen=True)
class Drawing:
    """An image's shapes, lowest first. Calling it paints them."""

    origin: str
    size: Size
    shapes: Sequence[Shape]

    def __call__(self) -> Raster:
        check_pixels(self.size[0] * self.size[1], self.origin)
        shapes = [shape for shape in self.shapes if shape.label != DOUBTFUL]
        names = tuple(dict.fromkeys(str(shape.label) for shape in shapes))
        try:
            values = np.zeros(self.size, np.int16)
            for label, cover, data in shapes:
                values[cover(data, self.size)] = 1 + names.index(str(label))
        except DAMAGE as error:
            raise InputError(f"{self.origin}: a shape is damaged ({error}). Export it again.") from error
        return Raster(values, self.origin, "single", names=names)


def polygon(points: Any, size: Size) -> np.ndarray:
    """The pixels whose centres lie inside (x, y) corners, by the even-odd rule."""
    (x, y), (height, width) = np.reshape(points, (-1, 2)).astype(float).T, size
    next_x, next_y = np.roll(x, -1), np.roll(y, -1)
    # Each edge crosses the centres of the rows from `first` up to `last`. Each crossing toggles all to its right.
    first, last = (np.ceil(ends - 0.5).clip(0, height).astype(int) for ends in np.sort([y, next_y], 0))
    edge = np.repeat(np.arange(len(x)), last - first)
    row = np.arange(len(edge)) - np.repeat(np.cumsum(last - first) - last, last - first)
    crossing = x[edge] + (row + 0.5 - y[edge]) * (next_x - x)[edge] / (next_y - y)[edge]
    toggles = np.zeros((height, width + 1), bool)
    np.logical_xor.at(toggles, (row, np.ceil(crossing - 0.5).clip(0, width).astype(int)), True)
    return np.logical_xor.accumulate(toggles, 1)[:, :-1]


def from_runs(runs: Sequence[int], size: Size) -> np.ndarray:
    """A mask from its runs along the rows, outside and inside in turn."""
    if sum(runs) != size[0] * size[1]:
        raise ValueError("a mask's runs do not fill its size")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(size)


def ellipse(centre: Sequence[float], radii: Sequence[float]) -> np.ndarray:
    """Corners on an ellipse."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
    return np.add(centre, np.column_stack([np.cos(angles), np.sin(angles)]) * radii)


def turned(points: np.ndarray, degrees: float) -> np.ndarray:
    """Clockwise on the screen, round the points' middle."""
    cos, sin, middle = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), points.mean(0)
    return (points - middle) @ [[cos, sin], [-sin, cos]] + middle
