"""A pinhole camera that paints a picture and its labels with the same strokes."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

Point = tuple[float, float, float]
"""Metres to the right, up, and ahead."""
Colour = np.ndarray | tuple[int, int, int]

FINENESS = 2  # Painted larger and shrunk, so that edges are soft like a camera's.
EYE_HEIGHT = 1.6  # In metres.


class Canvas:
    """Later strokes cover earlier ones, and things fade into `haze` at the distance `sight`."""

    def __init__(self, shape: tuple[int, int], horizon: tuple[float, float], haze: np.ndarray, sight: float) -> None:
        self.height, self.width = (FINENESS * side for side in shape)
        self.focal_length = 0.75 * self.width
        self.centre = (horizon[0] * self.width, horizon[1] * self.height)
        self.haze, self.sight = haze, sight
        self._picture = Image.new("RGB", (self.width, self.height))
        self._labels = Image.new("L", (self.width, self.height))
        self._paint, self._mark = ImageDraw.Draw(self._picture), ImageDraw.Draw(self._labels)

    def sky(self, colour: np.ndarray) -> None:
        """Fill the picture with a colour that pales towards the horizon. Its label is 0."""
        paleness = np.linspace(0, self.height / self.centre[1], self.height).clip(0, 1)[:, None, None] ** 1.5
        column = self._faded(colour, 60) * (1 - paleness) + self.haze * paleness
        self._picture.paste(Image.fromarray(column.astype(np.uint8)).resize(self._picture.size))

    def face(self, corners: Sequence[Point], colour: Colour, label: int) -> None:
        """A flat polygon."""
        outline = [self._projected(corner) for corner in corners]
        self._paint.polygon(outline, self._ink(colour, sum(corner[2] for corner in corners) / len(corners)))
        self._mark.polygon(outline, label)

    def panel(self, low: Point, high: Point, colour: Colour, label: int) -> None:
        """The rectangle between two opposite corners, which share one coordinate."""
        (x0, y0, z0), (x1, y1, z1) = low, high
        if y0 == y1:
            self.face([low, (x1, y0, z0), high, (x0, y0, z1)], colour, label)
        else:
            self.face([low, (x1, y0, z1), high, (x0, y1, z0)], colour, label)

    def box(self, low: Point, high: Point, colour: np.ndarray, label: int) -> None:
        """The sides of a box that the camera sees, each in its own light."""
        (x0, y0, z0), (x1, y1, z1) = low, high
        if y1 < EYE_HEIGHT:
            self.panel((x0, y1, z0), high, colour * 1.12, label)
        if x0 > 0 or x1 < 0:
            inner = x0 if x0 > 0 else x1
            self.panel((inner, y0, z0), (inner, y1, z1), colour * (0.97 if x0 > 0 else 0.68), label)
        self.panel(low, (x1, y1, z0), colour * 0.84, label)

    def oval(self, centre: Point, across: float, up: float, colour: Colour, label: int) -> None:
        """An upright ellipse with these two radii."""
        x, y, z = centre
        bounds = (*self._projected((x - across, y + up, z)), *self._projected((x + across, y - up, z)))
        self._paint.ellipse(bounds, self._ink(colour, z))
        self._mark.ellipse(bounds, label)

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """The RGB picture and its labels, both uint8."""
        return np.array(self._picture.reduce(FINENESS)), np.array(self._labels)[::FINENESS, ::FINENESS].copy()

    def _projected(self, point: Point) -> tuple[float, float]:
        x, y, z = point
        return self.centre[0] + self.focal_length * x / z, self.centre[1] - self.focal_length * (y - EYE_HEIGHT) / z

    def _faded(self, colour: Colour, distance: float) -> np.ndarray:
        return self.haze + (np.minimum(colour, 255) - self.haze) * np.exp(-distance / self.sight)

    def _ink(self, colour: Colour, distance: float) -> tuple[int, ...]:
        return tuple(self._faded(colour, distance).astype(int).tolist())
