"""Splitting frames for validation: whole groups, in contiguous blocks."""

import numpy as np

FOLDS = 4


def assign_folds(groups: np.ndarray, count: int) -> np.ndarray:
    """Each frame's fold, from 0. There are `count` folds of about equal size, or one per group if groups are fewer.

    Groups are taken in the order in which they first appear, so neighbouring frames of a video stay together.
    """
    _, first, members, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    order = np.argsort(first)
    middles = np.cumsum(sizes[order]) - sizes[order] / 2
    wanted = (middles * count / len(groups)).astype(int)
    # A large group must not make the count skip a fold, nor leave the last folds empty.
    rank = np.arange(len(order))
    folds = np.maximum(wanted, rank - len(order) + min(count, len(order)))
    folds = rank + np.minimum(np.minimum.accumulate(folds - rank), 0)
    return folds[np.argsort(order)][members]


def frame_folds(groups: np.ndarray) -> np.ndarray:
    """The estimator's folds. Each takes three contiguous blocks, so that it is not one drive or one scanner."""
    return assign_folds(groups, 3 * FOLDS) % FOLDS
