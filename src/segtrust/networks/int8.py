"""A transformer's matrix products in 8-bit integers, for x86 processors without bfloat16.

With AVX2 they are twice as fast as in float32. Scales are found anew for each input, so nothing is calibrated.
"""

import math

import numpy as np
import torch
from torch import Tensor

from segtrust._kernels import simd
from segtrust._kernels.jit import kernel
from segtrust.networks.onednn import Int8Weights

_LARGEST_INPUT, _LARGEST_WEIGHT, _MIDDLE = 255, 127, 128
"""Inputs are unsigned bytes, and weights signed ones."""
_TINY = 1e-12
"""The least scale, so that a row of zeros is not divided by 0."""
_NEVER = -1e9
"""The score of the keys that pad a row to whole vectors."""
_GOLDEN_RATIO, _LARGEST_DITHER = (1 + math.sqrt(5)) / 2, 0.99
"""Multiples of the first spread evenly over a step. The second keeps the top weight from rounding up to 256."""


class Int8Linear:
    """A linear layer with a scale for each output's weights, and a range for each token's inputs."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        if weight.shape[1] % simd.LANES or bias.shape != weight.shape[:1]:  # The kernels check no bounds.
            raise ValueError(f"a linear layer has weights of {tuple(weight.shape)} and a bias of {tuple(bias.shape)}")
        integers, scales = _rounded_weights(weight, 1)
        self._weights, self._bias = Int8Weights(integers, scales), bias.numpy().copy()
        self._weight_sums = (integers.sum(1) * scales).numpy()

    def __call__(self, inputs: Tensor) -> Tensor:
        """(tokens, outputs) from (tokens, inputs), both float32."""
        integers, lowest, step = _round_rows(inputs.contiguous().numpy())
        outputs = self._weights.multiply(torch.from_numpy(integers))
        _rescale_rows(outputs.numpy(), lowest, step, self._weight_sums, self._bias)
        return outputs


def int8_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """softmax(query · keyᵀ / √width) · value, each float32 (heads, tokens, width)."""
    tokens, width = query.shape[1:]
    padding = -tokens % simd.LANES
    # Centred, all three round more finely. The keys' mean changes no softmax, and the others' are added back.
    (query, query_mean), (key, _), (value, value_mean) = (_centred(each, padding) for each in (query, key, value))
    key_bias = (key @ query_mean.mT)[..., 0] / math.sqrt(width)
    key_bias[:, tokens:] = _NEVER
    keys, key_scales = _rounded_weights(key, 2)
    values, value_scales = _rounded_weights(value, 1)
    query_steps = query.abs().amax((1, 2), keepdim=True).clip(_TINY) / (_LARGEST_INPUT - _MIDDLE)
    queries = query.div_(query_steps).add_(_MIDDLE + 0.5).to(torch.uint8)[:, :tokens]  # With the half, the cast rounds.
    key_scales *= query_steps[:, 0] / math.sqrt(width)
    # Most attention weights are below one step, but together they count. Dithering keeps their sum right.
    dither = (np.arange(tokens + padding) * _GOLDEN_RATIO % 1 * _LARGEST_DITHER).astype(np.float32)

    results = []
    for head in range(len(queries)):
        to_scores = Int8Weights(keys[head], key_scales[head])
        to_result = Int8Weights(values[head].T, value_scales[head])
        weights, sums = _softmax_bytes(to_scores.multiply(queries[head], _MIDDLE, key_bias[head]).numpy(), dither)
        results.append(to_result.multiply(torch.from_numpy(weights)).div_(torch.from_numpy(sums)))
    return torch.stack(results).add_(value_mean)


def _centred(heads: Tensor, padding: int) -> tuple[Tensor, Tensor]:
    """(heads, tokens, width) less its mean token and with so many more tokens of 0; and that mean."""
    count, tokens, width = heads.shape
    centred, mean = heads.new_zeros(count, tokens + padding, width), heads.mean(1, keepdim=True)
    torch.sub(heads, mean, out=centred[:, :tokens])
    return centred, mean


def _rounded_weights(weight: Tensor, input_axis: int) -> tuple[Tensor, Tensor]:
    """The weights as int8, and each output's scale.

    AVX2 adds the products of two neighbouring weights in 16 bits. So that this cannot overflow, the sum of each pair
    must keep within the range of one weight.
    """
    pairs = torch.add(*weight.unflatten(input_axis, (-1, 2)).unbind(input_axis + 1))
    scales = torch.maximum(weight.abs().amax(input_axis), pairs.abs_().amax(input_axis)).clip(_TINY) / _LARGEST_WEIGHT
    return (weight * (1 / scales).unsqueeze(input_axis)).round_().to(torch.int8), scales


@kernel
def _round_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bytes, and each row's lowest value and step, such that values ≈ lowest + step × bytes."""
    rows, columns = values.shape
    integers, lowest, step = np.empty((rows, columns), np.uint8), np.empty(rows, np.float32), np.empty(rows, np.float32)
    for row in range(rows):
        lows = highs = simd.splat(values[row, 0])
        for column in range(0, columns, simd.LANES):
            some = simd.load(values, row * columns + column)
            lows, highs = simd.minimum(some, lows), simd.maximum(some, highs)
        low = -simd.largest(0 - lows)
        lowest[row], step[row] = low, max(simd.largest(highs) - low, _TINY) / _LARGEST_INPUT
        factor = np.float32(1) / step[row]
        for column in range(columns):
            integers[row, column] = np.int32((values[row, column] - low) * factor + np.float32(0.5))
    return integers, lowest, step


@kernel
def _rescale_rows(
    products: np.ndarray, lowest: np.ndarray, step: np.ndarray, weight_sums: np.ndarray, bias: np.ndarray
) -> None:
    """In place, from the products of `_round_rows`' bytes to those of its values, plus the bias."""
    for row in range(len(products)):
        line, its_lowest, its_step = products[row], lowest[row], step[row]
        for column in range(len(line)):
            line[column] = line[column] * its_step + (its_lowest * weight_sums[column] + bias[column])


@kernel
def _softmax_bytes(scores: np.ndarray, dither: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's exponentials as bytes, with the largest at 255, and the row's sum before rounding."""
    rows, columns = scores.shape
    weights, sums, line = np.empty((rows, columns), np.uint8), np.empty((rows, 1), np.float32), np.empty_like(dither)
    for row in range(rows):
        start, tops, total = row * columns, simd.splat(_NEVER), simd.splat(0)
        for column in range(0, columns, simd.LANES):
            tops = simd.maximum(simd.load(scores, start + column), tops)
        shift = simd.largest(tops)
        for column in range(0, columns, simd.LANES):
            odds = simd.exp(simd.load(scores, start + column) - shift) * _LARGEST_INPUT
            total += odds
            simd.store(line, column, odds + simd.load(dither, column))
        sums[row, 0] = simd.total(total)
        for column in range(columns):
            weights[row, column] = np.int32(line[column])
    return weights, sums
