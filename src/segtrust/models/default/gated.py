"""The default model's network: gated layers, between which each segment gets the mean of its class in its frame.

`forward` is written once. PyTorch runs it for training, and the kernels here for predicting.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from segtrust._kernels import dense, simd
from segtrust._kernels.arrays import Matrix, Vector
from segtrust._kernels.jit import kernel
from segtrust._kernels.simd import LANES, load, maximum, minimum, store, where_greater

WIDTH = 64
"""Of a new network's hidden layers. In validation on all workloads, 96 was no better."""
_EMPHASIS_GAIN = 3
"""`emphasis` starts at 0. With this factor it learns faster than the other weights."""
_CLIP = 5.0
"""In deviations. A strange feature must not carry the answer by itself."""


class Segments(NamedTuple):
    """The network's input: a row for each segment, as arrays or as tensors."""

    features: Any
    classes: Any
    runner_up: Any
    node: Any
    """Each segment's class node: one for each class in each frame."""
    weight: Any
    """The segment's share in its node's mean."""
    nodes: int


class Operations(NamedTuple):
    affine: Callable[[Any, Any, Any], Any]
    """(bias, x, weights) to bias + x @ weights."""
    gate: Callable[[Any], Any]
    """silu of the left half, times the right half."""
    rows: Callable[[Any, Any], Any]
    node_means: Callable[[Any, Segments], Any]


def weight_shapes(features: int, n_classes: int, slots: int, width: int = WIDTH) -> dict[str, tuple[int, ...]]:
    """The outputs are the log-odds of p_false and IoU, then logits for the share of each slot, and of the rest.

    `emphasis` scales each feature by the segment's class. `own` and `rival` embed its class and its runner-up for the
    `first` layer. The second layer is `self` plus `node` and `bias`, and `back` adds it to the first's output. `head`
    reads that, `direct` reads the features, and `prior` is the class's offset.
    """
    outputs = -(-(slots + 3) // dense.COLUMNS) * dense.COLUMNS
    return {
        "emphasis": (n_classes, features),
        "own": (n_classes, 2 * width),
        "rival": (n_classes, 2 * width),
        "first": (features, 2 * width),
        "node": (width, 2 * width),
        "bias": (1, 2 * width),
        "self": (width, 2 * width),
        "back": (width, width),
        "prior": (n_classes, outputs),
        "direct": (features, outputs),
        "head": (width, outputs),
    }


def forward(weights: Mapping[str, Any], inputs: Segments, operations: Operations) -> Any:
    affine, gate, rows, node_means = operations
    x = inputs.features * rows(1 + _EMPHASIS_GAIN * weights["emphasis"], inputs.classes)
    pair = rows(weights["own"], inputs.classes) + rows(weights["rival"], inputs.runner_up)
    hidden = gate(affine(pair, x, weights["first"]))
    from_class = rows(affine(weights["bias"], node_means(hidden, inputs), weights["node"]), inputs.node)
    hidden = affine(hidden, gate(affine(from_class, hidden, weights["self"])), weights["back"])
    return affine(affine(rows(weights["prior"], inputs.classes), x, weights["direct"]), hidden, weights["head"])


def class_nodes(keys: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The `node`, `weight` and `nodes` of Segments, for segments that share a node where their keys are equal."""
    weight = np.sqrt(sizes)
    totals = np.bincount(keys, weight)
    used = np.flatnonzero(totals)
    return used.searchsorted(keys), (weight / totals[keys]).astype(np.float32), len(used)


def fit_scaling(features: np.ndarray) -> np.ndarray:
    """(3, features) for `scaled`. Sizes and probabilities span orders of magnitude, so each is compressed first."""
    scaling = np.tile(np.array([[1], [0], [1]], np.float32), features.shape[1])
    for column, values in enumerate(features.T):
        values = values[~np.isnan(values)]
        if len(values) and np.ptp(values) > 1e-5 * (1 + abs(values[0])):
            knee = max(np.quantile(np.abs(values[values != 0]), 0.25), 1e-5)
            compressed = np.sign(values) * np.log1p(np.abs(values) / knee)
            scaling[:, column] = 1 / knee, compressed.mean(), 1 / compressed.std()
    return scaling


@kernel
def scaled(features: Matrix[np.float32], scaling: Matrix[np.float32]) -> np.ndarray:
    """(sign(x) log(1 + |x| a) - b) c for the rows a, b, c of `scaling`, clipped. A missing feature, NaN, becomes 0."""
    count, width = features.shape
    assert width >= LANES  # A row's last vector overlaps the one before.
    result = np.empty((count, width), np.float32)
    for row in range(count):
        for start in range(0, width, LANES):
            column = min(start, width - LANES)
            x = load(features, row * width + column) * load(scaling, column)
            size = simd.log(1 + maximum(x, 0 - x))
            value = (where_greater(x, 0, size, 0 - size) - load(scaling, width + column)) * load(
                scaling, 2 * width + column
            )
            store(result, row * width + column, where_greater(x, -np.inf, minimum(maximum(value, -_CLIP), _CLIP), 0))
    return result


@kernel
def _affine(bias: Matrix[np.float32], x: Matrix[np.float32], weights: Matrix[np.float32]) -> np.ndarray:
    (count, depth), width, step = x.shape, weights.shape[1], 8 * dense.ROWS
    result, last = np.empty((count + dense.ROWS, width), np.float32), np.zeros((step, depth), np.float32)
    for start in range(0, count, step):
        rows, part = min(step, count - start), x[start:]
        for row in range(start, min(start + step, len(result))):
            for column in range(0, width, LANES):
                store(result, row * width + column, load(bias, min(row, len(bias) - 1) * width + column))
        if rows < step:
            for row in range(rows):
                for k in range(depth):
                    last[row, k] = part[row, k]
            part = last
        dense.add_product(part, weights, result[start:], rows)
    return result[:count]


@kernel
def _gate(both: Matrix[np.float32]) -> np.ndarray:
    width = both.shape[1] // 2
    result = np.empty((len(both), width), np.float32)
    for row in range(len(both)):
        for column in range(0, width, LANES):
            left, right = load(both, 2 * row * width + column), load(both, (2 * row + 1) * width + column)
            store(result, row * width + column, left * right / (1 + simd.exp(minimum(0 - left, 60))))
    return result


@kernel
def _node_means(
    hidden: Matrix[np.float32], node: Vector[np.int64], weight: Vector[np.float32], nodes: int
) -> np.ndarray:
    width = hidden.shape[1]
    means = np.zeros((nodes, width), np.float32)
    for row in range(len(hidden)):
        for column in range(0, width, LANES):
            at = node[row] * width + column
            store(means, at, load(means, at) + weight[row] * load(hidden, row * width + column))
    return means


KERNELS = Operations(
    _affine,
    _gate,
    lambda table, rows: table.take(rows, 0),
    lambda hidden, inputs: _node_means(hidden, inputs.node, inputs.weight, inputs.nodes),
)
