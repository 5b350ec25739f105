"""Models that rate each segment by itself: the paper's baselines, and a user's scikit-learn estimators.

scikit-learn only fits. What it learned is copied into plain arrays, which predict and are stored.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from segtrust._learn.stored import checked
from segtrust._learn.trees import Trees
from segtrust._runtime.errors import InputError
from segtrust.models.paper.copied import Copied, Linear
from segtrust.models.paper.two_tasks import Rater, Task, TwoTaskModel, known_targets
from segtrust.models.protocol import Graph

BASELINES = ("linear", "boosting")
PLUG_IN = "sklearn:"


class TabularModel(TwoTaskModel):
    """`estimators` are a user's, by task. A task without one gets the baseline that `spec` names, or boosting."""

    def __init__(self, spec: str, estimators: Mapping[Task, Any] | None = None) -> None:
        super().__init__(spec)
        self._estimators = estimators or {}

    @classmethod
    def plug_in(cls, given: Any) -> "TabularModel":
        from segtrust.models.paper import scikit

        estimators = scikit.by_task(given)
        return cls(PLUG_IN + "+".join(type(estimator).__name__ for estimator in estimators.values()), estimators)

    def _fit(self, task: Task, graphs: Sequence[Graph], groups: np.ndarray, seed: int, device: str) -> Rater:
        from segtrust.models.paper import scikit

        if self.spec not in BASELINES and not self._estimators:
            raise InputError(f"{self.spec} only names a stored model. To fit, pass the scikit-learn estimator itself.")
        estimator = self._estimators[task] if task in self._estimators else scikit.baseline(self.spec, task)
        targets, known = known_targets(graphs, task)
        return scikit.fit(estimator, task, np.concatenate([graph.features for graph in graphs])[known], targets, seed)

    def _restore(self, task: Task, state: Mapping[str, Any], features: int) -> Rater:
        if "trees" in state:
            return Copied(Trees.restore(state["trees"], features), bool(state["is_log_odds"]))
        return Copied(Linear(checked(state["linear"], np.float64, features + 1)), bool(state["is_log_odds"]))
