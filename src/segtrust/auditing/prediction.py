"""Each pixel's predicted class and nothing more, which costs little beyond reading the scores."""

import numpy as np

from segtrust._kernels.jit import kernel
from segtrust._kernels.simd import padded
from segtrust._kernels.strided import Strided, read_line, read_uint8, strided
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
    width, pitch = scores.width, padded(scores.width)
    values, results = np.zeros((scores.planes, pitch), np.float32), np.zeros((2, pitch), np.float32)
    best, bad, any_bad = results[0], results[1], np.int32(0)
    for line in range(len(predicted)):
        read_line(scores, line, values, 0)
        lines.predict(scores, line, values, are_logits, best, bad)
        if scores.itemsize == 8:
            lines.keep_float64_winner(scores, line, best)
        for x in range(width if valid else 0):
            if not read_uint8(valid, line * width + x):
                best[x], bad[x] = -1, 0
        into = predicted[line]
        for x in range(width):
            into[x], any_bad = np.int16(best[x]), np.int32(any_bad | np.int32(bad[x]))
    return not any_bad
