"""The one pass over a stack's scores on the CPU: the prediction, and every sum that the features need.

Each thread walks its span of lines once. Components are not known yet, so it sums by piece: a run joins the piece
of a touching run above it. Boundaries need the lines ahead, so heatmaps wait in a ring until those are scored.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segtrust._kernels.arrays import Matrix, Vector, aligned_zeros
from segtrust._kernels.jit import filling_kernel, inner
from segtrust._kernels.simd import LANES
from segtrust._kernels.strided import Strided, read_line, read_uint8, strided
from segtrust._runtime.parallel import spans, together
from segtrust.data.stack import Stack
from segtrust.segments import grid, lines
from segtrust.segments.runs import Runs, find_stops, touching_runs
from segtrust.segments.sums import BUILT_IN_HEATMAPS, most_segments, refuse_fragmented, sum_count

_FIRST_TABLE, _LARGEST_TABLE = 2**17, 2**24  # values
_NO_BIAS, _NO_GRID = np.empty(0, np.float32), np.empty((0, 0, 0, 0, 0))
_NO_HEATMAPS = Strided(0, 4, 0, 1, 1, 0, 0, 0, 0, 4)


class _Job(NamedTuple):
    scores: Strided
    logits: bool
    bias: np.ndarray
    heatmaps: Strided
    valid: int
    """The mask's address, or 0."""
    cell: int
    depth: int
    """Of one frame."""
    lag: int
    """How many lines after a line its last neighbour comes."""


class _Buffers(NamedTuple):
    """One thread's lines. Those that wait for their neighbours lie in rings."""

    probabilities: np.ndarray
    heat: np.ndarray
    best: np.ndarray
    """Each pixel's class, one element in, and NaN outside the frame and the data."""
    low: np.ndarray
    high: np.ndarray
    """The lowest and the highest class among a pixel's neighbours."""
    stops: np.ndarray
    values: np.ndarray
    owners: np.ndarray
    """Where each run ends, its class, and its piece."""
    pairs: np.ndarray
    """For `touching_runs`."""
    halo: np.ndarray
    """The prediction of a line that another thread owns."""


