"""Training the default model's network, for a fixed number of steps: no held-out frame has a say in it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, silu
from torch.optim.adam import adam

from segtrust.models import gated
from segtrust.models.torch_threads import one_thread
from segtrust.models.views import View

P = dict(
    steps=1500,
    batch=384,
    rate=4e-3,
    decay=0.05,
    noise=0.1,
    drop=0.3,
    blind=0.3,
    aux=1.0,
    wi=1.0,
    passes=3,
    few=60,
    sw=0.0,
)
_LEARNED_FROM_ZERO = ("emphasis", "own", "rival", "prior", "bias")


def train(
    views: Sequence[View], scaling: np.ndarray, classes: int, image_columns: int, seed: int, device: str
) -> dict[str, np.ndarray]:
    random = np.random.default_rng(seed)
    shapes = gated.weight_shapes(scaling.shape[1], classes, views[0].slots.shape[1])
    segments = sum(len(each.sizes) for view in views for each in (view, *view.variants))
    size = min(P["batch"], max(segments // 100, 16))
    steps = min(max(P["passes"] * segments // size, P["few"]), P["steps"])
    with one_thread(), torch.inference_mode(False), torch.enable_grad():
        flat = torch.tensor(
            np.concatenate([_initial(name, shape, random).ravel() for name, shape in shapes.items()]),
            dtype=torch.float32,
            device=device,
        )
        parts = flat.split([math.prod(shape) for shape in shapes.values()])
        weights = {name: part.view(shapes[name]).requires_grad_() for name, part in zip(shapes, parts, strict=True)}
        first, second, count = torch.zeros_like(flat), torch.zeros_like(flat), flat.new_zeros(())
        noise = _Noise(random, 8 * size * max(scaling.shape[1], gated.WIDTH), device)
        operations = gated.Operations(
            torch.addmm, noise.gate, lambda table, rows: table.index_select(0, rows), _node_means
        )
        for step, batch in zip(range(steps), _batches(views, size, random), strict=False):
            inputs, targets = _stack(batch, scaling, classes, image_columns, random, device)
            inputs = inputs._replace(features=inputs.features.add(noise.like(inputs.features), alpha=P["noise"]))
            loss = _loss(gated.forward(weights, inputs, operations), targets) / size
            gradient = torch.cat([part.reshape(-1) for part in torch.autograd.grad(loss, list(weights.values()))])
            gradient *= (5 / gradient.norm()).clamp(max=1)
            rate = P["rate"] * min((step + 1) / (0.1 * steps), (steps - step) / (0.9 * steps))
            adam(
                [flat],
                [gradient],
                [first],
                [second],
                [],
                [count],
                fused=True,
                decoupled_weight_decay=True,
                lr=rate,
                beta1=0.9,
                beta2=0.99,
                eps=1e-8,
                weight_decay=P["decay"],
                amsgrad=False,
                maximize=False,
            )
    return {name: weight.numpy(force=True).copy() for name, weight in weights.items()}


def _initial(name: str, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    return (
        np.zeros(shape) if name.startswith(_LEARNED_FROM_ZERO) else random.uniform(-1, 1, shape) / math.sqrt(shape[0])
    )


class _Noise:
    """Normal noise, cut from one long draw: drawing it anew would cost as much as the step."""

    def __init__(self, random: np.random.Generator, length: int, device: str) -> None:
        self._random, self._values = random, torch.as_tensor(random.standard_normal(length, np.float32), device=device)
        self._factors = 1 + P["drop"] * self._values

    def like(self, other: Tensor, values: Tensor | None = None) -> Tensor:
        start = self._random.integers(len(self._values) - other.numel())
        return (self._values if values is None else values)[start : start + other.numel()].view(other.shape)

    def gate(self, both: Tensor) -> Tensor:
        left, right = both.chunk(2, 1)
        return silu(left) * right * self.like(left, self._factors)


def _node_means(hidden: Tensor, inputs: gated.Inputs) -> Tensor:
    # A product, because index_add sums in no fixed order on a GPU.
    shares = hidden.new_zeros(inputs.nodes, len(hidden)).scatter_(0, inputs.node[None], inputs.weight[None])
    return shares @ hidden


def _batches(views: Sequence[View], size: int, random: np.random.Generator) -> Iterator[list[tuple[View, np.ndarray]]]:
    """Rows of a few frames, `size` to twice that in all. Each epoch takes every frame's next variant."""
    batch, count, turn = [], 0, 0
    while True:
        for index in random.permutation(len(views)):
            versions = (views[index], *views[index].variants)
            view = versions[(index + turn) % len(versions)]
            rows = np.arange(len(view.sizes))
            batch.append((view, rows if len(rows) <= size // 2 else random.choice(rows, size // 2, replace=False)))
            count += len(batch[-1][1])
            if count >= size:
                yield batch
                batch, count = [], 0
        turn += 1


def _stack(
    batch: list[tuple[View, np.ndarray]],
    scaling: np.ndarray,
    classes: int,
    image_columns: int,
    random: np.random.Generator,
    device: str,
) -> tuple[gated.Inputs, Tensor]:
    def column(name: str) -> np.ndarray:
        return np.concatenate([getattr(view, name)[rows] for view, rows in batch])

    frame = np.arange(len(batch)).repeat([len(rows) for _, rows in batch])
    features, own, iou, shares = (
        gated.scaled(column("features"), scaling),
        column("classes"),
        column("iou"),
        column("shares"),
    )
    # Some frames go without their image, so that one network serves both cases.
    features[(random.random(len(batch)) < P["blind"])[frame], features.shape[1] - image_columns :] = 0
    node, weight, nodes = gated.class_nodes(frame * classes + own, column("sizes"))
    known = ~np.isnan(iou) * (column("sizes").clip(max=2000) / 20) ** P["sw"]
    targets = np.column_stack([known, iou == 0, np.nan_to_num(iou), shares, (1 - shares.sum(1)).clip(0)]).astype(
        np.float32
    )
    arrays = (features, own, column("runner_up"), node, weight)
    return gated.Inputs(*(torch.as_tensor(array, device=device) for array in arrays), nodes), torch.as_tensor(
        targets, device=device
    )


def _loss(outputs: Tensor, targets: Tensor) -> Tensor:
    known, shares = targets[:, :1], targets[:, 3:]
    estimates = binary_cross_entropy_with_logits(
        outputs[:, :2], targets[:, 1:3], known * torch.tensor([1, P["wi"]]), reduction="sum"
    )
    return estimates + P["aux"] * cross_entropy(outputs[:, 2 : 2 + shares.shape[1]], shares * known, reduction="sum")
