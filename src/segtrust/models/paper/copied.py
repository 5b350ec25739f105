"""What a scikit-learn estimator learned, as plain arrays that predict without it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from segtrust._learn.trees import Trees
from segtrust.models.protocol import Graph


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