def _buffers(job: _Job, lines: int) -> _Buffers:
    classes, heatmaps, width = job.scores.planes, BUILT_IN_HEATMAPS + job.heatmaps.planes, job.scores.width
    ring, pitch = min(job.lag + 1, lines), (-(-width // LANES) + 2) * LANES
    rows = aligned_zeros(2 + classes + ring * heatmaps, pitch)
    heat = rows[2 + classes :].reshape(ring, heatmaps, pitch)
    best = np.full((min(2 * job.lag + 1, lines), pitch), np.nan, np.float32)
    stops, values, owners = np.empty((3, ring, width), np.int32)
    pairs, halo = np.empty((2, 3 * width), np.int32), np.empty(width, np.int16)
    return _Buffers(rows[2 : 2 + classes], heat, best, rows[0], rows[1], stops, values, owners, pairs, halo)


class Pieces(NamedTuple):
    anchors: np.ndarray
    """The flat index of one pixel of each piece."""
    sums: np.ndarray


class Scan:
    """The passes over an array's pixels. `device.DeviceScan` is the same for a tensor.

    With a `cell` size it also fills the grid that `window_means` reads. `bias` is added to each class's logit.
    """

    def __init__(self, stack: Stack, cell: int = 0, bias: np.ndarray | None = None) -> None:
        frame = stack.joined
        self.predicted = np.empty(frame.shape, np.int16)
        width = frame.shape[-1]
        heatmaps = np.stack([np.asarray(heat) for heat in frame.heatmaps.values()]) if frame.heatmaps else None
        scores = strided(stack.slices(frame.scores))
        extra = _NO_HEATMAPS if heatmaps is None else strided(stack.slices(heatmaps))
        valid = 0 if frame.valid is None else frame.valid.ctypes.data
        rows, columns = self.predicted.reshape(-1, width), sum_count(frame.n_classes, len(frame.heatmaps))
        self._grid = grid.empty_grid(len(stack), stack.shape, frame.n_classes, cell) if cell else _NO_GRID
        lag = scores.height + 1 if stack.depth > 1 else 1
        job = _Job(
            scores, frame.kind == "logits", _NO_BIAS if bias is None else bias, extra, valid, cell, stack.depth, lag
        )

        def walk(span: tuple[int, int]) -> list[Pieces]:
            """Where a table fills up, the rest of the span is scanned into a larger one."""
            (line, end), found, room = span, [], min((span[1] - span[0]) * width, _FIRST_TABLE // columns + 2 * width)
            while line < end:
                anchors, sums = np.empty(room, np.int64), np.empty((room, columns))
                line, used = _scan(job, _buffers(job, len(rows)), rows, self._grid, line, end, anchors, sums)
                found.append(Pieces(anchors[:used], sums[:used]))
                # A segment has about two pieces, so this stops hopeless frames before they exhaust the memory.
                if sum(len(pieces.anchors) for pieces in found) > 2 * most_segments(frame.n_classes):
                    raise refuse_fragmented(frame)
                room = max(room, min(4 * room, _LARGEST_TABLE // columns))
            return found

        parts = together(walk, spans(len(rows), self.predicted.size * (frame.n_classes + 8)))
        self._pieces: Sequence[Pieces] = [pieces for part in parts for pieces in part]

    def sums(self, runs: Runs, segment_map: np.ndarray) -> np.ndarray:
        """A row for each segment, laid out as `sums.py` says."""
        sums = np.zeros((runs.count, self._pieces[0].sums.shape[1]))
        for pieces in self._pieces:
            _add_pieces(pieces.anchors, pieces.sums, segment_map.reshape(-1), sums)
        self._pieces = ()
        return sums

    def window_means(
        self, boxes: np.ndarray, slots: np.ndarray, frames: np.ndarray, slot_counts: np.ndarray
    ) -> np.ndarray:
        """(segments, windows, slots): some classes' mean probability in boxes of cells in `frames`. Call it once.

        Only each window's first `slot_counts` slots are sure to be filled.
        """
        return grid.window_means(self._grid, boxes, slots, frames, slot_counts)


@filling_kernel
def _add_pieces(
    anchors: Vector[np.int64], pieces: Matrix[np.float64], segment_map: Vector[np.int32], sums: Matrix[np.float64]
) -> None:
    for piece in range(len(anchors)):
        segment = segment_map[anchors[piece]]
        for column in range(sums.shape[1]):
            sums[segment, column] += pieces[piece, column]


@inner
def _publish(best: np.ndarray, valid: int, predicted: np.ndarray, stops: np.ndarray) -> None:
    """Write a line's prediction, and the stops of its runs. Pixels without data become -1 there and NaN in `best`."""
    width = len(predicted)
    for x in range(width):
        predicted[x] = np.int16(best[x])
    for x in range(width, min(width + LANES, len(best))):
        best[x] = np.nan
    if valid:
        for x in range(width):
            if not read_uint8(valid, x):
                predicted[x], best[x] = -1, np.nan
    find_stops(predicted, stops)


@filling_kernel
def _scan(
    job: _Job,
    buffers: _Buffers,
    predicted: np.ndarray,
    cells: np.ndarray,
    begin: int,
    end: int,
    anchors: np.ndarray,
    sums: np.ndarray,
) -> tuple[int, int]:
    """Scan from line `begin` up to `end`, or until `sums` is full. Returns the line reached and the pieces used."""
    # Constants are cast, because Numba compiles a callee once more for each literal that it is given.
    scores, logits, bias, extra, valid, cell, depth, lag = job
    classes, height, width = scores.planes, scores.height, scores.width
    probabilities, heat, best, low, high, stops, values, owners, pairs, halo = buffers
    count, ring, used = len(predicted), len(heat), 0
    for line in range(max(begin - lag, 0), end + lag):
        if line < end and used + width > len(anchors):
            end = line
        if line == end + lag:
            break
        slot = line % ring
        if line < count:
            winners = best[line % len(best), 1:]
            read_line(scores, line, probabilities, np.int64(0))
            if extra.planes:
                read_line(extra, line, heat[slot], np.int64(BUILT_IN_HEATMAPS))
            if len(bias):
                lines.to_biased_logits(probabilities, logits, bias)
            if logits or len(bias):
                lines.score_logits(scores, line, probabilities, winners, heat[slot])
            else:
                lines.score_probabilities(scores, line, probabilities, winners, heat[slot])
            if scores.itemsize == 8 and not len(bias):
                lines.keep_float64_winner(scores, line, winners)
            into = predicted[line] if begin <= line < end else halo
            _publish(winners, valid + line * width if valid else 0, into, stops[slot])

        if begin <= line < end:
            if cell:
                grid.add_line(cells, cell, line, depth, height, probabilities, best[line % len(best), 1:])
            own, above = owners[slot], (line - 1) % ring
            run = start = np.int64(0)
            while start < width:
                own[run], values[slot, run], start, run = -1, predicted[line, start], stops[slot, run], run + 1
            if line > begin and line % height > 0:
                for pair in range(touching_runs(stops[slot], np.int64(0), stops[above], np.int64(0), width, pairs)):
                    ours, theirs = pairs[0, pair], pairs[1, pair]
                    own[ours] = owners[above, theirs] if values[slot, ours] == values[above, theirs] else own[ours]
            run = start = np.int64(0)
            while start < width:
                if values[slot, run] >= 0:
                    if own[run] < 0:
                        own[run], anchors[used] = used, line * width + start
                        for column in range(sums.shape[1]):
                            sums[used, column] = 0
                        used += 1
                    lines.add_class_sums(probabilities, start, stops[slot, run], sums[own[run]])
                start, run = stops[slot, run], run + 1
        ready = line - lag
        if ready >= begin:
            z, y, slot = ready // height, ready % height, ready % ring
            lines.mark_boundary(best[ready % len(best)], width, np.bool_(True), low, high)
            front = z - z % depth
            for other_z in range(max(z - 1, front), min(z + 2, front + depth)):
                for other in range(other_z * height + max(y - 1, 0), other_z * height + min(y + 2, height)):
                    if other != ready:
                        lines.mark_boundary(best[other % len(best)], width, np.bool_(False), low, high)
            run = start = np.int64(0)
            while start < width:
                stop, piece = stops[slot, run], owners[slot, run]
                if piece >= 0:
                    lines.add_heat_sums(heat[slot], low, high, start, stop, sums[piece, classes:])
                run, start = run + 1, stop
    return end, used
