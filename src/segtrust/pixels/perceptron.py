"""A small network that gives the log-odds that a pixel is wrong. Arrays run without PyTorch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from segtrust.jit import inner, kernel
from segtrust.models.stored import checked
from segtrust.simd import LANES, load, maximum, splat, store, total

LIMIT = 8.0
"""Standardised features are clipped to this, so that strange input gives a bounded answer."""
_BLOCK = 2 * LANES
_ROWS = 48


class Perceptron(NamedTuple):
    """log-odds = last · relu(second · relu(first · x + predicted[a] + runner_up[b]) + bias) + direct · (x₀, 1).

    x is the standardised features, a and b the two likeliest classes. Hidden widths are multiples of 16.
    """

    mean: Any
    scale: Any
    first: Any
    predicted: Any
    runner_up: Any
    second: Any
    bias: Any
    last: Any
    direct: Any

    def log_odds(self, features: Any, predicted: Any, runner_up: Any) -> Any:
        """For (pixels, features) float32 and each pixel's two classes as int16, on the host or on a device."""
        if not isinstance(features, np.ndarray):
            import torch

            tensors = Perceptron(*(torch.tensor(part, device=features.device) for part in self))
            return tensors.forward(tensors.standardised(features), predicted.long().clip(min=0), runner_up.long())
        result = np.empty(len(features), np.float32)
        _run(self, features, predicted, runner_up, result)
        return result

    def standardised(self, features: Any) -> Any:
        return ((features - self.mean) * self.scale).clip(-LIMIT, LIMIT)

    def forward(self, x: Any, predicted: Any, runner_up: Any) -> Any:
        """The same in PyTorch, for tensors as weights."""
        classes = self.predicted.index_select(0, predicted) + self.runner_up.index_select(0, runner_up)
        hidden = classes.addmm(x, self.first).relu()
        return self.bias.addmm(hidden, self.second).relu() @ self.last + self.direct[0] * x[:, 0] + self.direct[1]

    @classmethod
    def restore(cls, state: Mapping[str, Any], features: int, classes: int) -> "Perceptron":
        """Take back an `_asdict()` that may be hostile."""
        wide, narrow = checked(state["second"], np.float32, None, None).shape
        shapes = [(features,)] * 2 + [(features, wide)] + [(classes, wide)] * 2 + [(wide, narrow)] + [(narrow,)] * 2
        parts = [
            checked(state[name], np.float32, *shape) for name, shape in zip(cls._fields, [*shapes, (2,)], strict=True)
        ]
        if wide % _BLOCK or narrow % _BLOCK or max(np.abs(part).max() for part in parts[2:]) > 1e6:
            raise ValueError("bad perceptron")
        return cls(*parts)


@inner
def _layer(inputs: np.ndarray, weights: np.ndarray, outputs: np.ndarray, rows: int) -> None:
    """outputs = relu(outputs + inputs @ weights). Six rows by two vectors of sums fill the registers."""
    depth, width = weights.shape
    for column in range(0, width, _BLOCK):
        for row in range(0, rows, 6):
            x, at = inputs[row:], row * width + column
            a, b, c = _pair(outputs, at), _pair(outputs, at + width), _pair(outputs, at + 2 * width)
            d, e, f = _pair(outputs, at + 3 * width), _pair(outputs, at + 4 * width), _pair(outputs, at + 5 * width)
            for k in range(depth):
                w = _pair(weights, k * width + column)
                a, b, c = _plus(a, x[0, k], w), _plus(b, x[1, k], w), _plus(c, x[2, k], w)
                d, e, f = _plus(d, x[3, k], w), _plus(e, x[4, k], w), _plus(f, x[5, k], w)
            for i, sums in enumerate((a, b, c, d, e, f)):
                store(outputs, at + i * width, maximum(sums[0], 0))
                store(outputs, at + i * width + LANES, maximum(sums[1], 0))


@inner
def _pair(array: np.ndarray, at: int) -> Any:
    return load(array, at), load(array, at + LANES)


@inner
def _plus(sums: Any, x: float, w: Any) -> Any:
    return sums[0] + x * w[0], sums[1] + x * w[1]


@kernel
def _run(net: Perceptron, features: np.ndarray, predicted: np.ndarray, runner_up: np.ndarray, into: np.ndarray) -> None:
    (count, depth), (wide, narrow), limit = features.shape, net.second.shape, np.float32(LIMIT)
    x, hidden, top = (
        np.zeros((_ROWS, depth), np.float32),
        np.zeros((_ROWS, wide), np.float32),
        np.zeros((_ROWS, narrow), np.float32),
    )
    mean, scale = net.mean, net.scale
    for start in range(0, count, _ROWS):
        rows = min(_ROWS, count - start)
        for row in range(rows):
            given, standard = features[start + row], x[row]
            for k in range(depth):
                value = (given[k] - mean[k]) * scale[k]
                value = value if value < limit else limit
                standard[k] = value if value > -limit else -limit
            a, b = max(predicted[start + row], 0) * wide, runner_up[start + row] * wide
            for k in range(0, wide, LANES):
                store(hidden, row * wide + k, load(net.predicted, a + k) + load(net.runner_up, b + k))
            for k in range(0, narrow, LANES):
                store(top, row * narrow + k, load(net.bias, k))
        _layer(x, net.first, hidden, rows)
        _layer(hidden, net.second, top, rows)
        for row in range(rows):
            sums = splat(0)
            for k in range(0, narrow, LANES):
                sums += load(top, row * narrow + k) * load(net.last, k)
            into[start + row] = total(sums) + net.direct[0] * x[row, 0] + net.direct[1]
