"""Opinion: another map of class probabilities for a frame, whatever its source."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from segtrust._kernels.jit import kernel

_VALUES_AT_ONCE = 2**18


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


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis."""
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)


def stretches(pixels: int, n_classes: int) -> Iterator[np.ndarray]:
    """All flat indices, in parts whose logits fit the processor's cache."""
    step = max(_VALUES_AT_ONCE // n_classes, 1)
    return (np.arange(start, min(start + step, pixels)) for start in range(0, pixels, step))


@kernel
def _interpolate(grid: np.ndarray, shape: tuple[int, int, int], pixels: np.ndarray) -> np.ndarray:
    logits = np.zeros((len(pixels), grid.shape[3]), np.float32)
    below, share = np.empty(3, np.int64), np.empty(3, np.float32)
    for row, pixel in enumerate(pixels):
        for axis in (2, 1, 0):
            cells, length = grid.shape[axis], shape[axis]
            position = min(max((pixel % length + 0.5) * cells / length - 0.5, 0.0), cells - 1.0)
            below[axis], share[axis], pixel = int(position), position - int(position), pixel // length
        for dz in range(1 + (share[0] > 0)):
            for dy in range(1 + (share[1] > 0)):
                for dx in range(1 + (share[2] > 0)):
                    weight = abs(1 - dz - share[0]) * abs(1 - dy - share[1]) * abs(1 - dx - share[2])
                    corner = grid[below[0] + dz, below[1] + dy, below[2] + dx]
                    for c in range(len(corner)):
                        logits[row, c] += np.float32(weight) * corner[c]
    return logits
