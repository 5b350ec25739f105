"""What the paper's models share: standardised features, and one separate rater for each of the two tasks."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

import numpy as np

from segtrust._learn.stored import checked
from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import together
from segtrust.models.protocol import Estimates, Graph, Needs, View

Task = Literal["p_false", "iou"]
TASKS: tuple[Task, Task] = ("p_false", "iou")


def target(iou: np.ndarray | None, task: Task) -> np.ndarray:
    """What a task learns from the true IoU, as float32. NaN stays NaN."""
    assert iou is not None, "training needs labelled graphs"
    return (iou if task == "iou" else np.where(np.isnan(iou), np.nan, iou == 0)).astype(np.float32)


def known_targets(graphs: Sequence[Graph], task: Task) -> tuple[np.ndarray, np.ndarray]:
    """The targets that are not NaN, and which of all the graphs' segments have one."""
    targets = np.concatenate([np.empty(0, np.float32), *(target(graph.iou, task) for graph in graphs)])
    known = ~np.isnan(targets)
    return targets[known], known


def varies(graphs: Sequence[Graph], task: Task) -> bool:
    """Whether the task has two different targets, so that there is something to learn."""
    targets, _ = known_targets(graphs, task)
    return bool((targets != targets[:1]).any())


class CollapseError(InputError):
    """Training gave nothing better than chance."""


class Rater(Protocol):
    """A fitted estimate of one task."""

    def rate(self, graph: Graph) -> np.ndarray:
        """A value for each segment of a standardised graph."""

    def state(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Constant:
    """The rater of a task whose targets were all the same."""

    value: float

    def rate(self, graph: Graph) -> np.ndarray:
        return np.full(len(graph.features), self.value)

    def state(self) -> dict[str, Any]:
        return {"constant": np.array([self.value], np.float32)}


@dataclass(frozen=True, eq=False)
class Standardiser:
    """Gives each feature mean 0 and deviation 1 on the fitting set."""

    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def fit(cls, graphs: Sequence[Graph]) -> "Standardiser":
        features = np.concatenate([graph.features for graph in graphs])
        mean, deviation = features.mean(0, np.float64), features.std(0, np.float64)
        # Rounding noise in a constant feature must not be blown up.
        deviation[deviation <= 1e-6 * np.abs(mean) + 1e-12] = 1
        return cls(mean.astype(np.float32), deviation.astype(np.float32))

    def __call__(self, graph: Graph) -> Graph:
        return replace(graph, features=((graph.features - self.mean) / self.deviation).astype(np.float32, copy=False))


class TwoTaskModel(ABC):
    """A `MetaModel` whose subclasses say how one task's rater is fitted and restored."""

    needs = Needs()

    def __init__(self, spec: str) -> None:
        self.spec = spec
        """The text from which `make_model` builds a model that can restore this one's state."""
        self.collapses = dict.fromkeys(TASKS, 0)
        """How many training runs collapsed and were thrown away."""

    def fit(self, graphs: Sequence[Graph], groups: np.ndarray, seed: int, device: str = "cpu") -> None:
        if not known_targets(graphs, "iou")[1].any():
            raise InputError("No predicted segment has a labelled pixel. Check the labels and the ignored value.")
        standardise = Standardiser.fit(graphs)
        graphs = [standardise(graph) for graph in graphs]

        def fit_task(task: Task) -> Rater:
            if varies(graphs, task):
                return self._fit(task, graphs, groups, seed, device)
            return Constant(known_targets(graphs, task)[0][0])

        self._standardise, self._raters = standardise, dict(zip(TASKS, together(fit_task, TASKS), strict=True))

    def predict(self, graph: Graph) -> Estimates:
        if not len(graph.features):
            return Estimates(*np.empty((2, 0), np.float32))
        graph = self._standardise(graph)
        return Estimates(*(self._raters[task].rate(graph).clip(0, 1).astype(np.float32) for task in TASKS))

    def rate(self, graph: View) -> np.ndarray:
        """Both estimates, and then the network's own probabilities in place of the estimated class shares."""
        return np.column_stack([*self.predict(graph), graph.probabilities])

    def state(self) -> dict[str, Any]:
        return vars(self._standardise) | {task: self._raters[task].state() for task in TASKS}

    def restore(self, state: Mapping[str, Any], features: int) -> None:
        self._standardise = Standardiser(
            *(checked(state[name], np.float32, features) for name in ("mean", "deviation"))
        )
        if self._standardise.deviation.min() <= 0:
            raise ValueError("a feature's deviation is not positive")
        self._raters = {
            task: Constant(checked(state[task]["constant"], np.float32, 1)[0])
            if "constant" in state[task]
            else self._restore(task, state[task], features)
            for task in TASKS
        }

    @abstractmethod
    def _fit(self, task: Task, graphs: Sequence[Graph], groups: np.ndarray, seed: int, device: str) -> Rater: ...

    @abstractmethod
    def _restore(self, task: Task, state: Mapping[str, Any], features: int) -> Rater: ...
