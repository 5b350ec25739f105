"""Small logistic regressions, shrunk towards a prior so that few rows do no harm."""

from typing import Any

import numpy as np

from segtrust._runtime.tensors import library

_MOST_STEPS, _TOLERANCE = 50, 1e-6


def log_odds(share: Any, floor: float = 1e-4) -> Any:
    """For arrays and tensors, like `sigmoid`. `floor` keeps it finite."""
    return library(share).log((share + floor) / (1 - share.clip(max=1) + floor))


def sigmoid(x: Any) -> Any:
    return 1 / (1 + library(x).exp(-x.clip(-60, 60)))


def fit_logistic(
    rows: np.ndarray,
    targets: np.ndarray,
    prior: np.ndarray,
    l2_penalty: np.ndarray | float,
    weights: np.ndarray | float = 1.0,
) -> np.ndarray:
    """Minimise the cross-entropy to targets in 0..1, plus l2_penalty / 2 × (coefficients − prior)².

    This is Newton's method, with each step halved until it lowers the loss.
    """

    def loss(coefficients: np.ndarray) -> float:
        score = np.einsum("ij,j", rows, coefficients)
        return (
            np.sum(weights * (np.logaddexp(0, score) - targets * score))
            + np.sum(l2_penalty * (coefficients - prior) ** 2) / 2
        )

    found = prior.astype(float)
    for _ in range(_MOST_STEPS):
        p = sigmoid(np.einsum("ij,j", rows, found))
        gradient = np.einsum("ij,i", rows, weights * (p - targets)) + l2_penalty * (found - prior)
        hessian = np.einsum("ij,ik", rows, rows * (weights * p * (1 - p))[:, None]) + l2_penalty * np.eye(len(prior))
        step, before = np.linalg.solve(hessian, gradient), loss(found)
        while np.abs(step).max() > _TOLERANCE and loss(found - step) > before:
            step /= 2
        found -= step
        if np.abs(step).max() <= _TOLERANCE:
            break
    return found
