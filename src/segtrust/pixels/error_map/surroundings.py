"""The features of a pixel for the error map: its scores, its neighbours' and its part of the frame.

All come from probabilities, so logits and their softmax give the same. They are written for NumPy and PyTorch alike.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from segtrust._learn.logistic import log_odds
from segtrust._runtime.arrays import beside, rows_of, signed_log
from segtrust._runtime.tensors import library, on_host
from segtrust.data.frame import Frame
from segtrust.data.images import as_rgb
from segtrust.data.opinion import Opinion
from segtrust.pixels.error_map import rings
from segtrust.pixels.maps import CELL
from segtrust.pixels.softmax import logits_at, softmax_maps
from segtrust.segments.context import MOST_CLASS_COLUMNS

_REACHES = (1, 3, 8)  # Windows reach this many cells to each side.
_CLASS_WINDOWS = (0, 2)  # Those in which every class has a column.
_OPINION_COLUMNS = 3
_LOWEST_LOGIT = -16.0  # Below the top one. Probabilities in float16 end here.


def column_kinds(n_classes: int, dimensions: int, heatmaps: int, opinions: int) -> list[str]:
    """Whether each column is "near" the pixel, from the "image", or "wide": shared with many other pixels."""
    each_class = n_classes if n_classes <= MOST_CLASS_COLUMNS else 0
    near, image = 3 + rings.FIRST_FROM_IMAGE, rings.COLUMNS - rings.FIRST_FROM_IMAGE
    wide = 3 * len(_REACHES) + dimensions + len(_CLASS_WINDOWS) * each_class
    return (
        ["near"] * near
        + ["image"] * image
        + ["wide"] * wide
        + ["near"] * (each_class + heatmaps + _OPINION_COLUMNS * opinions)
    )


class Surroundings:
    """A frame, prepared once so that any of its pixels can be described."""

    def __init__(self, frame: Frame, opinions: Sequence[str] = ()) -> None:
        self._opinions = [frame.opinions[name] for name in opinions]
        self._frame, maps = frame, softmax_maps(frame)
        self.predicted, self.runner_up, self.doubt, self._second, self._entropy = (m.reshape(-1) for m in maps[:5])
        self.prior = log_odds(self.doubt, 1e-5)
        """What the softmax alone says of the odds that each pixel is wrong. It is the first feature."""
        xp = library(self.doubt)
        if frame.on_device:
            from segtrust.pixels.error_map.device import DeviceRings
        self._rings = (DeviceRings if frame.on_device else rings.Rings)(maps, _colours(frame, self.doubt))
        self._heatmaps = [xp.asarray(heat, device=self.doubt.device).reshape(-1) for heat in frame.heatmaps.values()]
        self._cell_shape = tuple(maps.cells.shape[:-1])
        windows = list(_window_means(maps.cells))
        odds = [log_odds(window[:, :-1], rings.FLOOR) for window in windows]
        self._class_table = xp.stack(odds, -1).reshape(-1, len(windows))
        places = np.indices(self._cell_shape, np.float32).reshape(len(frame.shape), -1).T + 0.5
        columns = [
            beside(places / np.array(self._cell_shape, np.float32), self.doubt),
            *(window[:, -1:] for window in windows),
        ]
        if frame.n_classes <= MOST_CLASS_COLUMNS:
            columns += [odds[window] for window in _CLASS_WINDOWS]
        self._cell_table = xp.concatenate(columns, 1)

    def describe(self, pixels: Any) -> list[Any]:
        """Blocks of columns, float32, for the flat indices of pixels that have data."""
        xp, classes, cell = library(pixels), self._frame.n_classes, self._cells_of(pixels)
        blocks = [
            xp.stack([self.prior[pixels], xp.log(self._second[pixels] + 1e-7), self._entropy[pixels]], 1),
            self._rings(pixels),
            rows_of(self._class_table, cell * classes + self.predicted[pixels]),
            rows_of(self._class_table, cell * classes + self.runner_up[pixels]),
            rows_of(self._cell_table, cell),
        ]
        if classes <= MOST_CLASS_COLUMNS:
            logits = logits_at(self._frame, pixels)
            top = logits.reshape(-1)[xp.arange(len(pixels), device=pixels.device) * classes + self.predicted[pixels]]
            blocks.append((logits - top[:, None]).clip(min=_LOWEST_LOGIT))
        # The user's heatmaps come in any unit, and may have long tails.
        if self._heatmaps:
            blocks.append(signed_log(xp.stack([heat[pixels] for heat in self._heatmaps], 1)))
        return blocks + [beside(self._opinion_columns(each, pixels), self.doubt) for each in self._opinions]

    def _opinion_columns(self, opinion: Opinion | None, pixels: Any) -> np.ndarray:
        """Its log-odds for the predicted class, for the runner-up, and for its own first choice among the others."""
        if opinion is None:
            return np.zeros((len(pixels), _OPINION_COLUMNS), np.float32)
        probabilities, rows = opinion.probabilities_at(on_host(pixels)), np.arange(len(pixels))
        own, rival = on_host(self.predicted[pixels]), on_host(self.runner_up[pixels])
        for_own, for_rival = probabilities[rows, own], probabilities[rows, rival]
        probabilities[rows, own] = 0
        return log_odds(np.stack([for_own, for_rival, probabilities.max(1)], 1), 1e-4)

    def _cells_of(self, pixels: Any) -> Any:
        cell, stride = 0, 1
        for length, cells in zip(self._frame.shape[::-1], self._cell_shape[::-1], strict=True):
            rest = pixels // length
            cell, stride, pixels = cell + (pixels - rest * length) // CELL * stride, stride * cells, rest
        return cell


def _window_means(cells: Any) -> Iterator[Any]:
    """For each reach, (cells, classes + 1): the mean probabilities and entropy in a box round each cell."""
    xp, axes = library(cells), range(cells.ndim - 1)
    running = xp.zeros([n + 1 for n in cells.shape[:-1]] + [cells.shape[-1]], dtype=xp.float64, device=cells.device)
    running[(slice(1, None),) * len(axes)] = cells
    for axis in axes:
        running = running.cumsum(axis)
    for reach in _REACHES:
        sums = running
        for axis, length in enumerate(cells.shape[:-1]):
            place, before = xp.arange(length, device=cells.device), (slice(None),) * axis
            sums = sums[(*before, (place + reach + 1).clip(max=length))] - sums[(*before, (place - reach).clip(min=0))]
        sums = xp.asarray(sums, dtype=xp.float32).reshape(-1, cells.shape[-1]).clip(min=0)
        yield sums / sums[:, :-1].sum(1)[:, None].clip(min=1e-3)


def _colours(frame: Frame, other: Any) -> Any:
    """(pixels, 3) uint8, beside `other`."""
    xp = library(other)
    if frame.image is None:
        return xp.zeros((len(other), 3), dtype=xp.uint8, device=other.device)
    return beside(np.require(as_rgb(frame.image, frame.valid).reshape(-1, 3), requirements=("C", "W")), other)
