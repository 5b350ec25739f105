"""Which frames to label first. `fit` calibrates on them, so they must stand for the set, not be its worst."""

import numpy as np

from segtrust.decisions.selection import as_points

_EMPTY_FRAME = 0.25
"""In segments: a frame without any still teaches `fit` something."""


def label_first(descriptors: np.ndarray, segments: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The indices of up to `count` frames, by greedy k-medoids: each brings the others closest to a chosen frame.

    That gain is weighted by the root of a frame's `segments`, which are what `fit` learns from, and divided among the
    chosen frames of its group.
    """
    points = as_points(descriptors)
    squares = np.square(points).sum(1)
    distance = (squares[:, None] + squares - 2 * points @ points.T).clip(0)
    to_nearest_chosen, chosen = np.full(len(points), distance.max() + 1e-3), list[int]()
    for _ in range(min(count, len(points))):
        closer_by = (to_nearest_chosen - distance).clip(0).sum(1) + 1e-9  # Among copies, the weights still decide.
        chosen_in_group = np.bincount(groups[chosen], minlength=groups.max() + 1)[groups]
        gain = closer_by * np.sqrt(segments + _EMPTY_FRAME) / (1 + chosen_in_group)
        gain[chosen] = -1
        chosen.append(int(gain.argmax()))
        to_nearest_chosen = np.minimum(to_nearest_chosen, distance[chosen[-1]])
    return np.array(chosen, int)
