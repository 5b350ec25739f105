"""Class probabilities on a coarse grid, and their means in boxes of any size at a fixed cost.

A cell takes the one line through its middle, which rates segments as well as all of its lines do. The grid is
(frames, z, y, x, classes + 1) with a leading zero along y and x; its last channel counts the pixels with data.
"""

import math

import numpy as np

from segtrust._kernels.arrays import Array3, Array4, Array5, Matrix, Vector
from segtrust._kernels.jit import filling_kernel, inner
from segtrust._kernels.simd import lane_numbers, load, total, where_greater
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
    grid: np.ndarray,
    cell: int,
    line: int,
    depth: int,
    height: int,
    probabilities: np.ndarray,
    predicted: np.ndarray,
) -> None:
    """If the line runs through the middle of a row of cells, store its running sums there.

    The rows are padded, and `predicted` is NaN where there is no data. A cell is at most one vector wide.
    """
    z, y, (classes, pitch) = line // height % depth, line % height, probabilities.shape
    if z != min(z // cell * cell + cell // 2, depth - 1) or y != min(y // cell * cell + cell // 2, height - 1):
        return
    row = grid[line // (depth * height), z // cell, y // cell + 1]
    for column in range(len(row) - 1):
        x, before, sums = column * cell, row[column], row[column + 1]
        counted = where_greater(cell, lane_numbers(), where_greater(load(predicted, x), -1, 1, 0), 0)
        sums[classes] = before[classes] + total(counted)
        for c in range(classes):
            sums[c] = before[c] + total(where_greater(counted, 0, load(probabilities, c * pitch + x), 0))


def window_means(
    grid: np.ndarray, boxes: np.ndarray, slots: np.ndarray, frames: np.ndarray, slot_counts: np.ndarray
) -> np.ndarray:
    """`boxes` are (segments, windows, 6) corners in the grid. The grid is used up. A box without data gives 0."""
    _accumulate(grid.reshape(*grid.shape[:3], -1))
    means = np.empty((*boxes.shape[:2], slots.shape[1]), np.float32)

    def fill(span: tuple[int, int]) -> None:
        part = slice(*span)
        _means(grid, frames[part], boxes[part], slots[part], slot_counts, means[part])

    together(fill, spans(len(means), len(means) * int(slot_counts.sum())))
    return means


@filling_kernel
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


@filling_kernel
def _means(
    grid: Array5[np.float64],
    frames: Vector[np.int64],
    boxes: Array3[np.int32],
    slots: Matrix[np.int64],
    slot_counts: Vector[np.int64],
    means: Array3[np.float32],
) -> None:
    for segment in range(len(boxes)):
        own = grid[frames[segment]]
        for window in range(boxes.shape[1]):
            box = boxes[segment, window]
            share = 1 / max(_box_sum(own, box, own.shape[3] - 1), 1.0)
            for slot in range(slot_counts[window]):
                means[segment, window, slot] = max(_box_sum(own, box, slots[segment, slot]) * share, 0.0)


@inner
def _box_sum(grid: np.ndarray, box: np.ndarray, channel: int) -> float:
    # Unsigned indices spare the test for negative ones.
    top, left, bottom, right = np.uint64(box[1]), np.uint64(box[2]), np.uint64(box[4]), np.uint64(box[5])
    c, inside = np.uint64(channel), 0.0
    for end in range(2 if box[0] else 1):
        plane = grid[np.uint64(box[3 - 3 * end] - 1)]
        corners = plane[bottom, right, c] - plane[bottom, left, c] - plane[top, right, c] + plane[top, left, c]
        inside += -corners if end else corners
    return inside
