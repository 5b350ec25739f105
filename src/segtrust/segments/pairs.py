"""Kernels that count pixels by pair of segments: shared borders, and overlaps with the true segments."""

import numpy as np

from segtrust.jit import inner, kernel
from segtrust.segments.runs import Runs, earlier_line


@inner
def _note(table: np.ndarray, used: int, latest: np.ndarray, a: int, b: int, pixels: int) -> int:
    """Add a row (a, b, pixels), or add to b's latest row if that has the same a, as most do."""
    row = latest[b]
    if row < used and table[row, 0] == a and table[row, 1] == b:
        table[row, 2] += pixels
        return used
    table[used, 0], table[used, 1], table[used, 2], latest[b] = a, b, pixels, used
    return used + 1


@kernel
def _with_room(table: np.ndarray, used: int, more: int) -> np.ndarray:
    if used + more <= len(table):
        return table
    grown = np.empty((2 * (used + more), 3), np.int64)
    for row in range(used):
        grown[row, 0], grown[row, 1], grown[row, 2] = table[row, 0], table[row, 1], table[row, 2]
    return grown


@kernel
def _tally(table: np.ndarray, used: int, count: int) -> np.ndarray:
    """The rows sorted by pair, each pair once. Two counting sorts keep the time linear."""
    spare = np.empty((used, 3), np.int64)
    for column in (1, 0):
        place = np.zeros(count + 1, np.int64)
        for row in range(used):
            place[table[row, column] + 1] += 1
        for key in range(count):
            place[key + 1] += place[key]
        for row in range(used):
            to = place[table[row, column]]
            spare[to, 0], spare[to, 1], spare[to, 2] = table[row, 0], table[row, 1], table[row, 2]
            place[table[row, column]] = to + 1
        table, spare = spare, table
    kept, latest = 0, np.zeros(count, np.int64)
    for row in range(used):
        kept = _note(spare, kept, latest, table[row, 0], table[row, 1], table[row, 2])
    return spare[:kept]


@kernel
def borders(runs: Runs) -> np.ndarray:
    """Sorted rows (a, b, pixel pairs) for the segments a < b that touch."""
    first, start, stop, segment = runs.first, runs.start, runs.stop, runs.segment
    table, used, latest = np.empty((8 * runs.count, 3), np.int64), np.int64(0), np.zeros(runs.count, np.int64)
    for line in range(len(first) - 1):
        table = _with_room(table, used, 13 * runs.width)
        for run in range(first[line] + 1, first[line + 1]):
            a, b = min(segment[run - 1], segment[run]), max(segment[run - 1], segment[run])
            if a >= 0:
                used = _note(table, used, latest, np.int64(a), np.int64(b), np.int64(1))
        for which in range(4):
            other = earlier_line(line, which, runs.height)
            if other < 0:
                continue
            near, last = first[other], first[other + 1]
            for run in range(first[line], first[line + 1]):
                while stop[near] < start[run]:
                    near += 1
                touching = near
                while touching < last and start[touching] <= stop[run]:
                    a, b = min(segment[touching], segment[run]), max(segment[touching], segment[run])
                    if 0 <= a != b:
                        pixels = np.int64(0)
                        for step in (-1, 0, 1):
                            end = min(stop[run] + step, stop[touching])
                            pixels += max(end - max(start[run] + step, start[touching]), 0)
                        used = _note(table, used, latest, np.int64(a), np.int64(b), pixels)
                    touching += 1
    return _tally(table, used, runs.count)


@kernel
def overlaps(predicted: Runs, truth: Runs) -> np.ndarray:
    """Sorted rows (true segment, predicted segment, pixels) for the pairs that share pixels."""
    table, used = np.empty((4 * predicted.count, 3), np.int64), np.int64(0)
    latest = np.zeros(predicted.count, np.int64)
    for line in range(len(predicted.first) - 1):
        table = _with_room(table, used, predicted.width)
        ours, theirs, x = predicted.first[line], truth.first[line], 0
        while x < predicted.width:
            end = min(predicted.stop[ours], truth.stop[theirs])
            a, b = np.int64(truth.segment[theirs]), np.int64(predicted.segment[ours])
            if a >= 0 and b >= 0:
                used = _note(table, used, latest, a, b, end - x)
            ours, theirs, x = ours + (predicted.stop[ours] == end), theirs + (truth.stop[theirs] == end), end
    return _tally(table, used, max(predicted.count, truth.count))
