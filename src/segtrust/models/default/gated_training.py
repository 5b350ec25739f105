"""Training the default model's network, for a fixed number of steps: no held-out frame has a say in it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, silu

from segtrust._learn.adam import Adam
from segtrust._runtime.torch_threads import one_thread
from segtrust.models.default import gated
from segtrust.models.protocol import View

_BATCH, _PASSES, _FEWEST_STEPS, _MOST_STEPS = 384, 4, 60, 900
"""More steps gained a little on street scenes, and lost as much on the other workloads."""
_RATE, _DECAY, _LARGEST_GRADIENT = 7e-3, 0.5, 5.0
_SEGMENT_NOISE, _NODE_NOISE, _HIDDEN_NOISE = 0.3, 0.25, 0.3
"""Noise that a whole class node shares keeps the network from learning frames by heart."""
_WITHOUT_IMAGE = 0.3
"""The share of frames that go without their image, so that one network serves both cases."""
_TASK_WEIGHTS = (1.0, 4.0)
"""Of the losses for p_false and for the IoU, beside 1 for the class shares."""
_USUAL_SEGMENT, _LARGE_SEGMENT, _SIZE_POWER = 20, 2000, 0.1
"""A perturbation hardly changes a large segment, so its copies weigh less than those of a small one."""
_WARM_UP = 0.1
"""The rate rises over this share of the steps, and then falls to 0."""
_FEWEST_BATCHES, _SMALLEST_BATCH = 100, 16
"""With few segments, batches shrink so that a pass still takes many steps."""
_START_AT_ZERO = ("emphasis", "own", "rival", "prior", "bias")

Batch = list[tuple[View, np.ndarray | slice]]
"""Frames, each with some of its rows."""


def train(
    views: Sequence[View], scaling: np.ndarray, class_rows: np.ndarray, image_columns: int, seed: int, device: str
) -> dict[str, np.ndarray]:
    """`class_rows` are each class's row in the weights that differ by class."""
    random = np.random.default_rng(seed)
    shapes = gated.weight_shapes(scaling.shape[1], class_rows.max() + 1, views[0].slots.shape[1])
    start = np.concatenate([_initial(name, shape, random) for name, shape in shapes.items()])
    segments = sum(len(each.sizes) for view in views for each in (view, *view.variants))
    size = min(_BATCH, max(segments // _FEWEST_BATCHES, _SMALLEST_BATCH))
    steps = min(max(_PASSES * segments // size, _FEWEST_STEPS), _MOST_STEPS) if segments else 0
    with one_thread(), torch.inference_mode(False), torch.enable_grad():
        flat = torch.tensor(start, dtype=torch.float32, device=device)
        parts = flat.split([math.prod(shape) for shape in shapes.values()])
        weights = {name: part.view(shapes[name]).requires_grad_() for name, part in zip(shapes, parts, strict=True)}
        optimiser = Adam([flat], decay=_DECAY, beta2=0.99)
        noise = _Noise(random, 8 * size * max(scaling.shape[1], gated.WIDTH), device)
        operations = gated.Operations(torch.addmm, noise.gate, _rows, _node_means)
        for step, batch in zip(range(steps), _batches(views, size, random), strict=False):
            inputs, targets = _stack(batch, scaling, class_rows, image_columns, random, device)
            loss = _loss(gated.forward(weights, noise.disturb(inputs), operations), targets) / size
            gradient = torch.cat([part.reshape(-1) for part in torch.autograd.grad(loss, list(weights.values()))])
            gradient *= (_LARGEST_GRADIENT / gradient.norm()).clamp(max=1)
            optimiser.step(
                [gradient], _RATE * min((step + 1) / (_WARM_UP * steps), (steps - step) / ((1 - _WARM_UP) * steps))
            )
    return {name: weight.numpy(force=True).copy() for name, weight in weights.items()}


def _initial(name: str, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    reach = 0 if name in _START_AT_ZERO else 1 / math.sqrt(shape[0])
    return random.uniform(-reach, reach, math.prod(shape))


class _Noise:
    """Normal noise, cut from one long draw: drawing it anew would cost as much as the step."""

    def __init__(self, random: np.random.Generator, length: int, device: str) -> None:
        self._random, self._values = random, torch.as_tensor(random.standard_normal(length, np.float32), device=device)
        self._factors = 1 + _HIDDEN_NOISE * self._values

    def _cut(self, values: Tensor, rows: int, columns: int) -> Tensor:
        start = self._random.integers(len(values) - rows * columns)
        return values[start : start + rows * columns].view(rows, columns)

    def disturb(self, inputs: gated.Segments) -> gated.Segments:
        rows, columns = inputs.features.shape
        features = inputs.features.add(self._cut(self._values, rows, columns), alpha=_SEGMENT_NOISE)
        shared = self._cut(self._values, inputs.nodes, columns).index_select(0, inputs.node)
        return inputs._replace(features=features.add_(shared, alpha=_NODE_NOISE))

    def gate(self, both: Tensor) -> Tensor:
        left, right = both.chunk(2, 1)
        return silu(left) * right * self._cut(self._factors, *left.shape)


def _rows(table: Tensor, rows: Tensor) -> Tensor:
    # On a GPU, the gradient of index_select sums in no fixed order.
    return table[rows] if table.is_cuda else table.index_select(0, rows)


def _node_means(hidden: Tensor, inputs: gated.Segments) -> Tensor:
    return hidden.new_zeros(inputs.nodes, len(hidden)).scatter_(0, inputs.node[None], inputs.weight[None]) @ hidden


def _batches(views: Sequence[View], size: int, random: np.random.Generator) -> Iterator[Batch]:
    """Batches of `size` rows or up to half as many more. Each epoch takes every frame's next variant."""
    batch, count, turn = [], 0, 0
    while True:
        for index in random.permutation(len(views)):
            versions = (views[index], *views[index].variants)
            view = versions[(index + turn) % len(versions)]
            rows = len(view.sizes)
            batch.append((view, slice(None) if rows <= size // 2 else random.choice(rows, size // 2, replace=False)))
            count += min(rows, size // 2)
            if count >= size:
                yield batch
                batch, count = [], 0
        turn += 1


def _stack(
    batch: Batch,
    scaling: np.ndarray,
    class_rows: np.ndarray,
    image_columns: int,
    random: np.random.Generator,
    device: str,
) -> tuple[gated.Segments, Tensor]:
    """The inputs, and for each row: its weight, whether it is false, its IoU, its slots' shares and the rest."""
    features, own, runner_up, sizes, iou, shares = (
        np.concatenate([getattr(view, name)[rows] for view, rows in batch])
        for name in ("features", "classes", "runner_up", "sizes", "iou", "shares")
    )
    frame = np.arange(len(batch)).repeat([len(view.sizes[rows]) for view, rows in batch])
    features = gated.scaled(features, scaling)
    features[(random.random(len(batch)) < _WITHOUT_IMAGE)[frame], features.shape[1] - image_columns :] = 0
    node, in_node, nodes = gated.class_nodes(frame * len(class_rows) + own, sizes)
    weight = ~np.isnan(iou) * (sizes.clip(max=_LARGE_SEGMENT) / _USUAL_SEGMENT) ** -_SIZE_POWER
    targets = np.column_stack([weight, iou == 0, np.nan_to_num(iou), shares, (1 - shares.sum(1)).clip(0)])
    tensors = (
        torch.as_tensor(array, device=device)
        for array in (features, class_rows[own], class_rows[runner_up], node, in_node)
    )
    return gated.Segments._make([*tensors, nodes]), torch.as_tensor(targets, dtype=torch.float32, device=device)


def _loss(outputs: Tensor, targets: Tensor) -> Tensor:
    weight, estimates, shares = targets[:, :1], targets[:, 1:3], targets[:, 3:]
    both = weight * weight.new_tensor(_TASK_WEIGHTS)
    loss = binary_cross_entropy_with_logits(outputs[:, :2], estimates, both, reduction="sum")
    return loss + cross_entropy(outputs[:, 2 : 2 + shares.shape[1]], shares * weight, reduction="sum")
