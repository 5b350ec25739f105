"""Kernels that count pixels by pair of segments: shared borders, and overlaps with the true segments.

Both note the pixels of a pair (a, b) in a table as they sweep the runs. The rows of one `a` form a chain.
"""

from typing import Any

import numpy as np

from segtrust._kernels.jit import allocating, inner, kernel
from segtrust.segments.runs import Runs, earlier_line, touching_runs

_B, _PIXELS, _EARLIER = 0, 1, 2
_ROW_IS_FULL = 2**30


@inner
def _note(table: np.ndarray, used: int, latest: np.ndarray, a: int, b: int, pixels: int) -> int:
    """Add the pixels to one of a's latest rows if it has the same b, as most do, or else to a new row."""
    row = latest[a]
    for _ in range(3):
        if row < 0:
            break
        if table[row, _B] == b and table[row, _PIXELS] < _ROW_IS_FULL:
            table[row, _PIXELS] += pixels
            return used
        row = table[row, _EARLIER]
    table[used, _B], table[used, _PIXELS], table[used, _EARLIER], latest[a] = b, pixels, latest[a], used
    return used + 1


@inner
def _shared(start: int, stop: int, other_start: int, other_stop: int) -> Any:
    """The pixels that two stretches of a line share."""
    return max(min(np.int64(stop), np.int64(other_stop)) - max(np.int64(start), np.int64(other_start)), 0)


@allocating
def _none(count: int) -> np.ndarray:
    """`np.full` with -1, which would be compiled for each caller."""
    rows = np.empty(count, np.int32)
    for i in range(count):
        rows[i] = -1
    return rows


@allocating
def _with_room(table: np.ndarray, used: int, more: int) -> np.ndarray:
    if used + more <= len(table):
        return table
    grown = np.empty((2 * (used + more), 3), np.int32)
    for row in range(used):
        grown[row, 0], grown[row, 1], grown[row, 2] = table[row, 0], table[row, 1], table[row, 2]
    return grown


@allocating
def _tally(table: np.ndarray, latest: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pair (b, a) once and in order, and its pixels. The chains come by rising a, so a counting sort by b does."""
    place, seen = np.zeros(count + 1, np.int64), _none(count)
    for a in range(len(latest)):
        row = latest[a]
        while row >= 0:
            b = table[row, _B]
            place[b + 1] += seen[b] != a
            seen[b], row = a, table[row, _EARLIER]
    for b in range(count):
        place[b + 1] += place[b]
        seen[b] = -1
    pairs, pixels = np.empty((place[count], 2), np.int64), np.zeros(place[count], np.int64)
    for a in range(len(latest)):
        row = latest[a]
        while row >= 0:
            b = table[row, _B]
            place[b] += seen[b] != a
            to = place[b] - 1
            pairs[to, 0], pairs[to, 1], pixels[to] = b, a, pixels[to] + table[row, _PIXELS]
            seen[b], row = a, table[row, _EARLIER]
    return pairs, pixels


@kernel
def borders(runs: Runs) -> tuple[np.ndarray, np.ndarray]:
    """The sorted pairs of segments that touch, the smaller first, and by how many pairs of pixels they do."""
    first, start, stop, segment = runs.first, runs.start, runs.stop, runs.segment
    table, used, latest = np.empty((5 * runs.count, 3), np.int32), np.int64(0), _none(runs.count)
    pairs = np.empty((2, 3 * runs.width), np.int32)
    for line in range(len(first) - 1):
        table = _with_room(table, used, 13 * runs.width)
        for run in range(first[line] + 1, first[line + 1]):
            low, high = min(segment[run - 1], segment[run]), max(segment[run - 1], segment[run])
            if low >= 0:
                used = _note(table, used, latest, high, low, np.int64(1))
        for which in range(4 if runs.depth > 1 else 1):
            other = earlier_line(line, which, runs.height, runs.depth)
            if other < 0:
                continue
            for pair in range(touching_runs(stop, first[line], stop, first[other], runs.width, pairs)):
                ours, theirs = pairs[0, pair], pairs[1, pair]
                low, high = min(segment[ours], segment[theirs]), max(segment[ours], segment[theirs])
                if 0 <= low != high:
                    pixels = np.int64(0)
                    for step in range(-1, 2):
                        pixels += _shared(start[ours] + step, stop[ours] + step, start[theirs], stop[theirs])
                    used = _note(table, used, latest, high, low, pixels)
    return _tally(table, latest, runs.count)


@kernel
def overlaps(predicted: Runs, truth: Runs) -> tuple[np.ndarray, np.ndarray]:
    """The sorted pairs (true segment, predicted segment) that share pixels, and how many they share."""
    table, used = np.empty((2 * predicted.count, 3), np.int32), np.int64(0)
    latest, width = _none(predicted.count), predicted.width
    pairs = np.empty((2, 3 * width), np.int32)
    for line in range(len(predicted.first) - 1):
        table = _with_room(table, used, width)
        count = touching_runs(predicted.stop, predicted.first[line], truth.stop, truth.first[line], width, pairs)
        for pair in range(count):
            ours, theirs = pairs[0, pair], pairs[1, pair]
            pixels = _shared(predicted.start[ours], predicted.stop[ours], truth.start[theirs], truth.stop[theirs])
            if pixels and predicted.segment[ours] >= 0 and truth.segment[theirs] >= 0:
                used = _note(table, used, latest, predicted.segment[ours], truth.segment[theirs], pixels)
    return _tally(table, latest, truth.count)
