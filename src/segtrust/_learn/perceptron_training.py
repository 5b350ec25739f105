"""Training perceptrons on sampled pixels, and calibrating them on pixels that they have not seen."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from segtrust._learn.adam import Adam
from segtrust._learn.logistic import fit_logistic
from segtrust._learn.perceptron import Perceptron
from segtrust._runtime.parallel import bounded_map
from segtrust._runtime.progress import track
from segtrust._runtime.torch_threads import one_thread

_SEEN_PIXELS, _FEWEST_EPOCHS, _MOST_EPOCHS = 1_000_000, 2, 6
"""A perceptron sees about so many. More fitted the training frames better, and left-out ones worse."""
_BATCH, _FEWEST_BATCHES = 1024, 20
_RATE, _DECAY = 1e-2, 0.2
_BLOCKS = 16
"""The two halves take turns over so many runs of pixels, so that few frames are in both."""
_CHUNK = 2**15
_UNCHANGED = np.array([1.0, 0.0, 0.0])
"""A calibration that changes nothing: the weights of the log-odds, of the first feature, and the intercept."""


class Examples(NamedTuple):
    """Sampled pixels, frame after frame."""

    features: np.ndarray
    """(pixels, features), float16 or 32. The first is a fair score by itself."""
    predicted: np.ndarray
    runner_up: np.ndarray
    wrong: np.ndarray
    weight: np.ndarray
    """How many pixels each one stands for."""


def train(
    examples: Examples,
    n_classes: int,
    widths: tuple[int, int],
    seed: int,
    noise: Any = 0.0,
    hidden_columns: Sequence[Any] = (False,),
    device: str = "cpu",
) -> list[Perceptron]:
    """A calibrated perceptron for each mask in `hidden_columns`, which ignores those columns.

    `noise` is added to the standardised columns in training. For each mask, two more perceptrons each learn
    from half of the frames and rate the other half. The calibration is fitted on those ratings.
    """
    start, rows = _untrained(examples.features, n_classes, widths, seed), np.arange(len(examples.wrong))
    halves = [rows[rows * _BLOCKS // len(rows) % 2 == half] for half in (0, 1)]

    def run(job: tuple[Any, np.ndarray]) -> Perceptron:
        mask, training_rows = job
        scale = np.where(mask, 0, start.scale)
        with one_thread(), torch.inference_mode(False), torch.enable_grad():
            return _trained(start._replace(scale=scale), examples, training_rows, noise * (scale > 0), seed, device)

    jobs = [(mask, part) for part in (rows, *halves) for mask in hidden_columns]
    nets = list(track(bounded_map(run, jobs), "Learning pixel errors", len(jobs)))
    by_mask = [nets[i :: len(hidden_columns)] for i in range(len(hidden_columns))]
    return list(bounded_map(lambda its_nets: _calibrated(its_nets, halves, examples), by_mask))


def _calibrated(nets: Sequence[Perceptron], halves: Sequence[np.ndarray], examples: Examples) -> Perceptron:
    """`nets[0]`, with the calibration that suits the two others on the halves that they did not train on."""
    design = np.ones((3, len(examples.wrong))).T
    for net, half in zip(nets[1:], halves[::-1], strict=True):
        for part in np.split(half, range(_CHUNK, len(half), _CHUNK)):
            features = examples.features[part].astype(np.float32)
            design[part, 0] = net.log_odds(features, examples.predicted[part], examples.runner_up[part])
    net = nets[0]
    design[:, 1] = (examples.features[:, 0] - net.mean[0]) * net.scale[0]
    blend = fit_logistic(design, examples.wrong, _UNCHANGED, 1.0, examples.weight / examples.weight.mean())
    # With twice the frames a perceptron overshoots half as much: a slope s for the halves means 2s / (1 + s).
    blend = (_UNCHANGED + (blend - _UNCHANGED) / (1 + max(blend[0], 0))).astype(np.float32)
    return net._replace(last=blend[0] * net.last, direct=blend[0] * net.direct + blend[1:])


def _untrained(features: np.ndarray, n_classes: int, widths: tuple[int, int], seed: int) -> Perceptron:
    rng, some = np.random.default_rng(seed), features[:: len(features) // 30_000 + 1].astype(np.float64)
    spread, (wide, narrow) = some.std(0), widths
    scale = np.where(spread > 1e-4, 1 / np.maximum(spread, 1e-4), 0)

    def drawn(*shape: int) -> np.ndarray:
        return rng.uniform(-1, 1, shape) / math.sqrt(shape[0])

    embedding = np.zeros((n_classes, wide))
    parts = drawn(len(scale), wide), embedding, embedding, drawn(wide, narrow), np.zeros(narrow), drawn(narrow)
    return Perceptron(*(np.array(part, np.float32) for part in (some.mean(0), scale, *parts, [1, -1])))


def _trained(
    start: Perceptron, examples: Examples, rows: np.ndarray, noise: np.ndarray, seed: int, device: str
) -> Perceptron:
    if not len(rows):
        return start
    rng, net = np.random.default_rng(seed), Perceptron(*(torch.tensor(part, device=device) for part in start))
    features, predicted, runner_up, wrong = (torch.as_tensor(part, device=device) for part in examples[:4])
    size = min(_BATCH, -(-len(rows) // _FEWEST_BATCHES))
    batches = len(rows) // size
    epochs = min(max(round(_SEEN_PIXELS / len(examples.wrong)), _FEWEST_EPOCHS), _MOST_EPOCHS)
    optimiser = Adam([part.requires_grad_() for part in net[2:]], _DECAY)
    # Drawing noise for each step would cost as much as the step.
    jitter = torch.tensor(rng.standard_normal((4 * size, len(noise))) * noise, dtype=torch.float32, device=device)
    for epoch in range(epochs):
        order = torch.as_tensor(rng.permutation(rows)[: batches * size], device=device)
        columns = (order, predicted[order].long(), runner_up[order].long(), wrong[order].float())
        for step, (batch, *classes, target) in enumerate(zip(*(c.view(batches, size) for c in columns), strict=True)):
            # The rate warms up over the first tenth of the steps, and decays along a cosine.
            done = (epoch + (step + 1) / batches) / epochs
            rate = _RATE * min(10 * done, 1) * math.cos(done * math.pi / 2) ** 2
            x = net.standardised(features.index_select(0, batch).float())
            x += jitter[rng.integers(3 * size) :][:size]
            loss = torch.nn.functional.binary_cross_entropy_with_logits(net.forward(x, *classes), target)
            optimiser.step(torch.autograd.grad(loss, net[2:]), rate)
    return Perceptron(*(part.numpy(force=True) for part in net))
