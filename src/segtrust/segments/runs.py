"""Kernels on runs, the stretches of one class along a line: components, their map and their shapes.

A map is (lines, width) int16, where line = slice * height + y. It holds one frame, or a stack of frames that
are `depth` slices each. Negative values join no component.
"""

from typing import Any, NamedTuple

import numpy as np

from segtrust._kernels.arrays import Array3, Matrix, ReadOnly, Vector
from segtrust._kernels.jit import filling_kernel, inner, read_only
from segtrust._kernels.strided import read_uint64


class Runs(NamedTuple):
    first: Vector[np.int64]
    """(lines + 1,): the first run of each line."""
    start: Vector[np.int32]
    stop: Vector[np.int32]
    value: Vector[np.int16]
    segment: Vector[np.int32]
    """Each run's component, numbered in raster order of first pixels, or -1."""
    count: int  # type: ignore[assignment]  # It hides the tuple's method, which nothing needs.
    height: int
    width: int
    depth: int


def find_components(classes: np.ndarray, frame_shape: tuple[int, ...] | None = None) -> Runs:
    """The runs of a 2D or 3D map, joined under full connectivity. The map may be a stack of frames of this shape."""
    depth, height, width = (1, *(frame_shape or classes.shape))[-3:]
    lines = read_only(classes.reshape(-1, width))
    first = np.zeros(len(lines) + 1, np.int64)
    _count_runs(lines, first)
    start, stop, segment = np.empty((3, first[-1]), np.int32)
    runs = Runs(first, start, stop, np.empty(len(start), np.int16), segment, 0, height, width, depth)
    return runs._replace(count=_join_runs(lines, runs, np.empty((2, 3 * width), np.int32)))


def frame_starts(runs: Runs) -> np.ndarray:
    """(frames + 1,): each frame's first segment, and then the number of all."""
    first_runs = runs.first[: -1 : runs.depth * runs.height]
    if len(first_runs) == 1:
        return np.array([0, runs.count])
    return np.append(0, np.maximum.accumulate(np.maximum.reduceat(runs.segment, first_runs)) + 1)


@inner
def find_stops(line: np.ndarray, stops: np.ndarray) -> None:
    """Write where each run of an int16 line ends."""
    width, found, address = len(line), np.uint64(0), np.int64(line.ctypes.data)
    for block in range(0, width - 1, 8):
        if block + 8 < width:  # Most blocks equal themselves moved by one pixel, which two words show.
            here, moved = address + 2 * block, address + 2 * block + 2
            if read_uint64(here, 0) == read_uint64(moved, 0) and read_uint64(here, 1) == read_uint64(moved, 1):
                continue
        for x in range(np.uint64(block), np.uint64(min(block + 8, width - 1))):
            stops[found] = x + np.uint64(1)
            found += np.uint64(line[x] != line[x + np.uint64(1)])
    stops[found] = width


@inner
def earlier_line(line: int, which: int, height: int, depth: int) -> int:
    """One of the four earlier lines that touch a line: the one above, then three in the slice before. Or -1."""
    y = line % height
    if which == 0:
        return line - 1 if y > 0 else -1
    has_slice_before = depth > 1 and line // height % depth > 0
    return line - height + which - 2 if has_slice_before and 0 <= y + which - 2 < height else -1


@inner
def touching_runs(
    stops: np.ndarray, run: int, other_stops: np.ndarray, other: int, width: int, pairs: np.ndarray
) -> Any:
    """Write the pairs of runs that touch in two lines, corners included, and count them.

    `run` and `other` are each line's first. `pairs` is (2, 3 × width). Branches would mostly be mispredicted here.
    """
    # Unsigned indices spare the test for negative ones.
    ours, theirs, count, one = np.uint64(run), np.uint64(other), np.uint64(0), np.uint64(1)
    while True:
        our_stop, their_stop = stops[ours], other_stops[theirs]
        pairs[0, count], pairs[1, count], count = ours, theirs, count + one
        if our_stop == width and their_stop == width:
            return np.int64(count)
        # Where both end at once, each also touches the other's successor.
        pairs[0, count], pairs[1, count] = ours + one, theirs
        pairs[0, count + one], pairs[1, count + one] = ours, theirs + one
        count += np.uint64(2 * (our_stop == their_stop))
        ours, theirs = ours + np.uint64(our_stop <= their_stop), theirs + np.uint64(their_stop <= our_stop)


@inner
def root(parent: np.ndarray, run: int) -> int:
    while parent[run] != run:
        parent[run] = parent[parent[run]]
        run = parent[run]
    return run


@filling_kernel
def _count_runs(lines: ReadOnly[Matrix[np.int16]], first: Vector[np.int64]) -> None:
    for line in range(len(lines)):
        left, right, changes = lines[line], lines[line, 1:], np.int32(0)
        for x in range(len(right)):
            changes = np.int32(changes + (left[x] != right[x]))
        first[line + 1] = first[line] + changes + 1


