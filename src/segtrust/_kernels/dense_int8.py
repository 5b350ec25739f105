"""Matrix products in 8-bit integers, for x86 processors.

Both factors are rounded in chunks of 64 values, each with its own step. A chunk's products are summed in int16, which
takes a third fewer instructions than int32, and half as many multiplications. There are two such sums: of the first
and of the second pair in every four values. Steps keep the norm of either half so small that, by the Cauchy–Schwarz
inequality, no sum can overflow.
"""

import math
from typing import Any

import numpy as np

from segtrust._kernels import simd
from segtrust._kernels.jit import allocating, inner, kernel
from segtrust._kernels.simd import LANES, load, store

CHUNK = 64
PANEL = 2 * LANES
"""So many outputs are summed together."""
_ROWS = 4
"""And so many rows of them. With more, AVX2 runs out of registers."""
_WORDS = CHUNK // 4
"""A word is four bytes, and passes for a float32."""
_ZERO = 128
"""The processor multiplies unsigned inputs with signed weights, so this is added to the inputs."""
_LARGEST_PAIR = 127
"""Of the magnitudes of two neighbours together. Two products with unsigned bytes then fit an int16."""
_LARGEST_NORM = math.sqrt(2**15 - 1) - math.sqrt(CHUNK / 2) / 2
"""The second term is the most that rounding can add."""
_TINY = 1e-30
"""The least squared step, so that a chunk of zeros is not divided by 0."""
_STARTS, _STEPS = _WORDS, _WORDS + 1
"""The rows of a packed chunk that follow its words."""


@allocating
def _rounded(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bytes and each chunk's step, such that values ≈ step × (bytes - `_ZERO`). Rows of 0 fill the last block."""
    rows, chunks = -(-len(values) // _ROWS) * _ROWS, values.shape[1] // CHUNK
    integers, steps = np.zeros((rows * chunks, CHUNK), np.uint8), np.zeros(rows * chunks, np.float32)
    by_chunk = values.reshape(-1, CHUNK)
    for chunk in range(len(by_chunk)):
        squares = pairs = simd.splat(0)
        for at in range(0, CHUNK, LANES):
            some = load(values, chunk * CHUNK + at)
            squares += some * some
            pairs = simd.maximum(simd.pair_sums(simd.maximum(some, 0 - some)), pairs)
        by_norm = simd.fourth_sums(simd.pair_sums(squares)) * _LARGEST_NORM**-2
        steps[chunk] = np.sqrt(simd.largest(simd.maximum(pairs * pairs * _LARGEST_PAIR**-2.0, by_norm) + _TINY))
    for chunk in range(len(by_chunk)):
        factor = np.float32(1) / steps[chunk]
        for at in range(CHUNK):  # With the half, the cast rounds.
            integers[chunk, at] = np.int32(by_chunk[chunk, at] * factor + np.float32(_ZERO + 0.5))
    return integers.reshape(rows, -1), steps.reshape(rows, chunks)


@kernel
def packed(weights: np.ndarray) -> np.ndarray:
    """Float32 (outputs, inputs) as `product` reads them. Outputs are whole panels, and inputs whole chunks.

    The result is (panels, chunks, rows, `PANEL`). The rows are the words of signed bytes; the values at which the int16
    sums start, which cancel the inputs' `_ZERO`; and the steps.
    """
    integers, steps = _rounded(weights)
    result = np.empty((len(weights) // PANEL, steps.shape[1], _STEPS + 1, PANEL), np.float32)
    words, result_words = integers.view(np.uint32), result.view(np.uint32)
    for output in range(len(weights)):
        panel, column = divmod(output, PANEL)
        for chunk in range(steps.shape[1]):
            first = second = np.int64(0)
            for k in range(_WORDS):
                word = np.int64(words[output, chunk * _WORDS + k])
                result_words[panel, chunk, k, column] = word ^ 0x80808080  # Less `_ZERO`, in each byte.
                first += (word & 255) + (word >> 8 & 255) - 2 * _ZERO
                second += (word >> 16 & 255) + (word >> 24) - 2 * _ZERO
            result_words[panel, chunk, _STARTS, column] = -_ZERO * first & 0xFFFF | -_ZERO * second << 16
            result[panel, chunk, _STEPS, column] = steps[output, chunk]
    return result


@inner
def _row(chunk: np.ndarray, row: int) -> Any:
    return load(chunk, row * PANEL), load(chunk, row * PANEL + LANES)


@inner
def _plus(sums: Any, word: float, weights: Any) -> Any:
    return simd.add_byte_products(sums[0], word, weights[0]), simd.add_byte_products(sums[1], word, weights[1])


@inner
def _add_scaled(outputs: np.ndarray, at: int, sums: Any, step: float, weight_steps: Any) -> None:
    store(outputs, at, load(outputs, at) + simd.add_shorts(sums[0]) * weight_steps[0] * step)
    store(outputs, at + LANES, load(outputs, at + LANES) + simd.add_shorts(sums[1]) * weight_steps[1] * step)


@inner
def _add_block(words: np.ndarray, steps: np.ndarray, panel: np.ndarray, outputs: np.ndarray, column: int) -> None:
    """For the first `_ROWS` rows, and one panel of outputs from `column` on."""
    width = outputs.shape[1]
    for chunk in range(len(panel)):
        weights = panel[chunk]
        a = b = c = d = _row(weights, _STARTS)
        for k in range(_WORDS):
            w, at = _row(weights, k), np.uint64(chunk * _WORDS + k)
            a, b = _plus(a, words[0, at], w), _plus(b, words[1, at], w)
            c, d = _plus(c, words[2, at], w), _plus(d, words[3, at], w)
        w = _row(weights, _STEPS)
        for row, sums in enumerate((a, b, c, d)):
            _add_scaled(outputs, row * width + column, sums, steps[row, chunk], w)


@allocating
def product(inputs: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """inputs · weightsᵀ + bias, for a few rows of C-ordered float32, and `packed` weights. No bounds are checked."""
    integers, steps = _rounded(inputs)
    words, width = integers.view(np.float32), len(bias)
    outputs = np.empty((len(words), width), np.float32)
    for panel in range(len(weights)):
        for row in range(0, len(words), _ROWS):
            for each in range(row, row + _ROWS):
                for column in (panel * PANEL, panel * PANEL + LANES):
                    store(outputs, each * width + column, load(bias, column))
            _add_block(words[row:], steps[row:], weights[panel], outputs[row:], panel * PANEL)
    return outputs[: len(inputs)]
