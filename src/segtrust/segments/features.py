"""The graph paper's features, defined once from a segment's sums."""

from functools import lru_cache

import numpy as np

from segtrust._kernels.arrays import Matrix, Vector
from segtrust._kernels.jit import filling_kernel
from segtrust._runtime.errors import InputError

_SHAPE = ("S", "S_in", "S_bd", "S_rel", "S_rel_in", "n_segments", "class")
STATISTICS = ("", "_var", "_in", "_var_in", "_bd", "_var_bd", "_rel", "_rel_in", "_var_rel", "_var_rel_in")


@lru_cache(64)
def feature_names(n_classes: int, dimensions: int, heatmaps: tuple[str, ...]) -> tuple[str, ...]:
    statistics = (heat + statistic for heat in ("E", "V", "M", *heatmaps) for statistic in STATISTICS)
    names = (*_SHAPE, *"zyx"[-dimensions:], *(f"cprob_{c}" for c in range(n_classes)), *statistics)
    if len(set(names)) < len(names):
        raise InputError(f"The heatmaps {', '.join(heatmaps)} give features whose names are taken. Rename them.")
    return names


@filling_kernel
def fill_features(
    sums: Matrix[np.float64],
    predicted: Vector[np.int64],
    sizes: Vector[np.int64],
    moments: Matrix[np.float64],
    frame_counts: Vector[np.int64],
    dimensions: int,
    n_classes: int,
    into: Matrix[np.float32],
) -> int:
    """Write the columns of `feature_names`. `frame_counts` are the segments in each segment's frame.

    Returns the first segment whose entropy is not finite, or -1.
    """
    for segment in range(len(sizes)):
        row, own, size = into[segment], sums[segment], sizes[segment]
        boundary = own[n_classes]
        inside = size - boundary
        rel, rel_in = size / max(boundary, 1), inside / max(boundary, 1)
        row[0], row[1], row[2], row[3], row[4] = size, inside, boundary, rel, rel_in
        row[5], row[6] = frame_counts[segment], predicted[segment]
        for axis in range(dimensions):
            row[7 + axis] = moments[segment, 3 - dimensions + axis]
        for c in range(n_classes):
            row[7 + dimensions + c] = own[c] / size
        to = 7 + dimensions + n_classes
        if not np.isfinite(own[n_classes + 1] + own[n_classes + 3]):
            return segment
        for at in range(n_classes + 1, len(own), 4):
            mean, mean_in = (own[at] + own[at + 2]) / size, own[at] / max(inside, 1)
            mean_bd = own[at + 2] / max(boundary, 1)
            variance = max((own[at + 1] + own[at + 3]) / size - mean * mean, 0)
            variance_in = max(own[at + 1] / max(inside, 1) - mean_in * mean_in, 0)
            variance_bd = max(own[at + 3] / max(boundary, 1) - mean_bd * mean_bd, 0)
            row[to], row[to + 1], row[to + 2], row[to + 3] = mean, variance, mean_in, variance_in
            row[to + 4], row[to + 5], row[to + 6], row[to + 7] = mean_bd, variance_bd, mean * rel, mean_in * rel_in
            row[to + 8], row[to + 9] = variance * rel, variance_in * rel_in
            to += 10
    return -1
