"""A prediction without the segments that a threshold rejects."""

from collections.abc import Mapping

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.data.frame import UNLABELLED
from segtrust.decisions.guarantee import KEEP_NONE, IouAtLeast, Threshold

FILLS = ("unlabelled", "runner_up")


def kept(segments: Mapping[str, np.ndarray] | np.ndarray, n_classes: int, threshold: Threshold) -> np.ndarray:
    """Which segments pass. Background always does, and a class that a mapping lacks never does."""
    by_class = threshold if isinstance(threshold, Mapping) else dict.fromkeys(range(n_classes), threshold)
    most_false, least_iou = np.full(n_classes, KEEP_NONE), np.zeros(n_classes)
    for index, limit in by_class.items():
        if index not in range(n_classes):
            raise InputError(f"There is a threshold for class {index!r}, but the classes are 0 to {n_classes - 1}.")
        if isinstance(limit, IouAtLeast):
            most_false[index], least_iou[index] = 1, limit.iou_estimate
        elif 0 <= limit <= 1 or limit == KEEP_NONE:
            most_false[index] = limit
        else:
            raise InputError(f"A threshold is the largest p_false to keep, between 0 and 1, not {limit}.")
    classes = segments["class"]
    passed = (segments["p_false"] <= most_false[classes]) & (segments["iou_estimate"] >= least_iou[classes])
    return passed | segments["background"]


def cleaned(
    segment_map: np.ndarray,
    segments: Mapping[str, np.ndarray],
    n_classes: int,
    threshold: Threshold,
    fill: str = "unlabelled",
) -> np.ndarray:
    """Each pixel's class as int16, with rejected segments set to -1 or to their runner-up class. No data is -1."""
    if fill not in FILLS:
        raise InputError(f"There is no fill {fill!r}. Choose from {', '.join(FILLS)}.")
    replacement = segments["runner_up"] if fill == "runner_up" else UNLABELLED
    classes = np.where(kept(segments, n_classes, threshold), segments["class"], replacement)
    return np.append(classes, UNLABELLED).astype(np.int16)[segment_map]
