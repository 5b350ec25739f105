"""Who touches whom, in compressed rows, and the aggregations of graph layers over it."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, leaky_relu

_NEGATIVE_SLOPE = 0.2
"""Of the LeakyReLU in attention, as in GATConv."""


class Neighbours:
    """The links of an undirected graph, sorted by their owner. `edges` holds each pair once.

    `embedding_bag` reduces rows in place, where an edge list would first copy a row of values for every link.
    """

    def __init__(self, edges: np.ndarray, nodes: int, device: str, self_loops: bool = False) -> None:
        self._edges, self._nodes, self._device = edges, nodes, device
        loops = np.arange(nodes if self_loops else 0)
        owner = np.concatenate([edges[:, 0], edges[:, 1], loops])
        order = np.argsort(owner, kind="stable")
        owner, other = owner[order], np.concatenate([edges[:, 1], edges[:, 0], loops])[order]
        degree = np.bincount(owner, minlength=nodes)
        share = (1 / np.maximum(degree, 1)).astype(np.float32)
        # For each link its two ends, and 1 over the degree of each; for each node its first link.
        self.owner, self.other, self.starts, self.share, self.share_back = (
            torch.as_tensor(array, device=device)
            for array in (owner, other, degree.cumsum() - degree, share[owner], share[other])
        )

    def weighted_sum(self, values: Tensor, link_weights: Tensor) -> Tensor:
        """For each node, the sum of its neighbours' values, each times the weight of its link."""
        return embedding_bag(self.other, values.contiguous(), self.starts, mode="sum", per_sample_weights=link_weights)

    def mean(self, values: Tensor) -> Tensor:
        """The mean of each node's neighbours in (nodes, width); 0 without any."""
        return _Mean.apply(values, self)

    def max(self, values: Tensor) -> Tensor:
        """The maximum of each node's neighbours in (nodes, width); 0 without any."""
        return embedding_bag(self.other, values, self.starts, mode="max")

    @cached_property
    def _with_self(self) -> "Neighbours":
        return Neighbours(self._edges, self._nodes, self._device, self_loops=True)

    def attend(self, values: Tensor, as_owner: Tensor, as_other: Tensor) -> Tensor:
        """One head of attention: the sum of `values` over a node i and its neighbours j.

        Their weights are the softmax over j of LeakyReLU(as_owner[i] + as_other[j]).
        """
        links = self._with_self
        scores = leaky_relu(as_owner[links.owner] + as_other[links.other], _NEGATIVE_SLOPE)
        top = torch.zeros_like(as_owner).scatter_reduce_(0, links.owner, scores.detach(), "amax", include_self=False)
        weights = (scores - top[links.owner]).exp()
        totals = torch.zeros_like(as_owner).index_put((links.owner,), weights, accumulate=True)
        return links.weighted_sum(values, weights / totals[links.owner])


class _Mean(torch.autograd.Function):
    """Links are symmetric, so the gradient is a sum over the same rows, with no scatter and no sort."""

    @staticmethod
    def forward(context: Any, values: Tensor, neighbours: Neighbours) -> Tensor:
        context.neighbours = neighbours
        return neighbours.weighted_sum(values.detach(), neighbours.share)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.neighbours.weighted_sum(gradient, context.neighbours.share_back), None
