"""Fitting with scikit-learn, and copying what it learned into plain arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from threadpoolctl import threadpool_limits

from segtrust._learn.trees import Trees
from segtrust._runtime.errors import InputError
from segtrust.models.paper.copied import Copied, Linear
from segtrust.models.paper.two_tasks import Rater, Task
from segtrust.models.protocol import Graph

_PROBED_ROWS = 2000
"""On about so many rows, the copy of an estimator is compared with the estimator."""


@dataclass(frozen=True)
class Uncopied:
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


def by_task(given: Any) -> dict[Task, Any]:
    """A user's classifier (for `p_false`), regressor (for the IoU), or pair of them."""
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
    return estimators


def baseline(name: str, task: Task) -> Any:
    """The paper's "linear" or "boosting" for a task, as an unfitted scikit-learn estimator."""
    if name == "linear":
        # Some features are sums of others, so plain least squares would put huge weights on their rounding noise.
        return LogisticRegression(solver="newton-cholesky") if task == "p_false" else Ridge()
    boosting = HistGradientBoostingClassifier if task == "p_false" else HistGradientBoostingRegressor
    return boosting(max_iter=100, max_depth=3, learning_rate=0.1, min_samples_leaf=1, early_stopping=False)


def fit(template: Any, task: Task, rows: np.ndarray, targets: np.ndarray, seed: int) -> Rater:
    """Fit a clone of `template`. A `random_state` that the user left open becomes `seed`."""
    estimator = clone(template)
    unseeded = [key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None]
    estimator.set_params(**dict.fromkeys(unseeded, seed))
    with threadpool_limits(1, "openmp"):  # The two tasks already have a thread each.
        estimator.fit(rows.astype(np.float64), targets.astype(int if task == "p_false" else np.float64))
        return _copy(Uncopied(estimator, task), rows[:: len(rows) // _PROBED_ROWS + 1])


def _copy(original: Uncopied, rows: np.ndarray) -> Rater:
    """The estimator as plain arrays if these give its very predictions on `rows`, and else the estimator itself.

    Comparing predictions, not trusting types, also catches subclasses, other losses and categorical splits.
    """
    estimator = original.estimator
    try:
        score = (
            Linear(np.append(estimator.coef_, estimator.intercept_).astype(np.float64))
            if np.size(getattr(estimator, "coef_", [])) == rows.shape[1]
            else Trees.from_sklearn(estimator)
        )
    except (TypeError, AttributeError):
        return original
    copy = Copied(score, original.task == "p_false" and hasattr(estimator, "decision_function"))
    probe = Graph(rows, np.empty((0, 2), np.int32), np.empty(0, np.int32))
    return copy if np.allclose(copy.rate(probe), original.rate(probe), rtol=0, atol=1e-4) else original
