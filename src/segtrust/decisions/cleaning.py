"""A prediction without the segments that a threshold rejects."""

from collections.abc import Mapping

import numpy as np

from segtrust.decisions.guarantee import KEEP_NONE, IouAtLeast, Threshold
from segtrust.errors import InputError
from segtrust.frame import UNLABELLED

FILLS = ("unlabelled", "runner_up")


def kept(segments: Mapping[str, np.ndarray] | np.ndarray, class_count: int, threshold: Threshold) -> np.ndarray:
    """Which segments pass. Background always does, and a class that a mapping lacks never does."""
    by_class = threshold if isinstance(threshold, Mapping) else dict.fromkeys(range(class_count), threshold)
    most_false, least_iou = np.full(class_count, KEEP_NONE), np.zeros(class_count)
    for index, limit in by_class.items():
        if index not in range(class_count):
            raise InputError(f"There is a threshold for class {index!r}, but the classes are 0 to {class_count - 1}.")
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
    class_count: int,
    threshold: Threshold,
    fill: str = "unlabelled",
) -> np.ndarray:
    """Each pixel's class as int16, with rejected segments set to -1 or to their runner-up class. No data is -1."""
    if fill not in FILLS:
        raise InputError(f"There is no fill {fill!r}. Choose from {', '.join(FILLS)}.")
    replacement = segments["runner_up"] if fill == "runner_up" else UNLABELLED
    classes = np.where(kept(segments, class_count, threshold), segments["class"], replacement)
    return np.append(classes, UNLABELLED).astype(np.int16)[segment_map]
