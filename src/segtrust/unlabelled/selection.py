"""Which frames to label first. `fit` calibrates on them, so they must stand for the set, not be its worst."""

import numpy as np

from segtrust.decisions.selection import as_points


def label_first(descriptors: np.ndarray, segments: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The indices of up to `count` frames. Each is the one that brings the others closest to a chosen frame.

    `segments` counts each frame's, which are what `fit` learns from. A second frame of a group teaches less.
    """
    points = as_points(descriptors)
    lengths = np.square(points).sum(1)
    distance = (lengths[:, None] + lengths - 2 * points @ points.T).clip(0)
    nearest, chosen = np.full(len(points), distance.max() + 1e-3), list[int]()
    for _ in range(min(count, len(points))):
        gain = ((nearest - distance).clip(0).sum(1) + 1e-9) * np.sqrt(segments + 0.25)
        gain /= 1 + np.bincount(groups[chosen], minlength=groups.max() + 1)[groups]
        gain[chosen] = -1
        chosen.append(int(gain.argmax()))
        nearest = np.minimum(nearest, distance[chosen[-1]])
    return np.array(chosen, int)
