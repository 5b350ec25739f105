"""Small boosted trees, with the settings that did best across all workloads."""

import numpy as np

from segtrust._learn.trees import Trees

_SETTINGS = {"max_iter": 80, "max_depth": 4, "learning_rate": 0.09, "max_features": 0.25, "l2_regularization": 5}
_BINS = 63
"""Fewer than scikit-learn's, for speed."""


def boosted_trees(rows: np.ndarray, targets: np.ndarray, seed: int, weights: np.ndarray | None = None) -> Trees:
    """Their sum is the log-odds of boolean targets, and else the estimate itself."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from threadpoolctl import threadpool_limits

    kind = HistGradientBoostingClassifier if targets.dtype == bool else HistGradientBoostingRegressor
    leaf = min(max(len(rows) // 20, 1), 20)
    model = kind(**_SETTINGS, min_samples_leaf=leaf, max_bins=_BINS, early_stopping=False, random_state=seed % 2**32)
    with threadpool_limits(1, "openmp"):  # Callers have a thread each.
        return Trees.from_sklearn(model.fit(rows, targets, weights))
