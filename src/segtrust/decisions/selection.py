"""What to label next: the frames with the most expected error, without near-duplicates."""

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.decisions.descriptor import IMAGE, PREDICTION, SKETCH

_NEAR = 0.12
"""Frames are near-duplicates if their squared distance is under this share of the mean between two frames."""
_TRAIT_FLOOR, _SKETCH_FLOOR = 0.05**2, 0.02
"""Added to the variances, so that the noise between copies of one frame is not blown up into differences."""


def label_next(descriptors: np.ndarray, expected_error: np.ndarray, count: int) -> np.ndarray:
    """The indices of up to `count` frames, most error first. A frame that nearly repeats an earlier one is left out.

    descriptors, expected_error: the `descriptor` and `expected_error` of each frame's assessment.
    """
    if count < 0:
        raise InputError(f"The number of frames to label must be 0 or more, not {count}.")
    if len(descriptors) != len(expected_error):
        raise InputError(f"There are {len(descriptors)} descriptors, but {len(expected_error)} expected errors.")
    remaining = np.argsort(-np.asarray(expected_error), kind="stable")
    chosen: list[int] = []
    points = as_points(np.asarray(descriptors, np.float32)) if len(remaining) else np.empty(0)
    while len(remaining) and len(chosen) < count:
        chosen.append(remaining[0])
        remaining = remaining[np.square(points - points[remaining[0]]).sum(1)[remaining] > _NEAR]
    return np.array(chosen, int)


def as_points(descriptors: np.ndarray) -> np.ndarray:
    """The frames at a mean squared distance of up to 1, half from where classes lie and half from traits."""
    has_images = not np.isnan(descriptors).any()
    traits, sketch = descriptors[:, : (IMAGE if has_images else PREDICTION).stop], descriptors[:, SKETCH]
    traits = traits / np.sqrt((traits.var(0) + _TRAIT_FLOOR) * traits.shape[1])
    return np.hstack([traits, sketch / np.sqrt(sketch.var(0).sum() + _SKETCH_FLOOR)]) / 2
