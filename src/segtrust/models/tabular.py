"""Models that rate each segment by itself: the paper's baselines, and a user's scikit-learn estimators.

scikit-learn only fits. What it learned is copied into plain arrays, which predict and are stored.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from segtrust.errors import InputError
from segtrust.models.protocol import Graph
from segtrust.models.stored import checked
from segtrust.models.trees import Trees
from segtrust.models.two_tasks import Rater, Task, TwoTaskModel, known_targets

BASELINES = ("linear", "boosting")
PLUG_IN = "sklearn:"


@dataclass(frozen=True, eq=False)
class Linear:
    weights: np.ndarray
    """A weight per feature, then the intercept."""

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return np.einsum("sf,f->s", rows, self.weights[:-1]) + self.weights[-1]


@dataclass(frozen=True)
class Copied:
    """A fitted estimator as plain arrays."""

    score: Linear | Trees
    is_log_odds: bool

    def rate(self, graph: Graph) -> np.ndarray:
        score = self.score.predict(graph.features)
        return np.exp(-np.logaddexp(0, -score)) if self.is_log_odds else score

    def state(self) -> dict[str, Any]:
        arrays = {"trees": self.score.state()} if isinstance(self.score, Trees) else {"linear": self.score.weights}
        return arrays | {"is_log_odds": self.is_log_odds}


class TabularModel(TwoTaskModel):
    """`estimators` are a user's, by task. A task without one gets the baseline that `spec` names, or boosting."""

    def __init__(self, spec: str, estimators: Mapping[Task, Any] | None = None) -> None:
        super().__init__(spec)
        self._estimators = estimators or {}

    @classmethod
    def plug_in(cls, given: Any) -> "TabularModel":
        from segtrust.models import scikit

        estimators = scikit.by_task(given)
        return cls(PLUG_IN + "+".join(type(estimator).__name__ for estimator in estimators.values()), estimators)

    def _fit(self, task: Task, graphs: Sequence[Graph], groups: np.ndarray, seed: int, device: str) -> Rater:
        from segtrust.models import scikit

        if self.spec not in BASELINES and not self._estimators:
            raise InputError(f"{self.spec} only names a stored model. To fit, pass the scikit-learn estimator itself.")
        estimator = self._estimators[task] if task in self._estimators else scikit.baseline(self.spec, task)
        targets, known = known_targets(graphs, task)
        return scikit.fit(estimator, task, np.concatenate([graph.features for graph in graphs])[known], targets, seed)

    def _restore(self, task: Task, state: Mapping[str, Any], features: int) -> Rater:
        if "trees" in state:
            return Copied(Trees.restore(state["trees"], features), bool(state["is_log_odds"]))
        return Copied(Linear(checked(state["linear"], np.float64, features + 1)), bool(state["is_log_odds"]))
