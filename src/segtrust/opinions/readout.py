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

_BATCH, _LEARNING_RATE, _WEIGHT_DECAY, _WARM_UP_STEPS = 512, 3e-3, 0.1, 20
_BALANCE = 0.5
"""Patches are drawn by their classes' frequency to the minus this power, so that rare classes are learned too."""
_MOST_EPOCHS, _FEWEST_STEPS = 8, 0.25
"""A small sample gets fewer steps than its recipe's, lest it be learned by heart, but at least this share of them."""
_PATCHES_FOR_MOMENTS = 10_000
"""So many give each feature's mean and standard deviation."""
_LEAST_STD = 1e-3
_DROPOUT_MASKS = 4 * _BATCH
"""Each step takes a random stretch of so many masks. Drawing new ones would cost as much as the step."""
_LARGEST_WEIGHT = 1e6
"""Training stays far below it. A file with a larger one is damaged, and could make logits infinite."""


class Recipe(NamedTuple):
    """How a read-out is trained."""

    hidden: int
    """The width of a hidden layer beside the linear map."""
    steps: int
    dropout: float


TAUGHT = Recipe(hidden=256, steps=400, dropout=0.4)
"""For labels."""
OWN = Recipe(hidden=0, steps=200, dropout=0.5)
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
    """logits = x · direct + relu(x · first + first_bias) · second + bias, for each cell and class.

    The fields are float32 arrays, or tensors during training.
    """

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
        if max(np.abs(part).max(initial=0) for part in parts) > _LARGEST_WEIGHT:
            raise ValueError("bad read-out")
        return cls(*parts)


def train(patches: Patches, rows: np.ndarray, recipe: Recipe, seed: Any) -> ReadOut:
    """Minimise a class-balanced cross-entropy on these rows of the patches, with dropout on the features.

    If none of the rows has a class, all classes come out equally likely.
    """
    random, cells = np.random.default_rng(seed), patches.shares.shape[1]
    class_shares = patches.shares[rows].sum(1, np.float32)
    frequency = patches.weight[rows] @ class_shares + 1
    class_weight = frequency**-_BALANCE
    patch_weight = class_shares @ class_weight
    chance = (patch_weight * patches.weight[rows]).astype(float)
    prior = np.log(frequency * class_weight / (frequency @ class_weight))
    initial = _initial(patches.features.shape[1], recipe.hidden, np.tile(prior, cells), random)
    if not chance.any():
        return ReadOut(*(np.zeros(part.shape, np.float32) for part in initial))
    steps = min(recipe.steps, max(_MOST_EPOCHS * len(rows) // _BATCH, int(_FEWEST_STEPS * recipe.steps)))
    batches = random.choice(len(rows), (steps, _BATCH), p=chance / chance.sum())
    some = patches.features[rows[:: len(rows) // _PATCHES_FOR_MOMENTS + 1]].astype(np.float32)
    mean, scale = some.mean(0), 1 / (some.std(0) + _LEAST_STD)
    is_kept = random.random((_DROPOUT_MASKS, len(mean)), np.float32) > recipe.dropout
    masks = is_kept * scale / np.float32(1 - recipe.dropout)

    with one_thread(), torch.inference_mode(False), torch.enable_grad():
        net = ReadOut(*(torch.tensor(part, dtype=torch.float32, requires_grad=True) for part in initial))
        optimiser, features = Adam(net, _WEIGHT_DECAY), torch.from_numpy(patches.features)
        for step, batch in enumerate(batches):
            x = features[rows[batch]].float().sub_(torch.from_numpy(mean))
            x *= torch.from_numpy(masks[random.integers(_DROPOUT_MASKS - _BATCH) :][:_BATCH])
            # A patch is drawn in proportion to its weight, so its loss must not be weighted by that again.
            targets = patches.shares[rows[batch]] * class_weight / patch_weight[batch, None, None]
            loss = _cross_entropy(net, x, torch.from_numpy(targets))
            rate = _LEARNING_RATE * min((step + 1) / _WARM_UP_STEPS, 1 - step / steps)
            optimiser.step(torch.autograd.grad(loss, net), rate)

    # The standardisation goes into the weights, and the bias undoes the class balance.
    direct, bias, first, first_bias, second = (part.numpy(force=True) for part in net)
    direct, first = direct * scale[:, None], first * scale[:, None]
    bias = bias - mean @ direct - np.tile(np.log(class_weight), cells)
    return ReadOut(*(np.asarray(part, np.float32) for part in (direct, bias, first, first_bias - mean @ first, second)))


def _initial(width: int, hidden: int, bias: np.ndarray, random: np.random.Generator) -> ReadOut:
    """The bias starts at the classes' log-frequencies, because the steps are too few to find them."""
    return ReadOut(
        direct=np.zeros((width, len(bias))),
        bias=bias,
        first=random.uniform(-1, 1, (width, hidden)) / width**0.5,
        first_bias=np.zeros(hidden),
        second=random.uniform(-1, 1, (hidden, len(bias))) / max(hidden, 1) ** 0.5,
    )


def _cross_entropy(net: ReadOut, x: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """The mean over (patches, features) `x`, with (patches, cells, classes) `targets`."""
    n_classes = targets.shape[-1]
    logits = net.bias.addmm(x, net.direct).addmm(net.first_bias.addmm(x, net.first).relu(), net.second)
    by_class = logits.view(-1, n_classes).T.contiguous()  # With the classes first, the softmax runs along long rows.
    return -(by_class.log_softmax(0) * targets.reshape(-1, n_classes).T).sum() / len(x)
