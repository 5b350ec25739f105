"""One run of the paper's recipe: Adam on the mean squared error, ten frames a step, keeping the best epoch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, inf
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, mse_loss

from segtrust._learn.adam import Adam
from segtrust._runtime.parallel import spans, together
from segtrust._runtime.torch_threads import one_thread
from segtrust.models.paper.layers import Batch, Stack, initial_weights, weight_count
from segtrust.models.paper.specs import Architecture
from segtrust.models.paper.two_tasks import Task, known_targets
from segtrust.models.protocol import Graph

Result = TypeVar("Result")

BATCH_FRAMES = 10
_CHANCE = 0.98
"""A loss above this share of the best constant's is no better than chance."""
_PATIENCE = 40
"""So many epochs in a row at chance end a run."""
_IMPROVEMENT = 0.99
"""An epoch replaces the kept one if its validation cross-entropy is below this share of that one's.

Validation frames often resemble training frames, which flatters overfitted epochs. The margin, and a loss that
punishes confident mistakes, both favour earlier ones.
"""
_LEAST_WORK_TO_SHARE = 6e7
"""Segments times weights. A smaller step is not cut into shards."""
_SEGMENTS_PER_PAIR = 2000
"""A batch gets two shards for every so many segments: an even number, so that two threads share them equally."""


def _shards_per_batch(architecture: Architecture, graphs: Sequence[Graph], device: str) -> int:
    """Into how many cache-sized parts a batch is cut, for threads to share.

    The number of threads plays no part here, and so none in the trained weights.
    """
    segments = BATCH_FRAMES * np.mean([len(graph.features) for graph in graphs])
    if device != "cpu" or segments * weight_count(architecture, graphs[0].features.shape[1]) < _LEAST_WORK_TO_SHARE:
        return 1
    return 2 * ceil(segments / _SEGMENTS_PER_PAIR)


@dataclass(frozen=True)
class _Shard:
    """Some frames of a batch with their targets. Each is worked on by one thread."""

    batch: Batch
    targets: Tensor
    known: Tensor
    """1 for a segment with a target. For the others it is 0, and so is their entry in `targets`."""
    count: int

    def squared_error(self, stack: Stack) -> Tensor:
        return mse_loss(stack(self.batch) * self.known, self.targets, reduction="sum")

    def cross_entropy(self, stack: Stack) -> Tensor:
        estimates = stack(self.batch).nan_to_num().clamp(1e-6, 1 - 1e-6)
        return binary_cross_entropy(estimates, self.targets, self.known, reduction="sum")


class Run:
    """Trains one network on standardised graphs, epoch by epoch. `validation` only chooses the epoch to keep."""

    @torch.inference_mode(False)
    def __init__(
        self,
        architecture: Architecture,
        task: Task,
        training: Sequence[Graph],
        validation: Sequence[Graph],
        random: np.random.Generator,
        device: str,
    ) -> None:
        self._architecture, self._task, self._random, self._device = architecture, task, random, device
        self._features = training[0].features.shape[1]
        self._weights = torch.as_tensor(initial_weights(architecture, self._features, random), device=device)
        self._stack = Stack(architecture, self._features, self._weights)
        self._leaves = [tensor.requires_grad_() for layer in self._stack.tensors for tensor in layer]
        self._adam = Adam([self._weights])
        # Frames are dealt into batches once; each epoch shuffles the batches.
        self._batches = self._deal(training)
        self._validation = [shard for batch in self._deal(validation) for shard in batch]
        targets, _ = known_targets(training, task)
        self._constant_error = len(targets) * targets.var(dtype=np.float64)
        self._epochs_at_chance = 0
        self._best_loss = inf
        self._best: Tensor | None = None

    def _deal(self, graphs: Sequence[Graph]) -> list[list[_Shard]]:
        graphs = [graphs[i] for i in self._random.permutation(len(graphs))]
        parts = _shards_per_batch(self._architecture, graphs, self._device)
        count = ceil(len(graphs) / BATCH_FRAMES)
        batches = [[self._shard(part) for part in _balanced(graphs[i::count], parts)] for i in range(count)]
        return [batch for batch in batches if any(shard.count for shard in batch)]

    def _shard(self, graphs: Sequence[Graph]) -> _Shard:
        targets, known = known_targets(graphs, self._task)
        columns = np.zeros((2, len(known)), np.float32)
        columns[0, known], columns[1, known] = targets, 1
        padded, mask = torch.as_tensor(columns, device=self._device)
        return _Shard(Batch(graphs, self._architecture.edges, self._device), padded, mask, len(targets))

    @property
    def stalled(self) -> bool:
        """Whether the network has been at chance, or NaN, for so long that more epochs are wasted."""
        return self._epochs_at_chance >= _PATIENCE

    @torch.inference_mode(False)
    def epoch(self) -> None:
        with one_thread():
            errors = [self._step(self._batches[i]) for i in self._random.permutation(len(self._batches))]
            if not torch.stack(errors).sum().item() < _CHANCE * self._constant_error:
                self._epochs_at_chance += 1
                return
            self._epochs_at_chance = 0
            loss = self._total(_Shard.cross_entropy, self._weights, self._validation)
            if loss < _IMPROVEMENT * self._best_loss:
                self._best_loss, self._best = loss, self._weights.clone()

    def best_weights(self) -> np.ndarray | None:
        """The weights of the kept epoch, or None if the run collapsed."""
        if self.stalled or self._best is None:
            return None
        # An epoch's running loss does not show a collapse in its last steps.
        error = self._total(_Shard.squared_error, self._best, [shard for batch in self._batches for shard in batch])
        return self._best.cpu().numpy() if error < (1 + _CHANCE) / 2 * self._constant_error else None

    def _total(self, loss: Callable[[_Shard, Stack], Tensor], weights: Tensor, shards: list[_Shard]) -> float:
        stack = Stack(self._architecture, self._features, weights)
        return torch.stack(_across_threads(lambda shard: loss(shard, stack), shards)).sum().item()

    def _step(self, shards: list[_Shard]) -> Tensor:
        """One step of Adam. Returns the batch's summed squared error."""
        (error, gradient), *others = _across_threads(self._gradient, shards)
        for other_error, other_gradient in others:
            error += other_error
            gradient += other_gradient
        gradient /= sum(shard.count for shard in shards)
        self._adam.step([gradient], self._architecture.rate)
        return error

    def _gradient(self, shard: _Shard) -> tuple[Tensor, Tensor]:
        error = shard.squared_error(self._stack)
        return error.detach(), torch.cat([part.reshape(-1) for part in torch.autograd.grad(error, self._leaves)])


def _balanced(graphs: Sequence[Graph], count: int) -> list[list[Graph]]:
    """At most `count` parts with about as many segments each."""
    parts: list[list[Graph]] = [[] for _ in range(count)]
    for graph in sorted(graphs, key=lambda graph: -len(graph.features)):
        min(parts, key=lambda part: sum(len(member.features) for member in part)).append(graph)
    return [part for part in parts if part]


def _across_threads(work: Callable[[_Shard], Result], shards: list[_Shard]) -> list[Result]:
    def run(span: tuple[int, int]) -> list[Result]:
        with one_thread():
            return [work(shard) for shard in shards[slice(*span)]]

    return [result for results in together(run, spans(len(shards), 10**9)) for result in results]
