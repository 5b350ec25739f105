"""The traits by which a folder is compared with the fitting frames: those of a frame and of each of its classes."""

from collections.abc import Sequence

import numpy as np

from segtrust.decisions.descriptor import IMAGE
from segtrust.segments.graph import SegmentGraph

_OF_A_FRAME = (
    "the number of segments",
    "the length of their outlines",
    *(f"the network's doubt{where}" for where in ("", " inside segments", " on outlines", " in a typical pixel")),
    "the variety of classes",
    *(f"the images' {what}" for what in ("contrast", "level", "darkest value", "skew")),
    *["the images' colour"] * 3,
    *["the images' roughness"] * 4,
)
_OF_A_CLASS = (
    "how often {} is predicted",
    "the probability of {} where it is not predicted",
    "the area of {}",
    "the doubt in {}",
    *["the place of {}"] * 3,
)
_FAINT = 0.004
"""The step of uint8. Probabilities below it depend on how they were stored."""


def traits_of(descriptors: np.ndarray, graph: SegmentGraph) -> np.ndarray:
    """A float32 vector for a frame's descriptor, or a row for each of a stack's. What a frame lacks is NaN.

    Further traits may be appended to it.
    """
    frames, n_classes, shape = len(graph.starts) - 1, graph.n_classes, (1, *graph.shape)[-3:]
    of_classes = np.empty((len(_OF_A_CLASS), frames, n_classes))
    size, doubt, z, y, x = (
        np.bincount(graph.frames * n_classes + graph.classes, graph.sizes * each, of_classes[0].size).reshape(
            frames, -1
        )
        for each in (1, graph.entropy, *(graph.moments[:, :3] / shape).T)
    )
    is_predicted, has_segments, highest = size > 0, graph.starts[:-1] < graph.starts[1:], np.zeros(size.shape)
    highest[has_segments] = np.maximum.reduceat(graph.probabilities, graph.starts[:-1][has_segments]).clip(0)
    area, size = size.sum(1, keepdims=True), np.where(is_predicted, size, np.nan)
    of_classes[:2] = is_predicted, np.where(is_predicted, np.nan, np.log(highest + _FAINT))
    of_classes[2:] = np.log(size / area), np.log(doubt / size + _FAINT), z / size, y / size, x / size
    by_frame = of_classes.transpose(1, 2, 0).reshape(*descriptors.shape[:-1], -1)
    return np.concatenate([descriptors[..., : IMAGE.stop], by_frame], -1, dtype=np.float32)


def likely_there(p_false: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Which segments are neither background nor probably false. A frame without one is blank, as a healthy scan is."""
    return ~background & (p_false < 0.5)


def trait_name(column: int, class_names: Sequence[str]) -> str:
    """What a column of `traits_of` tells, in words."""
    index, kind = divmod(column - len(_OF_A_FRAME), len(_OF_A_CLASS))
    if index < 0:
        return _OF_A_FRAME[column]
    if index >= len(class_names):
        return "a second opinion"
    return _OF_A_CLASS[kind].format(f"class {index}" if class_names[index] == str(index) else class_names[index])


def trait_count(n_classes: int) -> int:
    return len(_OF_A_FRAME) + n_classes * len(_OF_A_CLASS)
