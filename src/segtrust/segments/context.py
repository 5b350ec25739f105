"""The default estimator's features: the paper's, and each segment's shape, surroundings and appearance.

Nothing here passes over the scores: windows come from the scan's grid, and the image is read at a few pixels.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from segtrust._kernels.arrays import Array3, Matrix, Vector
from segtrust._kernels.jit import filling_kernel
from segtrust.segments.appearance import Appearance
from segtrust.segments.features import STATISTICS
from segtrust.segments.graph import SegmentGraph, side_by_side
from segtrust.segments.grid import cell_counts
from segtrust.segments.runs import spread_pixels
from segtrust.segments.sums import BUILT_IN_HEATMAPS

MOST_CLASS_COLUMNS = 32
"""With more classes, only a segment's or a pixel's likeliest are described."""
_RIVALS = 5
_RADII, _DEPTHS = (0, 1, 3, 8, 24), (2, 6, 20)
"""In cells: of square windows round a segment's middle pixel, and of slabs against each face of its box."""
_AROUND = slice(1, 4, 2)
"""The squares in which every class is described."""
_FAINT = np.float32(0.002)
"""Probabilities count only above the step of uint8, so that the way they were stored hardly matters."""
_PIXELS = 7
"""A segment's appearance is read at so many. The number is odd, so that one is its middle."""


class Block(NamedTuple):
    """Some columns of features."""

    group: str
    meaning: str
    """What they tell, in words for the review page."""
    values: np.ndarray
    """(segments, ...)."""

    @property
    def width(self) -> int:
        return math.prod(self.values.shape[1:])


def class_slots(graph: SegmentGraph) -> np.ndarray:
    """The classes that get columns, for each segment: its own, then every class or, of many, its likeliest rivals."""
    probabilities = graph.probabilities
    count, classes = probabilities.shape
    if classes <= MOST_CLASS_COLUMNS:
        return np.column_stack([graph.classes, np.tile(np.arange(classes), (count, 1))])
    doubts, rows, slots = probabilities.copy(), np.arange(count), [graph.classes]
    for _ in range(_RIVALS):
        doubts[rows, slots[-1]] = -1
        slots.append(doubts.argmax(1))
    return np.column_stack(slots)


def slot_count(n_classes: int) -> int:
    return 1 + (n_classes if n_classes <= MOST_CLASS_COLUMNS else _RIVALS)


def context_blocks(
    graph: SegmentGraph, scan: Any, cell: int, slots: np.ndarray, appearance: Appearance | None
) -> Iterator[Block]:
    heat = graph.columns.index("E")
    added_heat = heat + BUILT_IN_HEATMAPS * len(STATISTICS)
    yield Block("paper", "its size", graph.matrix[:, :5])
    yield Block("paper", "its place in the frame", graph.centres / graph.shape)
    yield Block("paper", "the network's doubt inside it", graph.matrix[:, heat:added_heat])
    if len(graph.columns) > added_heat:
        yield Block("paper", "its values in the added heatmaps", graph.matrix[:, added_heat:])
    yield Block(
        "paper",
        "the other classes that the network sees in it",
        np.take_along_axis(graph.probabilities, slots, 1).clip(_FAINT),
    )
    pixels = spread_pixels(graph.runs, graph.sizes, _PIXELS)
    window_blocks, (of_image, shape, border) = side_by_side(
        graph.predicted.size,
        lambda: list(_window_blocks(graph, scan, cell, slots, pixels)),
        lambda: (appearance and appearance.describe(pixels), _shape(graph), _border_shares(graph, slots)),
    )
    yield Block("shape", "its shape", shape)
    yield Block("border", "the classes that it touches", border)
    yield from window_blocks
    if appearance is not None:
        yield Block("image", "how the image looks there", of_image)


def _window_blocks(graph: SegmentGraph, scan: Any, cell: int, slots: np.ndarray, pixels: np.ndarray) -> Iterator[Block]:
    dimensions = len(graph.shape)
    table, first_face = _window_table(dimensions), len(_RADII) + 2 * dimensions
    windows = np.empty((len(graph), len(table), 6), np.int32)
    _fill_windows(pixels, graph.boxes, table, cell, cell_counts(graph.shape, cell), graph.runs.depth, windows)
    # Every window tells of the segment's own class. Two squares, and the slabs of middle depth, tell of all.
    faces, slot_counts = slice(first_face, first_face + 2 * dimensions), np.ones(len(table), np.int64)
    slot_counts[_AROUND] = slot_counts[faces] = slots.shape[1]
    means = scan.window_means(windows, slots, graph.frames, slot_counts)
    yield Block("windows", "little support for its class nearby", np.maximum(means[:, :, 0], _FAINT))
    yield Block("windows", "the classes around it", np.maximum(means[:, _AROUND, 1:], _FAINT))
    yield Block("sides", "the classes on each side of it", np.maximum(means[:, faces, 1:], _FAINT))


