"""A small network that gives the log-odds that a pixel is wrong. Arrays run without PyTorch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from segtrust._kernels.dense import COLUMNS, ROWS, add_product
from segtrust._kernels.jit import inner, kernel
from segtrust._kernels.simd import LANES, load, maximum, splat, store, total
from segtrust._learn.stored import checked

LIMIT = 8.0
"""Standardised features are clipped to this, so that strange input gives a bounded answer."""
_ROWS = 8 * ROWS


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
        """For a tensor of any float type."""
        return (features - self.mean).mul_(self.scale).clamp_(-LIMIT, LIMIT)

    def forward(self, x: Any, predicted: Any, runner_up: Any) -> Any:
        """The same in PyTorch, for tensors as weights."""
        classes = self.predicted.index_select(0, predicted) + self.runner_up.index_select(0, runner_up)
        hidden = classes.addmm_(x, self.first).relu_()
        return self.bias.addmm(hidden, self.second).relu_() @ self.last + self.direct[0] * x[:, 0] + self.direct[1]

    @classmethod
    def restore(cls, state: Mapping[str, Any], features: int, n_classes: int) -> "Perceptron":
        """Take back an `_asdict()` that may be hostile."""
        wide, narrow = checked(state["second"], np.float32, None, None).shape
        shapes = [(features,)] * 2 + [(features, wide)] + [(n_classes, wide)] * 2 + [(wide, narrow)] + [(narrow,)] * 2
        parts = [
            checked(state[name], np.float32, *shape) for name, shape in zip(cls._fields, [*shapes, (2,)], strict=True)
        ]
        if wide % COLUMNS or narrow % COLUMNS or max(np.abs(part).max() for part in parts[2:]) > 1e6:
            raise ValueError("bad perceptron")
        return cls(*parts)


@inner
def _layer(inputs: np.ndarray, weights: np.ndarray, outputs: np.ndarray, rows: int) -> None:
    add_product(inputs, weights, outputs, rows)
    for at in range(0, outputs.size, LANES):
        store(outputs, at, maximum(load(outputs, at), 0))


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