@filling_kernel
def _join_runs(lines: ReadOnly[Matrix[np.int16]], runs: Runs, pairs: Matrix[np.int32]) -> int:
    """Fill in the runs, join those that touch by union-find, and count the components."""
    first, start, stop, value, parent, _, height, width, depth = runs
    for line in range(len(lines)):
        find_stops(lines[line], stop[first[line] :])
        begin = 0
        for run in range(first[line], first[line + 1]):
            start[run], value[run], parent[run], begin = begin, lines[line, begin], run, stop[run]
        for which in range(4 if depth > 1 else 1):
            other = earlier_line(line, which, height, depth)
            if other < 0:
                continue
            alike = np.uint64(0)  # The pairs of one class move to the front, again without a branch.
            for pair in range(touching_runs(stop, first[line], stop, first[other], width, pairs)):
                ours, theirs = np.uint32(pairs[0, pair]), np.uint32(pairs[1, pair])
                pairs[0, alike], pairs[1, alike] = ours, theirs
                alike += np.uint64(value[ours] == value[theirs])
            for pair in range(np.int64(alike)):
                a, b = root(parent, pairs[0, pair]), root(parent, pairs[1, pair])
                parent[max(a, b)] = min(a, b)
    segments = 0
    for run in range(len(parent)):  # A parent is an earlier run, so it has its number by now.
        if value[run] < 0:
            parent[run] = -1
        elif parent[run] == run:
            parent[run], segments = segments, segments + 1
        else:
            parent[run] = parent[parent[run]]
    return segments


def shapes(runs: Runs) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Per segment: class, size, box (z, y, x, then their exclusive ends), and the means of z, y, x, z², y², x², xy."""
    classes, sizes = np.zeros((2, runs.count), np.int64)
    boxes, moments = np.zeros((runs.count, 6), np.int64), np.zeros((runs.count, 7))
    _add_runs(runs, classes, sizes, boxes, moments)
    moments /= sizes[:, None]
    return classes, sizes, boxes, moments


@filling_kernel
def _add_runs(
    runs: Runs, classes: Vector[np.int64], sizes: Vector[np.int64], boxes: Matrix[np.int64], moments: Matrix[np.float64]
) -> None:
    for line in range(len(runs.first) - 1):
        z, y = line // runs.height % runs.depth, line % runs.height
        for run in range(runs.first[line], runs.first[line + 1]):
            segment, start, stop = runs.segment[run], np.int64(runs.start[run]), np.int64(runs.stop[run])
            if segment < 0:
                continue
            box, sums, size, x = boxes[segment], moments[segment], stop - start, (start + stop - 1) / 2
            if sizes[segment] == 0:
                classes[segment], box[0], box[1], box[2] = runs.value[run], z, y, start
            sizes[segment] += size
            box[1], box[2] = min(box[1], y), min(box[2], start)
            box[3], box[4], box[5] = z + 1, max(box[4], y + 1), max(box[5], stop)
            terms = (float(z), float(y), x, float(z * z), float(y * y), x * x + (size * size - 1) / 12, x * y)
            for i in range(7):
                sums[i] += size * terms[i]


@filling_kernel
def paint(runs: Runs, into: Matrix[np.int32]) -> None:
    """Write each pixel's segment, numbered through all frames."""
    for line in range(len(into)):
        for run in range(runs.first[line], runs.first[line + 1]):
            stretch, segment = into[line, runs.start[run] : runs.stop[run]], runs.segment[run]
            for x in range(len(stretch)):
                stretch[x] = segment


def spread_pixels(runs: Runs, sizes: np.ndarray, count: int) -> np.ndarray:
    """(segments, count, 3): the slice, y and x of pixels, evenly spaced through each segment in raster order."""
    pixels = np.empty((runs.count, count, 3), np.int64)
    _spread(runs, sizes, *np.zeros((2, runs.count), np.int64), pixels)
    return pixels


@filling_kernel
def _spread(
    runs: Runs, sizes: Vector[np.int64], passed: Vector[np.int64], found: Vector[np.int64], pixels: Array3[np.int64]
) -> None:
    """`passed` counts each segment's pixels so far, and `found` those of them that are chosen."""
    count = pixels.shape[1]
    for line in range(len(runs.first) - 1):
        for run in range(runs.first[line], runs.first[line + 1]):
            segment = runs.segment[run]
            if segment < 0:
                continue
            passed[segment] += runs.stop[run] - runs.start[run]
            while found[segment] < count and (2 * found[segment] + 1) * sizes[segment] < 2 * count * passed[segment]:
                rank, pixel = (2 * found[segment] + 1) * sizes[segment] // (2 * count), pixels[segment, found[segment]]
                pixel[0], pixel[1] = line // runs.height, line % runs.height
                pixel[2] = runs.stop[run] - passed[segment] + rank
                found[segment] += 1
