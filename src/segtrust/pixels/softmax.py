"""What the softmax says at each pixel. Results lie where the frame's scores lie."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from segtrust._kernels.jit import inner, kernel
from segtrust._kernels.simd import LANES, load, maximum, padded, splat, store, where_greater
from segtrust._kernels.strided import Strided, line_address, read_line, read_uint8, read_value, strided
from segtrust._runtime.arrays import beside
from segtrust._runtime.parallel import spans, together
from segtrust._runtime.tensors import library
from segtrust.data.frame import Frame
from segtrust.pixels.maps import CELL, FAINTEST, SoftmaxMaps
from segtrust.segments import lines

LARGEST_LOGIT = 1e4
"""Some networks rule a class out with a huge negative logit, whose square would overflow."""
_HOST_VALUES, _DEVICE_VALUES = 2**17, 2**26  # At a time: what the second cache holds, and what a GPU can spare.
_OVERHEAD = 8  # What a pixel costs besides its scores, counted in classes.


def softmax_maps(frame: Frame) -> SoftmaxMaps:
    """One pass over the scores, which also refuses those that are not finite."""
    if frame.on_device:
        from segtrust.pixels import device

        maps = device.softmax_maps(frame)
    else:
        maps = _on_host(frame)
    if not library(maps.cells).isfinite(maps.cells[..., -1]).all():
        raise frame.bad_scores()
    return maps


def logits_at(frame: Frame, pixels: Any) -> Any:
    """(pixels, classes) float32 at flat indices. The logits of probabilities are their logarithms."""
    if frame.on_device:
        values = frame.scores.flatten(1)[:, pixels].T.float()
    else:
        values = np.empty((len(pixels), frame.n_classes), np.float32)
        _gather(strided(frame.scores), pixels, values)
    return _as_logits(values, frame)


def map_logits(frame: Frame, work: Callable[[Any, slice], None]) -> None:
    """Call `work(logits, pixels)` on every stretch of the flattened frame, with logits as (classes, pixels) float32.

    Stretches are small enough for the cache, and run on several threads. Where there is no data the logits are 0.
    """
    width, n_lines = frame.shape[-1], math.prod(frame.shape[:-1])
    step = max((_DEVICE_VALUES if frame.on_device else _HOST_VALUES) // (width * (frame.n_classes + _OVERHEAD)), 1)
    tensor = frame.scores.flatten(1) if frame.on_device else None

    def run(span: tuple[int, int]) -> None:
        for first in range(*span, step):
            last = min(first + step, span[1])
            pixels = slice(first * width, last * width)
            values = _read_lines(strided(frame.scores), first, last) if tensor is None else tensor[:, pixels].float()
            if frame.valid is not None:
                values = library(values).where(beside(frame.valid.reshape(-1)[pixels], values), values, 0)
            work(_as_logits(values, frame), pixels)

    cost = 0 if frame.on_device else 4 * n_lines * width * frame.n_classes  # Any `work` makes a few passes.
    together(run, spans(n_lines, cost))


def _as_logits(values: Any, frame: Frame) -> Any:
    if frame.kind == "logits":
        return values.clip(-LARGEST_LOGIT, LARGEST_LOGIT)
    return library(values).log(values.clip(min=FAINTEST))


def _on_host(frame: Frame) -> SoftmaxMaps:
    cells = np.zeros((*(-(-length // CELL) for length in frame.shape), frame.n_classes + 1), np.float32)
    classes, values = np.empty((2, *frame.shape), np.int16), np.empty((3, *frame.shape), np.float32)
    valid, width = 0 if frame.valid is None else frame.valid.ctypes.data, frame.shape[-1]
    bands = cells.reshape(-1, *cells.shape[-2:])
    into = classes.reshape(2, -1, width), values.reshape(3, -1, width), bands
    together(
        lambda span: _score_bands(strided(frame.scores), frame.kind == "logits", valid, *span, *into),
        spans(len(bands), math.prod(frame.shape) * (frame.n_classes + _OVERHEAD)),
    )
    (predicted, runner_up), (entropy, doubt, second) = classes, values
    return SoftmaxMaps(predicted, runner_up, doubt, second, entropy, cells)


@kernel
def _score_bands(
    scores: Strided,
    are_logits: bool,
    valid: int,
    begin: int,
    end: int,
    classes: np.ndarray,
    values: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Fill the maps for some bands. A band is the lines that cross one row of cells. `valid` is an address, or 0."""
    n_classes, width, pitch = scores.planes, scores.width, padded(scores.width)
    probabilities, heat = np.zeros((n_classes, pitch), np.float32), np.zeros((3, pitch), np.float32)
    best, runner_up, has_data = np.zeros(pitch, np.float32), np.zeros(pitch, np.float32), np.zeros(pitch, np.float32)
    column_sums = np.zeros((n_classes + 1, max(pitch, cells.shape[1] * CELL)), np.float32)
    bands_in_slab = -(-scores.height // CELL)
    for band in range(begin, end):
        top, front = band % bands_in_slab * CELL, band // bands_in_slab * CELL
        for z in range(front, min(front + CELL, scores.depth)):
            for line in range(z * scores.height + top, z * scores.height + min(top + CELL, scores.height)):
                read_line(scores, line, probabilities, 0)
                if are_logits:
                    lines.score_logits(scores, line, probabilities, best, heat)
                else:
                    lines.score_probabilities(scores, line, probabilities, best, heat)
                if scores.itemsize == 8:
                    lines.keep_float64_winner(scores, line, best)
                for x in range(width):
                    has_data[x] = read_uint8(valid, line * width + x) if valid else 1
                _finish_line(probabilities, has_data, best, runner_up, heat, column_sums)
                for plane, row in enumerate((best, runner_up)):
                    into_classes = classes[plane, line]
                    for x in range(width):
                        into_classes[x] = np.int16(row[x])
                for plane in range(3):
                    row, into = heat[plane], values[plane, line]
                    for x in range(width):
                        into[x] = row[x]
        _move_to_cells(column_sums, cells[band])


@inner
def _finish_line(
    probabilities: np.ndarray,
    has_data: np.ndarray,
    best: np.ndarray,
    runner_up: np.ndarray,
    heat: np.ndarray,
    column_sums: np.ndarray,
) -> None:
    """Find the runner-up, blank the pixels without data, and add the line to its band's sums.

    The rows of `heat` become the entropy, the doubt and the runner-up's probability.
    """
    (n_classes, pitch), sums_pitch = probabilities.shape, column_sums.shape[1]
    for x in range(0, pitch, LANES):
        keep, winner = load(has_data, x), load(best, x)
        second = runner = index = splat(0)
        for c in range(n_classes):
            p, at = where_greater(keep, 0, load(probabilities, c * pitch + x), 0), c * sums_pitch + x
            store(column_sums, at, load(column_sums, at) + p)
            unless_winner = where_greater((winner - index) * (winner - index), 0, maximum(p, FAINTEST), 0)
            runner, second = where_greater(unless_winner, second, index, runner), maximum(unless_winner, second)
            index += 1
        entropy, at = where_greater(keep, 0, load(heat, x), 0), n_classes * sums_pitch + x
        store(column_sums, at, load(column_sums, at) + entropy)
        store(heat, x, entropy)
        # In float16, a top probability near one hides what the runner-up still shows.
        store(heat, pitch + x, where_greater(keep, 0, maximum(load(heat, pitch + x), second), FAINTEST))
        store(heat, 2 * pitch + x, second)
        store(best, x, where_greater(keep, 0, winner, -1))
        store(runner_up, x, where_greater(keep, 0, runner, 0))


@inner
def _move_to_cells(column_sums: np.ndarray, cells: np.ndarray) -> None:
    """Sum each cell's columns into (cells, channels), and clear the columns for the next band."""
    for channel in range(len(column_sums)):
        columns = column_sums[channel]
        for cell in range(len(cells)):
            in_cell = np.float32(0)
            for x in range(CELL):
                in_cell += columns[np.uint64(cell * CELL + x)]
            cells[cell, channel] = in_cell
        for x in range(len(columns)):
            columns[x] = 0


@kernel
def _gather(scores: Strided, pixels: np.ndarray, into: np.ndarray) -> None:
    for i, pixel in enumerate(pixels):
        start = line_address(scores, pixel // scores.width) + pixel % scores.width * scores.x_stride
        for c in range(scores.planes):
            into[i, c] = read_value(start + c * scores.plane_stride, scores.itemsize)


@kernel
def _read_lines(scores: Strided, start: int, stop: int) -> np.ndarray:
    """(classes, pixels) float32."""
    values = np.empty((scores.planes, (stop - start) * scores.width), np.float32)
    buffer = np.empty((scores.planes, scores.width), np.float32)
    for line in range(start, stop):
        read_line(scores, line, buffer, 0)
        for c in range(scores.planes):
            into = values[c, (line - start) * scores.width :]
            for x in range(scores.width):
                into[x] = buffer[c, x]
    return values
