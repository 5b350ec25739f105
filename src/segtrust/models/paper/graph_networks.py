"""The paper's graph networks as a meta-model: one for `p_false` and one for the IoU."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import torch

from segtrust._learn.folds import last_fold
from segtrust._learn.stored import checked
from segtrust._runtime.errors import InputError
from segtrust._runtime.torch_threads import one_thread
from segtrust.models.paper.layers import Batch, Stack, weight_count
from segtrust.models.paper.specs import Architecture
from segtrust.models.paper.training import Run
from segtrust.models.paper.two_tasks import TASKS, CollapseError, Rater, Task, TwoTaskModel, known_targets, varies
from segtrust.models.protocol import Graph

_ATTEMPTS, _SLOWDOWN = 4, 4
"""A run that collapses is repeated from new weights, with its learning rate divided by the second."""
_INNER_FOLDS = 8
"""The last of so many parts of the training frames chooses the epoch, where the paper lets its test frames choose."""


@dataclass(frozen=True, eq=False)
class Trained:
    """One network's weights. It predicts on the CPU, wherever it was trained."""

    architecture: Architecture
    weights: np.ndarray

    def rate(self, graph: Graph) -> np.ndarray:
        with one_thread():
            stack = Stack(self.architecture, graph.features.shape[1], torch.from_numpy(self.weights))
            return stack(Batch([graph], self.architecture.edges, "cpu")).numpy()

    def state(self) -> dict[str, Any]:
        return {"weights": self.weights}


class GraphNetworks(TwoTaskModel):
    """A graph network for each task, trained again at a lower rate if it collapses."""

    def __init__(self, spec: str, architectures: Mapping[Task, Architecture]) -> None:
        super().__init__(spec)
        self._architectures = architectures

    def _fit(self, task: Task, graphs: Sequence[Graph], groups: np.ndarray, seed: int, device: str) -> Rater:
        check_device(device)
        training, validation = _split(graphs, groups, task)
        architecture = self._architectures[task]
        random = np.random.default_rng([seed, TASKS.index(task)])
        for attempt in range(_ATTEMPTS):
            if attempt:
                slower = replace(architecture, rate=architecture.rate / _SLOWDOWN)
                logging.getLogger("segtrust").warning(
                    f"{architecture} collapsed for {task}. Training {slower} instead."
                )
                architecture = slower
            run = Run(architecture, task, training, validation, random, device)
            for _ in range(architecture.epochs):
                run.epoch()
                if run.stalled:
                    break
            if (weights := run.best_weights()) is not None:
                return Trained(architecture, weights)
            self.collapses[task] += 1
        raise CollapseError(
            f"The model {self.spec} collapsed: in {_ATTEMPTS} runs at falling learning rates it estimated {task} "
            "no better than a constant. Choose another model, such as linear, or more frames or epochs."
        )

    def _restore(self, task: Task, state: Mapping[str, Any], features: int) -> Rater:
        architecture = self._architectures[task]
        return Trained(architecture, checked(state["weights"], np.float32, weight_count(architecture, features)))


def check_device(device: str) -> None:
    gpus = [f"cuda:{i}" for i in range(torch.cuda.device_count())]
    if device not in (usable := ["cpu", "cuda", *gpus] if gpus else ["cpu"]):
        raise InputError(f"The device {device!r} is not available here. Choose {', '.join(usable)}.")


def _split(graphs: Sequence[Graph], groups: np.ndarray, task: Task) -> tuple[Sequence[Graph], Sequence[Graph]]:
    """Graphs to train on, and whole groups that choose the epoch. Data too small to split serves for both."""
    held = last_fold(groups, _INNER_FOLDS)
    training, validation = list(compress(graphs, ~held)), list(compress(graphs, held))
    if varies(training, task) and known_targets(validation, task)[1].any():
        return training, validation
    return graphs, graphs
