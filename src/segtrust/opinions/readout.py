"""Read-outs: small models from a patch's features to the classes of its cells."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from segtrust._learn.adam import Adam
from segtrust._learn.stored import checked
from segtrust._runtime.parallel import threads
from segtrust._runtime.torch_threads import limited_threads, one_thread
from segtrust.networks.onednn import linear
from segtrust.opinions.patches import SUBCELLS

_BATCH, _RATE, _DECAY, _WARM_STEPS = 512, 3e-3, 0.1, 20
_BALANCE = 0.5
"""Patches are drawn by their classes' frequency to the minus this power, so that rare classes are learned too."""
_MOST_PASSES = 8


class Recipe(NamedTuple):
    hidden: int
    """The width of a hidden layer beside the linear map."""
    steps: int
    dropout: float


TAUGHT = Recipe(256, 400, 0.4)
"""For labels."""
OWN = Recipe(0, 200, 0.5)
"""For the network's own predictions. A linear map cannot learn the network's accidents, so it disagrees with them."""


class Patches(NamedTuple):
    """Patches to learn from."""

    features: np.ndarray
    """(patches, features), float16."""
    shares: np.ndarray
    """(patches, cells, classes). They sum to less than 1 where pixels have no class."""
    weight: np.ndarray
    """How many patches each one stands for."""


class ReadOut(NamedTuple):
    """logits = x · direct + relu(x · first + first_bias) · second + bias, for each cell and class."""

    direct: Any
    bias: Any
    first: Any
    first_bias: Any
    second: Any

    def logits(self, features: np.ndarray) -> np.ndarray:
        """(slices, rows × SUBCELLS, columns × SUBCELLS, classes) from (slices, rows, columns, features)."""
        depth, rows, columns, width = features.shape
        if width != len(self.direct):
            raise ValueError("the read-out is for another backbone")
        with torch.inference_mode(), limited_threads(threads()):
            x = torch.from_numpy(features).reshape(-1, width).float()
            direct, bias, first, first_bias, second = map(torch.from_numpy, self)
            logits = linear(x, direct.T, bias).addmm_(linear(x, first.T, first_bias).relu_(), second).numpy()
        cells = logits.reshape(depth, rows, columns, SUBCELLS, SUBCELLS, -1).swapaxes(2, 3)
        return cells.reshape(depth, rows * SUBCELLS, columns * SUBCELLS, -1)

    def _forward(self, x: Any) -> Any:
        return self.bias.addmm(x, self.direct).addmm(self.first_bias.addmm(x, self.first).relu(), self.second)

    @classmethod
    def mean(cls, members: Sequence["ReadOut"]) -> "ReadOut":
        """One read-out that gives the mean of the members' logits."""
        direct, bias, first, first_bias, second = zip(*members, strict=True)
        hidden = np.concatenate(first, 1), np.concatenate(first_bias), np.concatenate(second) / len(members)
        return cls(np.mean(direct, 0), np.mean(bias, 0), *hidden)

    @classmethod
    def restore(cls, state: Mapping[str, Any], n_classes: int) -> "ReadOut":
        """Take back an `_asdict()` that may be hostile."""
        (width, hidden), outputs = checked(state["first"], np.float32, None, None).shape, SUBCELLS**2 * n_classes
        shapes = (width, outputs), (outputs,), (width, hidden), (hidden,), (hidden, outputs)
        parts = [checked(state[name], np.float32, *shape) for name, shape in zip(cls._fields, shapes, strict=True)]
        if max(np.abs(part).max(initial=0) for part in parts) > 1e6:
            raise ValueError("bad read-out")
        return cls(*parts)


def train(patches: Patches, rows: np.ndarray, recipe: Recipe, seed: Any) -> ReadOut:
    """Learn from these rows of the patches. Without any that has a class, all classes come out equally likely."""
    random, (_, cells, n_classes) = np.random.default_rng(seed), patches.shares.shape
    totals = patches.shares[rows].sum(1, np.float32)
    frequency = patches.weight[rows] @ totals + 1
    balance = frequency**-_BALANCE
    emphasis = totals @ balance
    chance = (emphasis * patches.weight[rows]).astype(float)
    width, outputs = patches.features.shape[1], cells * n_classes
    start = ReadOut(
        np.zeros((width, outputs)),
        np.tile(np.log(frequency * balance / (frequency @ balance)), cells),  # The steps are too few to find it.
        random.uniform(-1, 1, (width, recipe.hidden)) / width**0.5,
        np.zeros(recipe.hidden),
        random.uniform(-1, 1, (recipe.hidden, outputs)) / max(recipe.hidden, 1) ** 0.5,
    )
    if not chance.any():
        return ReadOut(*(np.zeros(part.shape, np.float32) for part in start))
    steps = min(recipe.steps, max(_MOST_PASSES * len(rows) // _BATCH, recipe.steps // 4))
    drawn = random.choice(len(rows), (steps, _BATCH), p=chance / chance.sum())
    some = patches.features[rows[:: len(rows) // 10_000 + 1]].astype(np.float32)
    mean, scale = some.mean(0), 1 / (some.std(0) + 1e-3)
    # Drawing a mask for each step would cost as much as the step.
    masks = (random.random((4 * _BATCH, width), np.float32) > recipe.dropout) * scale / np.float32(1 - recipe.dropout)

    with one_thread(), torch.inference_mode(False), torch.enable_grad():
        net = ReadOut(*(torch.tensor(part, dtype=torch.float32, requires_grad=True) for part in start))
        optimiser, features = Adam(net, _DECAY), torch.from_numpy(patches.features)
        for step, batch in enumerate(drawn):
            x = features[rows[batch]].float().sub_(torch.from_numpy(mean))
            x *= torch.from_numpy(masks[random.integers(3 * _BATCH) :][:_BATCH])
            targets = patches.shares[rows[batch]] * balance / emphasis[batch, None, None]
            # With the classes first, the softmax runs along long rows.
            logits = net._forward(x).view(-1, n_classes).T.contiguous()
            loss = -(logits.log_softmax(0) * torch.from_numpy(targets).reshape(-1, n_classes).T).sum() / _BATCH
            optimiser.step(torch.autograd.grad(loss, net), _RATE * min((step + 1) / _WARM_STEPS, 1 - step / steps))

    # Standardising, and the class frequencies that balancing hid, go into the weights.
    direct, bias, first, first_bias, second = (part.numpy(force=True) for part in net)
    direct, first = direct * scale[:, None], first * scale[:, None]
    bias = bias - mean @ direct - np.tile(np.log(balance), cells)
    return ReadOut(*(np.asarray(part, np.float32) for part in (direct, bias, first, first_bias - mean @ first, second)))
