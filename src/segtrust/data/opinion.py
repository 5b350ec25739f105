"""Opinion: another map of class probabilities for a frame, whatever its source."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from segtrust._kernels.jit import inner, kernel

_VALUES_AT_ONCE = 2**18
"""So many logits fit the processor's cache."""


class Opinion(ABC):
    """A subclass gives logits at any pixels. All else is derived from them."""

    def __init__(self, shape: tuple[int, ...], n_classes: int) -> None:
        self.shape, self.n_classes = shape, n_classes

    @abstractmethod
    def logits_at(self, pixels: np.ndarray) -> np.ndarray:
        """(pixels, classes) float32 for flat indices into the frame."""

    def probabilities_at(self, pixels: np.ndarray) -> np.ndarray:
        return softmax(self.logits_at(pixels))

    @cached_property
    def predicted(self) -> np.ndarray:
        """Each pixel's likeliest class, int16."""
        classes = np.empty(math.prod(self.shape), np.int16)
        for pixels in stretches(len(classes), self.n_classes):
            classes[pixels] = self.logits_at(pixels).argmax(1)
        return classes.reshape(self.shape)


class GridOpinion(Opinion):
    """Logits on a grid that covers the frame, (*cells, classes), and that is interpolated linearly."""

    def __init__(self, logits: np.ndarray, shape: tuple[int, ...]) -> None:
        super().__init__(shape, logits.shape[-1])
        self._grid = np.ascontiguousarray(logits if len(shape) == 3 else logits[None], np.float32)

    def logits_at(self, pixels: np.ndarray) -> np.ndarray:
        return _interpolate(self._grid, (1, *self.shape)[-3:], pixels.astype(np.int64, copy=False))

    @cached_property
    def predicted(self) -> np.ndarray:
        return _likeliest_classes(self._grid, (1, *self.shape)[-3:]).reshape(self.shape)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis."""
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)


def stretches(pixels: int, n_classes: int) -> Iterator[np.ndarray]:
    """All flat indices, in consecutive parts of a bounded number of logits."""
    step = max(_VALUES_AT_ONCE // n_classes, 1)
    return (np.arange(start, min(start + step, pixels)) for start in range(0, pixels, step))


@inner
def _place(pixel: int, n_pixels: int, n_cells: int) -> tuple[int, np.float32]:
    """Along one axis: the cell whose centre lies before the pixel's, and the weight of the next cell."""
    position = min(max((pixel + 0.5) * n_cells / n_pixels - 0.5, 0.0), n_cells - 1.0)
    return int(position), np.float32(position - int(position))


@kernel
def _interpolate(grid: np.ndarray, shape: tuple[int, int, int], pixels: np.ndarray) -> np.ndarray:
    """(pixels, classes): the weighted sum of up to eight cells around each pixel."""
    logits = np.zeros((len(pixels), grid.shape[3]), np.float32)
    for row, pixel in enumerate(pixels):
        line, column = divmod(pixel, shape[2])
        z, next_z = _place(line // shape[1], shape[0], grid.shape[0])
        y, next_y = _place(line % shape[1], shape[1], grid.shape[1])
        x, next_x = _place(column, shape[2], grid.shape[2])
        for dz in range(1 + (next_z > 0)):
            for dy in range(1 + (next_y > 0)):
                for dx in range(1 + (next_x > 0)):
                    weight = np.float32(abs(1 - dz - next_z) * abs(1 - dy - next_y) * abs(1 - dx - next_x))
                    cell = grid[z + dz, y + dy, x + dx]
                    for c in range(len(cell)):
                        logits[row, c] += weight * cell[c]
    return logits


@kernel
def _likeliest_classes(grid: np.ndarray, shape: tuple[int, int, int]) -> np.ndarray:
    """The argmax of `_interpolate` at every pixel. Many lines share two rows of cells, which are widened only once."""
    classes, best = np.zeros(shape, np.int16), np.empty(shape[2], np.float32)
    widened = np.empty((2, grid.shape[3], shape[2]), np.float32)
    for plane in range(shape[0]):
        widened_row = -2  # It and the next are in `widened`, each at its parity.
        for line in range(shape[1]):
            y, next_y = _place(line, shape[1], grid.shape[1])
            for row in range(max(y, widened_row + 2), y + 2):
                _widen(grid, plane, shape[0], min(row, grid.shape[1] - 1), widened[row % 2])
            widened_row, found = y, classes[plane, line]
            best.fill(-np.inf)
            for c in range(grid.shape[3]):
                upper, lower = widened[y % 2, c], widened[1 - y % 2, c]
                for x in range(len(best)):
                    logit = upper[x] + next_y * (lower[x] - upper[x])
                    found[x] = np.int16(c) if logit > best[x] else found[x]
                    best[x] = logit if logit > best[x] else best[x]
    return classes


@inner
def _widen(grid: np.ndarray, plane: int, n_planes: int, row: int, logits: np.ndarray) -> None:
    """Fill (classes, width) `logits` with one row of cells, interpolated to a plane and to every column."""
    z, next_z = _place(plane, n_planes, grid.shape[0])
    front, back = grid[z, row], grid[z + (next_z > 0), row]
    for column in range(logits.shape[1]):
        x, next_x = _place(column, logits.shape[1], grid.shape[2])
        right = x + (next_x > 0)
        for c in range(len(logits)):
            in_front = front[x, c] + next_x * (front[right, c] - front[x, c])
            behind = back[x, c] + next_x * (back[right, c] - back[x, c])
            logits[c, column] = in_front + next_z * (behind - in_front)