def _shape(graph: SegmentGraph) -> np.ndarray:
    shape, dimensions = graph.shape, len(graph.shape)
    low, high = graph.boxes[:, :dimensions], graph.boxes[:, dimensions:]
    extent = high - low
    variance = (graph.moments[:, 6 - dimensions : 6] - graph.centres**2).clip(0) + 1 / 12
    tilt = (graph.moments[:, 6] - graph.moments[:, 1] * graph.moments[:, 2]) / np.sqrt(variance[:, -2:].prod(1))
    fill, to_edge = graph.sizes / extent.prod(1), np.minimum(low, shape - high)
    class_in_frame = graph.frames * graph.n_classes + graph.classes
    class_area = np.bincount(class_in_frame, graph.sizes)[class_in_frame]
    return np.column_stack(
        [
            low / shape,
            high / shape,
            extent,
            variance,
            variance[:, -2] / variance[:, -1],
            tilt,
            fill,
            to_edge,
            graph.sizes / class_area,
        ]
    )


def _border_shares(graph: SegmentGraph, slots: np.ndarray) -> np.ndarray:
    """The share of each segment's border that touches each slot's class. In place of its own: its neighbour count."""
    shares, lengths = np.zeros(slots.shape, np.float32), np.zeros(len(slots))
    _add_borders(graph.edges, graph.border, graph.classes, slots, shares, lengths)
    shares[:, 1:] /= np.maximum(lengths, 1)[:, None]
    return shares


@filling_kernel
def _add_borders(
    edges: Matrix[np.int64],
    border: Vector[np.int64],
    classes: Vector[np.int64],
    slots: Matrix[np.int64],
    shares: Matrix[np.float32],
    lengths: Vector[np.float64],
) -> None:
    for edge in range(len(edges)):
        for end in range(2):
            segment, other = edges[edge, end], classes[edges[edge, 1 - end]]
            lengths[segment] += border[edge]
            shares[segment, 0] += 1
            for slot in range(1, slots.shape[1]):
                shares[segment, slot] += border[edge] * (slots[segment, slot] == other)


@cache
def _window_table(dimensions: int) -> np.ndarray:
    """(windows, 6, 2): each corner coordinate as a base and an offset.

    The bases are 0 for the middle pixel's cell, 1 for the box's first cell, and 2 for the one past its last.
    """
    table = [[(0, -radius)] * 3 + [(0, radius + 1)] * 3 for radius in _RADII]
    for depth, axis, before in product(_DEPTHS, range(3 - dimensions, 3), (True, False)):
        window = [(1, 0)] * 3 + [(2, 0)] * 3
        window[axis], window[3 + axis] = ((1, -depth), (1, 0)) if before else ((2, 0), (2, depth))
        table.append(window)
    return np.array(table)


@filling_kernel
def _fill_windows(
    pixels: Array3[np.int64],
    boxes: Matrix[np.int64],
    table: Array3[np.int64],
    cell: int,
    grid: tuple[int, int, int],
    depth: int,
    windows: Array3[np.int32],
) -> None:
    """Each window's corners, moved into the grid and at least one cell apart."""
    axes = boxes.shape[1] // 2
    for segment in range(len(boxes)):
        for axis in range(3):
            place = pixels[segment, _PIXELS // 2, axis]
            middle, cells = (place if axis else place % depth) // cell, grid[axis]
            own = axis - 3 + axes  # A 2D box has no z.
            start, stop = (boxes[segment, own], boxes[segment, axes + own]) if own >= 0 else (0, 1)
            bases = (middle, start // cell, (stop + cell - 1) // cell)
            for window in range(len(table)):
                low = min(max(bases[table[window, axis, 0]] + table[window, axis, 1], 0), cells - 1)
                high = bases[table[window, 3 + axis, 0]] + table[window, 3 + axis, 1]
                windows[segment, window, axis], windows[segment, window, 3 + axis] = low, max(min(high, cells), low + 1)
