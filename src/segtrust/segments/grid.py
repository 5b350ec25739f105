"""Class probabilities on a coarse grid, and their means in boxes of any size at a fixed cost.

A cell takes the one line through its middle, which rates segments as well as all of its lines do. The grid is
(frames, z, y, x, classes + 1) with a leading zero along y and x; its last channel counts the pixels with data.
"""

import math

import numpy as np

from segtrust._kernels.arrays import Array3, Array4, Array5, Matrix, Vector
from segtrust._kernels.jit import inner, kernel
from segtrust._runtime.parallel import spans, together


def cell_size(shape: tuple[int, ...]) -> int:
    """2, 4 or 8 pixels: about 128 cells along a frame's side, or 32 along a volume's."""
    side = math.prod(shape) ** (1 / len(shape))
    return 2 ** min(max(round(math.log2(side / (128 if len(shape) == 2 else 32))), 1), 3)


def cell_counts(shape: tuple[int, ...], cell: int) -> tuple[int, ...]:
    """Along z, y and x."""
    return tuple(-(-length // cell) for length in (1, *shape)[-3:])


def empty_grid(frames: int, shape: tuple[int, ...], n_classes: int, cell: int) -> np.ndarray:
    depth, height, width = cell_counts(shape, cell)
    return np.zeros((frames, depth, height + 1, width + 1, n_classes + 1))


@inner
def add_line(
    grid: np.ndarray, cell: int, line: int, depth: int, height: int, probabilities: np.ndarray, predicted: np.ndarray
) -> None:
    """If the line runs through the middle of a row of cells, store its running sums there."""
    z, y, classes = line // height % depth, line % height, len(probabilities)
    if z != min(z // cell * cell + cell // 2, depth - 1) or y != min(y // cell * cell + cell // 2, height - 1):
        return
    row = grid[line // (depth * height), z // cell, y // cell + 1]
    for column in range(1, len(row)):
        sums, before = row[column], row[column - 1]
        for c in range(classes + 1):
            sums[c] = before[c]
        for x in range((column - 1) * cell, min(column * cell, len(predicted))):
            if predicted[x] >= 0:
                pixel = probabilities[:, x]
                sums[classes] += 1
                for c in range(classes):
                    sums[c] += pixel[c]


def window_means(grid: np.ndarray, boxes: np.ndarray, slots: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """`boxes` are (segments, windows, 6) corners in the grid. The grid is used up. A box without data gives 0."""
    _accumulate(grid.reshape(*grid.shape[:3], -1))
    means = np.empty((*boxes.shape[:2], slots.shape[1]), np.float32)

    def fill(span: tuple[int, int]) -> None:
        part = slice(*span)
        _means(grid, frames[part], boxes[part], slots[part], np.empty(grid.shape[-1]), means[part])

    together(fill, spans(len(means), 4 * means.size))
    return means


@kernel
def _accumulate(grid: Array4[np.float64]) -> None:
    frames, depth, height, _ = grid.shape
    for frame in range(frames):
        for z in range(depth):
            for y in range(2, height):
                _add(grid[frame, z, y], grid[frame, z, y - 1])
            for y in range(1, height if z else 0):
                _add(grid[frame, z, y], grid[frame, z - 1, y])


@inner
def _add(row: np.ndarray, other: np.ndarray) -> None:
    for i in range(len(row)):
        row[i] += other[i]


@kernel
def _means(
    grid: Array5[np.float64],
    frames: Vector[np.int64],
    boxes: Array3[np.int32],
    slots: Matrix[np.int64],
    sums: Vector[np.float64],
    means: Array3[np.float32],
) -> None:
    for segment in range(len(boxes)):
        for window in range(boxes.shape[1]):
            _box_sums(grid[frames[segment]], boxes[segment, window], sums)
            share = 1 / max(sums[-1], 1)
            for slot in range(slots.shape[1]):
                means[segment, window, slot] = max(sums[slots[segment, slot]] * share, 0)


@inner
def _box_sums(grid: np.ndarray, box: np.ndarray, sums: np.ndarray) -> None:
    for c in range(len(sums)):
        sums[c] = 0
    for z, sign in ((box[3] - 1, 1), (box[0] - 1, -1)):
        if z >= 0:
            a, b, near, far = (
                grid[z, box[4], box[5]],
                grid[z, box[4], box[2]],
                grid[z, box[1], box[5]],
                grid[z, box[1], box[2]],
            )
            for c in range(len(sums)):
                sums[c] += sign * (a[c] - b[c] - near[c] + far[c])
