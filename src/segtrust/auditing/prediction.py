"""Each pixel's predicted class and nothing more, which costs little beyond reading the scores."""

import numpy as np

from segtrust._kernels.jit import kernel
from segtrust._kernels.simd import LANES, load, maximum, minimum, padded, splat, store, where_greater
from segtrust._kernels.strided import Strided, line_address, prefetch, read_line, read_uint8, strided
from segtrust.data.frame import Frame
from segtrust.segments import lines
from segtrust.segments.graph import build_graph


def predicted_classes(frame: Frame) -> np.ndarray:
    """Int16 of the frame's shape, and -1 where there is no data. Bad scores are refused as `build_graph` does."""
    if not frame.on_device:
        predicted, valid = np.empty(frame.shape, np.int16), 0 if frame.valid is None else frame.valid.ctypes.data
        if _predict(strided(frame.scores), frame.kind == "logits", valid, predicted.reshape(-1, frame.shape[-1])):
            return predicted
    # The full scan runs on any device, and says what is wrong with bad scores.
    return build_graph(frame).predicted


@kernel
def _predict(scores: Strided, are_logits: bool, valid: int, predicted: np.ndarray) -> bool:
    """Fill `predicted`, (lines, width). False if some pixel with data has scores that are not of their kind."""
    n_classes, width, pitch = scores.planes, scores.width, padded(scores.width)
    values, results = np.zeros((n_classes, pitch), np.float32), np.zeros((2, pitch), np.float32)
    best, excess, faults = results[0], results[1], np.int32(0)
    for line in range(len(predicted)):
        read_line(scores, line, values, 0)
        following = line_address(scores, line + 1)
        for x in range(0, width, LANES):
            top = splat(-np.inf)
            winner = index = mass = lowest = nan_if_not_finite = splat(0)
            for c in range(n_classes):
                prefetch(following + c * scores.plane_stride + x * scores.x_stride)
                score = load(values, c * pitch + x)
                winner, index, top = where_greater(score, top, index, winner), index + 1, maximum(score, top)
                mass, lowest, nan_if_not_finite = mass + score, minimum(score, lowest), nan_if_not_finite + score * 0
            store(best, x, winner)
            store(excess, x, nan_if_not_finite if are_logits else maximum(0 - lowest, maximum(mass - 1, 1 - mass)))
        if scores.itemsize == 8:
            lines.keep_float64_winner(scores, line, best)
        for x in range(width if valid else 0):
            if not read_uint8(valid, line * width + x):
                best[x], excess[x] = -1, 0
        into = predicted[line]
        for x in range(width):
            into[x], faults = np.int16(best[x]), np.int32(faults | (not excess[x] < np.float32(lines.SUM_TOLERANCE)))
    return not faults
