"""A transformer's block with its matrix products in 8-bit integers, for x86 processors without bfloat16.

Steps are found anew for each input, so nothing is calibrated. A thread does its share of each stage in one kernel,
because threads that run many small PyTorch operators mostly wait for Python's lock.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from segtrust._kernels import simd
from segtrust._kernels.dense_int8 import CHUNK, packed, product
from segtrust._kernels.jit import allocating, inner, kernel
from segtrust._kernels.simd import LANES, load, store
from segtrust._runtime.parallel import spans, together

HEAD_WIDTH = CHUNK
"""That of every released DINOv2."""
_ROWS_AT_ONCE = 32
"""Their hidden values, or their attention scores, stay in the processor's cache."""
_NEVER = -1e9
"""The score of the keys that pad a row to whole chunks."""
_LARGEST_EXPONENT = 20.0
"""Beyond e⁻²⁰ a factor is as good as 0, and its square would soon be subnormal, which is slow."""
_GELU = 2 * math.sqrt(2 / math.pi), 0.044715
"""a and b of x sigmoid(a (x + b x³)), GELU's usual approximation. It is within 0.0005, far below a step."""

Layer = tuple[np.ndarray, np.ndarray]
"""A weight and a bias."""


class Int8Block:
    """Attention and an MLP, from the weight and bias of two layer norms and of four linear layers, in their order."""

    def __init__(
        self, norms: Sequence[tuple[Tensor, Tensor]], linears: Sequence[tuple[Tensor, Tensor]], epsilon: float
    ) -> None:
        width = self._width = len(norms[0][0])
        shapes = [(width,), (width,), (3 * width, width), (width, width), (4 * width, width), (width, 4 * width)]
        found = [(weight.shape, bias.shape) for weight, bias in (*norms, *linears)]
        if width % HEAD_WIDTH or found != [(shape, shape[:1]) for shape in shapes]:  # The kernels check no bounds.
            raise ValueError("a block's layers do not fit together")
        norm1, norm2 = (np.stack(norm) for norm in norms)
        query_key_value, *others = (
            (packed(weight.contiguous().numpy()), bias.numpy().copy()) for weight, bias in linears
        )
        self._before, self._after = (epsilon, norm1, query_key_value), (epsilon, norm2, *others)

    def __call__(self, tokens: Tensor) -> Tensor:
        """Float32 (images, tokens, width) before and after."""
        rows = tokens.numpy().reshape(len(tokens) * tokens.shape[1], self._width).copy()
        heads, attended = np.empty((len(rows), 3 * self._width), np.float32), np.empty_like(rows)

        def share(stage: Callable[..., None], count: int, *arguments: object) -> None:
            together(lambda span: stage(*span, *arguments), spans(count, rows.size * self._width))

        share(_before_attention, len(rows), rows, heads, *self._before)
        share(_attend, len(tokens) * self._width // HEAD_WIDTH, tokens.shape[1], heads, attended)
        share(_after_attention, len(rows), rows, attended, *self._after)
        return torch.from_numpy(rows).view(tokens.shape)


@kernel
def _before_attention(
    first: int, last: int, rows: np.ndarray, heads: np.ndarray, epsilon: float, norm: np.ndarray, linear: Layer
) -> None:
    """Fill these rows of `heads` with their queries, keys and values."""
    for start in range(first, last, _ROWS_AT_ONCE):
        found = product(_normalised(rows[start : min(start + _ROWS_AT_ONCE, last)], norm, epsilon), *linear)
        for at in range(0, found.size, LANES):
            store(heads[start:], at, load(found, at))


@kernel
def _after_attention(
    first: int,
    last: int,
    rows: np.ndarray,
    attended: np.ndarray,
    epsilon: float,
    norm: np.ndarray,
    merge_heads: Layer,
    expand: Layer,
    contract: Layer,
) -> None:
    """Add to these rows what their heads found, and then the MLP's outputs."""
    for start in range(first, last, _ROWS_AT_ONCE):
        end = min(start + _ROWS_AT_ONCE, last)
        _add(rows[start:end], product(attended[start:end], *merge_heads))
        hidden = product(_normalised(rows[start:end], norm, epsilon), *expand)
        for at in range(0, hidden.size, LANES):
            x = load(hidden, at)
            exponent = simd.minimum(-_GELU[0] * x * (1 + _GELU[1] * x * x), _LARGEST_EXPONENT)
            store(hidden, at, x / (1 + simd.exp(exponent)))
        _add(rows[start:end], product(hidden, *contract))


@inner
def _add(sums: np.ndarray, values: np.ndarray) -> None:
    for at in range(0, sums.size, LANES):
        store(sums, at, load(sums, at) + load(values, at))


@allocating
def _normalised(rows: np.ndarray, norm: np.ndarray, epsilon: float) -> np.ndarray:
    """A layer norm, whose weight and bias are the rows of `norm`."""
    result, width = np.empty(rows.shape, np.float32), rows.shape[1]
    for row in range(len(rows)):
        sums = squares = simd.splat(0)
        for at in range(0, width, LANES):
            sums += load(rows[row], at)
        mean = simd.total(sums) / width
        for at in range(0, width, LANES):
            deviation = load(rows[row], at) - mean
            squares += deviation * deviation
        factor = 1 / math.sqrt(simd.total(squares) / width + epsilon)
        for at in range(0, width, LANES):
            store(result[row], at, (load(rows[row], at) - mean) * factor * load(norm[0], at) + load(norm[1], at))
    return result


@kernel
def _attend(first: int, last: int, tokens: int, heads: np.ndarray, attended: np.ndarray) -> None:
    """softmax(query · keyᵀ / √width) · value for these heads, which are counted through all images."""
    for number in range(first, last):
        image, head = divmod(number, attended.shape[1] // HEAD_WIDTH)
        own = slice(image * tokens, (image + 1) * tokens)
        _attend_once(heads[own], head * HEAD_WIDTH, attended[own])


@allocating
def _attend_once(heads: np.ndarray, column: int, attended: np.ndarray) -> None:
    """For the head that starts at this column."""
    tokens, width = attended.shape
    # Centred, all three round more finely. The keys' mean changes no softmax, and the others' are added back.
    query, query_mean = _centred(heads, column, 1.0)
    key, _ = _centred(heads, column + width, 1 / math.sqrt(HEAD_WIDTH))
    value, value_mean = _centred(heads, column + 2 * width, 1.0)
    key_bias, transposed = np.empty(len(key), np.float32), np.empty((HEAD_WIDTH, len(value)), np.float32)
    for token in range(len(key)):
        total = simd.splat(0)
        for at in range(0, HEAD_WIDTH, LANES):
            total += load(key[token], at) * load(query_mean, at)
        key_bias[token] = simd.total(total) if token < tokens else _NEVER
    for at in range(HEAD_WIDTH):
        for token in range(len(value)):
            transposed[at, token] = value[token, at]

    keys, values = packed(key), packed(transposed)
    sums, no_bias = np.empty(_ROWS_AT_ONCE, np.float32), np.zeros(HEAD_WIDTH, np.float32)
    for start in range(0, tokens, _ROWS_AT_ONCE):
        odds = product(query[start : min(start + _ROWS_AT_ONCE, tokens)], keys, key_bias)
        for row in range(len(odds)):
            sums[row] = _exponentiate(odds[row])
        weighted = product(odds, values, no_bias)
        for row in range(len(odds)):
            for at in range(0, HEAD_WIDTH, LANES):
                store(attended[start + row], column + at, load(weighted[row], at) / sums[row] + load(value_mean, at))


@allocating
def _centred(heads: np.ndarray, column: int, factor: float) -> tuple[np.ndarray, np.ndarray]:
    """A head's columns less their mean and times the factor, with rows of 0 up to whole chunks; and that mean."""
    tokens = len(heads)
    centred, mean = np.zeros((tokens + -tokens % CHUNK, HEAD_WIDTH), np.float32), np.zeros(HEAD_WIDTH, np.float32)
    for token in range(tokens):
        for at in range(0, HEAD_WIDTH, LANES):
            store(mean, at, load(mean, at) + load(heads[token], column + at) * (1 / tokens))
    for token in range(tokens):
        for at in range(0, HEAD_WIDTH, LANES):
            store(centred[token], at, (load(heads[token], column + at) - load(mean, at)) * factor)
    return centred, mean


@inner
def _exponentiate(scores: np.ndarray) -> float:
    """In place, with the largest at 1. Returns their sum."""
    tops, total = simd.splat(_NEVER), simd.splat(0)
    for at in range(0, len(scores), LANES):
        tops = simd.maximum(load(scores, at), tops)
    top = simd.largest(tops)
    for at in range(0, len(scores), LANES):
        odds = simd.exp(simd.maximum(load(scores, at) - top, -_LARGEST_EXPONENT))
        total += odds
        store(scores, at, odds)
    return simd.total(total)
