"""The paper's layers, as functions of one flat vector of weights. They equal PyTorch Geometric's.

With x_i a segment's values, N(i) its neighbours, and W, V of shape (width, inputs):

    L   W x_i + b                                                    Linear
    S   W x_i + V mean(x_j for j in N(i)) + b                        SAGEConv
    M   W x_i + V max(x_j for j in N(i)) + b                         SAGEConv(aggr="max")
    G   mean over heads of sum(a_ij W x_j for j in N(i) + {i}) + b   GATConv(concat=False)
"""

from collections.abc import Sequence
from functools import cached_property
from math import prod

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear

from segtrust.models.paper.neighbours import Neighbours
from segtrust.models.paper.specs import Architecture, Layer
from segtrust.models.protocol import Graph


class Batch:
    """Several frames as one graph on a device."""

    def __init__(self, graphs: Sequence[Graph], edges: bool, device: str) -> None:
        starts = np.cumsum([0, *(len(graph.features) for graph in graphs)])
        pairs = np.concatenate([graph.edges + start for graph, start in zip(graphs, starts[:-1], strict=True)])
        self.features = torch.as_tensor(np.concatenate([graph.features for graph in graphs]), device=device)
        self.neighbours = Neighbours(pairs if edges else pairs[:0], len(self.features), device)

    # What a first layer aggregates never changes in training.
    @cached_property
    def mean_features(self) -> Tensor:
        return self.neighbours.mean(self.features)

    @cached_property
    def max_features(self) -> Tensor:
        return self.neighbours.max(self.features)


def _layout(architecture: Architecture, features: int) -> list[list[tuple[tuple[int, ...], float]]]:
    """For each layer, the shape of each of its tensors and the bound of its uniform start, as in PyTorch Geometric."""
    layout: list[list[tuple[tuple[int, ...], float]]] = []
    for layer in architecture.layers:
        if layer.kind == "G":
            rows = layer.heads * layer.width
            attention = ((layer.heads, 2, layer.width), (6 / (layer.heads + layer.width)) ** 0.5)
            layout.append([((rows, features), (6 / (rows + features)) ** 0.5), ((layer.width,), 0), attention])
        else:
            rows = layer.width if layer.kind == "L" else 2 * layer.width  # W above V.
            layout.append([((rows, features), features**-0.5), ((layer.width,), features**-0.5)])
        features = layer.width
    return layout


def weight_count(architecture: Architecture, features: int) -> int:
    return sum(prod(shape) for layer in _layout(architecture, features) for shape, _ in layer)


def initial_weights(architecture: Architecture, features: int, random: np.random.Generator) -> np.ndarray:
    tensors = [tensor for layer in _layout(architecture, features) for tensor in layer]
    return np.concatenate([random.uniform(-bound, bound, prod(shape)) for shape, bound in tensors], dtype=np.float32)


class Stack:
    """Layers with ReLU between them and a sigmoid at the end. Its tensors are views of `weights`."""

    def __init__(self, architecture: Architecture, features: int, weights: Tensor) -> None:
        self._layers = architecture.layers
        layout = _layout(architecture, features)
        pieces = iter(weights.split([prod(shape) for layer in layout for shape, _ in layer]))
        self.tensors = [[next(pieces).view(shape).detach() for shape, _ in layer] for layer in layout]

    def __call__(self, batch: Batch) -> Tensor:
        """A value in 0..1 for each segment."""
        values = batch.features
        for layer, tensors in zip(self._layers, self.tensors, strict=True):
            values = _apply(layer, tensors, values if values is batch.features else values.relu_(), batch)
        return values.view(-1).sigmoid()


def _apply(layer: Layer, tensors: list[Tensor], values: Tensor, batch: Batch) -> Tensor:
    """One layer, from (segments, inputs) to (segments, width)."""
    weight, bias = tensors[:2]
    neighbours, is_first = batch.neighbours, values is batch.features
    if layer.kind == "L":
        return linear(values, weight, bias)
    if layer.kind == "G":
        heads = zip(linear(values, weight).chunk(layer.heads, 1), tensors[2], strict=True)
        sums = [neighbours.attend(head, *linear(head, attention).unbind(1)) for head, attention in heads]
        return torch.stack(sums).mean(0) + bias
    if layer.kind == "M":
        around = batch.max_features if is_first else neighbours.max(values)
    elif is_first:
        around = batch.mean_features
    elif layer.width < values.shape[1]:
        # The mean commutes with V, so it is taken on the narrower side.
        own, others = linear(values, weight).chunk(2, 1)
        return neighbours.mean(others) + own + bias
    else:
        around = neighbours.mean(values)
    own_weight, around_weight = weight.chunk(2)
    return linear(values, own_weight, bias).addmm_(around, around_weight.T)
