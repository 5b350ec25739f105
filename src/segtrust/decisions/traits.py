"""The traits by which a folder is compared with the fitting frames: those of a frame and of each of its classes."""

from collections.abc import Sequence

import numpy as np

from segtrust._kernels.jit import kernel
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


def traits_of(descriptor: np.ndarray, graph: SegmentGraph) -> np.ndarray:
    """A float32 vector, with NaN for what the frame lacks. Further traits may be appended to it."""
    shape = np.array((1, *graph.segment_map.shape)[-3:], float)
    of_classes = np.zeros((graph.probabilities.shape[1], len(_OF_A_CLASS)))
    first_probability, entropy = (graph.columns.index(name) for name in ("cprob_0", "E"))
    _class_traits(
        graph.classes, graph.sizes, graph.moments, graph.matrix, first_probability, entropy, shape, of_classes
    )
    return np.concatenate([descriptor[: IMAGE.stop], of_classes.ravel()], dtype=np.float32)


def is_blank(p_false: np.ndarray, background: np.ndarray) -> bool:
    """Whether every segment of a frame is background or probably false, as in a healthy scan."""
    return bool((background | (p_false >= 0.5)).all())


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


@kernel
def _class_traits(
    classes: np.ndarray,
    sizes: np.ndarray,
    moments: np.ndarray,
    matrix: np.ndarray,
    first_probability: int,
    entropy: int,
    shape: np.ndarray,
    into: np.ndarray,
) -> None:
    """Fill `into`, (classes, traits), in the order of `_OF_A_CLASS`. The two integers are columns of `matrix`."""
    area = 0
    for segment in range(len(classes)):
        row, size = into[classes[segment]], sizes[segment]
        area += size
        row[2] += size
        row[3] += size * matrix[segment, entropy]
        for axis in range(3):
            row[4 + axis] += size * moments[segment, axis] / shape[axis]
        for c in range(len(into)):
            into[c, 1] = max(into[c, 1], matrix[segment, first_probability + c])
    for row in into:
        size = row[2] if row[2] else np.nan
        row[0], row[1] = row[2] > 0, np.nan if row[2] else np.log(row[1] + _FAINT)
        row[2], row[3] = np.log(size / max(area, 1)), np.log(row[3] / size + _FAINT)
        for axis in range(3):
            row[4 + axis] /= size
