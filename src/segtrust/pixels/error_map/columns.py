"""The error map's first columns, looked up for some pixels of an array. `device.DeviceColumns` is that for a tensor.

In order: the pixel's own three; its rings; its two likeliest classes' share of each window; its cell's row; and how far
each class's logit lies below the top one.
"""

from typing import Any, NamedTuple

import numpy as np

from segtrust._kernels.jit import inner, kernel
from segtrust.pixels.error_map import rings
from segtrust.pixels.maps import TopTwo

OWN_COLUMNS = 3
LOWEST_LOGIT = -16.0
"""Below the top one. Probabilities in float16 end here."""


class Tables(NamedTuple):
    """What a frame's columns are looked up in, as arrays or tensors."""

    top_two: TopTwo
    own: tuple[Any, Any, Any]
    """For each pixel: the log-odds of its doubt, the logarithm of its second probability, and its entropy."""
    cell: Any
    """Each pixel's cell."""
    of_class: Any
    """(cells, classes, windows): the log-odds of each class in the windows round a cell."""
    of_cell: Any
    """(cells, columns): what all of a cell's pixels share."""


class Columns:
    def __init__(self, tables: Tables, shape: tuple[int, ...], colours: np.ndarray) -> None:
        self._tables, self._rings = tables, rings.Rings(tables.top_two, shape, colours)

    def __call__(self, pixels: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """(pixels, columns) for flat indices. `logits` are (pixels, classes), or have no columns."""
        looked_up = 2 * self._tables.of_class.shape[2] + self._tables.of_cell.shape[1] + logits.shape[1]
        features = np.empty((len(pixels), OWN_COLUMNS + rings.COLUMNS + looked_up), np.float32)
        self._rings.fill(pixels, features, OWN_COLUMNS)
        _look_up(self._tables, pixels, logits, features, OWN_COLUMNS + rings.COLUMNS)
        return features


@kernel
def _look_up(tables: Tables, pixels: np.ndarray, logits: np.ndarray, features: np.ndarray, after_rings: int) -> None:
    for i, pixel in enumerate(pixels):
        row, cell, predicted = features[i], tables.cell[pixel], tables.top_two.predicted[pixel]
        for column in range(OWN_COLUMNS):
            row[column] = tables.own[column][pixel]
        column = _copy(tables.of_class[cell, predicted], row, after_rings)
        column = _copy(tables.of_class[cell, tables.top_two.runner_up[pixel]], row, column)
        column = _copy(tables.of_cell[cell], row, column)
        scores, gaps = logits[i], row[column:]
        for c in range(len(scores)):
            gaps[c] = max(scores[c] - scores[predicted], np.float32(LOWEST_LOGIT))


@inner
def _copy(values: np.ndarray, row: np.ndarray, column: int) -> int:
    """Copy the values into a row from a column on, and give the next column."""
    into = row[column:]
    for i in range(len(values)):
        into[i] = values[i]
    return column + len(values)
