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
from segtrust.parallel import threads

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


@dataclass(frozen=True)
class Live:
    """A fitted estimator that has no copy in plain arrays. It predicts, but cannot be stored."""

    estimator: Any
    task: Task

    def rate(self, graph: Graph) -> np.ndarray:
        rows = graph.features.astype(np.float64)
        return self.estimator.predict_proba(rows)[:, 1] if self.task == "p_false" else self.estimator.predict(rows)

    def state(self) -> dict[str, Any]:
        raise InputError(
            f"This {type(self.estimator).__name__} cannot be stored as plain arrays, and model files hold no pickles. "
            "Use it without saving, or plug in a linear model, a tree, a forest or gradient boosting."
        )


class TabularModel(TwoTaskModel):
    """`estimators` are a user's, by task. A task without one gets the baseline that `spec` names, or boosting."""

    def __init__(self, spec: str, estimators: Mapping[Task, Any] | None = None) -> None:
        super().__init__(spec)
        self._estimators = estimators or {}

    @classmethod
    def plug_in(cls, given: Any) -> "TabularModel":
        """Wrap a scikit-learn classifier (for `p_false`), a regressor (for the IoU), or a pair of them."""
        from sklearn.base import BaseEstimator, is_classifier, is_regressor

        estimators: dict[Task, Any] = {}
        for estimator in given if isinstance(given, tuple | list) and given else [given]:
            if not isinstance(estimator, BaseEstimator) or not (is_classifier(estimator) or is_regressor(estimator)):
                raise InputError(
                    "A model is a name, a spec, a scikit-learn classifier or regressor, or a pair of the two, "
                    f"not {estimator!r}."
                )
            task: Task = "p_false" if is_classifier(estimator) else "iou"
            if task in estimators:
                raise InputError("A pair of estimators must be one classifier and one regressor.")
            if task == "p_false" and not hasattr(estimator, "predict_proba"):
                raise InputError(
                    f"{type(estimator).__name__} has no predict_proba for p_false. Wrap it in CalibratedClassifierCV."
                )
            estimators[task] = estimator
        return cls(PLUG_IN + "+".join(type(estimator).__name__ for estimator in estimators.values()), estimators)

    def _fit(self, task: Task, graphs: Sequence[Graph], groups: np.ndarray, seed: int, device: str) -> Rater:
        from sklearn.base import clone
        from threadpoolctl import threadpool_limits

        if self.spec not in BASELINES and not self._estimators:
            raise InputError(f"{self.spec} only names a stored model. To fit, pass the scikit-learn estimator itself.")
        estimator = clone(self._estimators[task]) if task in self._estimators else _baseline(self.spec, task)
        unseeded = [
            key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None
        ]
        estimator.set_params(**dict.fromkeys(unseeded, seed))
        targets, known = known_targets(graphs, task)
        rows = np.concatenate([graph.features for graph in graphs])[known]
        with threadpool_limits(threads(), "openmp"):
            estimator.fit(rows.astype(np.float64), targets.astype(int if task == "p_false" else np.float64))
            return _copy(Live(estimator, task), rows[:: len(rows) // 2000 + 1])

    def _restore(self, task: Task, state: Mapping[str, Any], features: int) -> Rater:
        if "trees" in state:
            return Copied(Trees.restore(state["trees"], features), bool(state["is_log_odds"]))
        return Copied(Linear(checked(state["linear"], np.float64, features + 1)), bool(state["is_log_odds"]))


def _baseline(name: str, task: Task) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.linear_model import LogisticRegression, Ridge

    if name == "linear":
        # Some features are sums of others, so plain least squares would put huge weights on their rounding noise.
        return LogisticRegression(solver="newton-cholesky") if task == "p_false" else Ridge()
    boosting = HistGradientBoostingClassifier if task == "p_false" else HistGradientBoostingRegressor
    return boosting(max_iter=100, max_depth=3, learning_rate=0.1, min_samples_leaf=1, early_stopping=False)


def _copy(live: Live, rows: np.ndarray) -> Rater:
    """The estimator as plain arrays if these give its very predictions on `rows`, and else the estimator itself.

    Comparing predictions, not trusting types, also catches subclasses, other losses and categorical splits.
    """
    estimator = live.estimator
    try:
        score = (
            Linear(np.append(estimator.coef_, estimator.intercept_).astype(np.float64))
            if np.size(getattr(estimator, "coef_", [])) == rows.shape[1]
            else Trees.from_sklearn(estimator)
        )
    except (TypeError, AttributeError):
        return live
    copy = Copied(score, live.task == "p_false" and hasattr(estimator, "decision_function"))
    probe = Graph(rows, np.empty((0, 2), np.int32), np.empty(0, np.int32))
    return copy if np.allclose(copy.rate(probe), live.rate(probe), rtol=0, atol=1e-4) else live
