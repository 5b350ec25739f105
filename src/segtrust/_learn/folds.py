"""Splitting frames for validation: whole groups, in contiguous blocks."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError

FOLDS = 4


def group_numbers(names: Sequence[str], groups: Any) -> np.ndarray:
    """`groups` is a value for each frame, or a pattern whose first group (or whole match) is found in its name."""
    if groups is None:
        return np.arange(len(names))
    if isinstance(groups, str | re.Pattern):
        try:
            matches = [re.search(groups, name) for name in names]
        except re.error as error:
            raise InputError(f"--groups {groups} is not a regular expression: {error}.") from None
        if None in matches:
            raise InputError(f"--groups {groups} matches nothing in the frame's name {names[matches.index(None)]}.")
        groups = [match[bool(match.re.groups)] for match in matches if match]
    groups = groups.tolist() if hasattr(groups, "tolist") else list(groups)
    if len(groups) != len(names):
        raise InputError(f"There are {len(names)} frames, but {len(groups)} groups. Give a group for each frame.")
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(group, len(numbers)) for group in groups])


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


def last_fold(groups: np.ndarray, count: int = 5) -> np.ndarray:
    """Which frames are held out where there is one split only."""
    folds = assign_folds(groups, count)
    return folds == folds.max()
