"""The features of a pixel for the error map: its scores, its neighbours' and its part of the frame.

All come from probabilities, so logits and their softmax give the same.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from segtrust._learn.logistic import log_odds
from segtrust._runtime.arrays import beside, signed_log
from segtrust._runtime.tensors import library, on_host
from segtrust.data.frame import Frame
from segtrust.data.images import as_rgb
from segtrust.data.opinion import Opinion
from segtrust.pixels.error_map import rings
from segtrust.pixels.error_map.columns import OWN_COLUMNS, Columns, Tables
from segtrust.pixels.error_map.windows import REACHES, window_means
from segtrust.pixels.maps import CELL, SoftmaxMaps, block_numbers
from segtrust.pixels.softmax import logits_at, softmax_maps
from segtrust.segments.context import MOST_CLASS_COLUMNS

_CLASS_WINDOWS = (0, 2)  # Those of `REACHES` in which every class has a column.
_OPINION_COLUMNS = 3
_OPINION_FLOOR = 1e-4  # Keeps log-odds finite.


def column_kinds(n_classes: int, dimensions: int, heatmaps: int, opinions: int) -> list[str]:
    """Whether each column is "near" the pixel, from the "image", or "wide": shared with many other pixels."""
    each_class = n_classes if n_classes <= MOST_CLASS_COLUMNS else 0
    near, image = OWN_COLUMNS + rings.FIRST_FROM_IMAGE, rings.COLUMNS - rings.FIRST_FROM_IMAGE
    # Each window gives the share of the two likeliest classes, and the entropy.
    wide = 3 * len(REACHES) + dimensions + len(_CLASS_WINDOWS) * each_class
    return (
        ["near"] * near
        + ["image"] * image
        + ["wide"] * wide
        + ["near"] * (each_class + heatmaps + _OPINION_COLUMNS * opinions)
    )


class Surroundings:
    """A frame, prepared once so that any of its pixels can be described."""

    def __init__(self, frame: Frame, opinions: Sequence[str] = ()) -> None:
        self._frame, self._opinions = frame, [frame.opinions[name] for name in opinions]
        tables = _tables(softmax_maps(frame))
        self.predicted, self.runner_up, self.doubt, _ = tables.top_two
        self.prior = tables.own[0]
        """What the softmax alone says of the odds that each pixel is wrong. It is the first feature."""
        if frame.on_device:
            from segtrust.pixels.error_map.device import DeviceColumns
        self._columns = (DeviceColumns if frame.on_device else Columns)(
            tables, frame.shape, _colours(frame, self.doubt)
        )
        xp = library(self.doubt)
        self._heatmaps = [xp.asarray(heat, device=self.doubt.device).reshape(-1) for heat in frame.heatmaps.values()]

    def describe(self, pixels: Any) -> list[Any]:
        """Blocks of columns, float32, for the flat indices of pixels that have data."""
        xp = library(pixels)
        if self._frame.n_classes <= MOST_CLASS_COLUMNS:
            logits = logits_at(self._frame, pixels)
        else:
            logits = xp.zeros((len(pixels), 0), dtype=xp.float32, device=pixels.device)
        blocks = [self._columns(pixels, logits)]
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
        return log_odds(np.stack([for_own, for_rival, probabilities.max(1)], 1), _OPINION_FLOOR)


def _tables(maps: SoftmaxMaps) -> Tables:
    xp, top_two, (*cell_shape, channels) = library(maps.doubt), maps.top_two, maps.cells.shape
    means = window_means(maps.cells)
    class_odds, entropies = log_odds(means[..., :-1], rings.FLOOR), means[..., -1]
    places = (np.indices(cell_shape, np.float32).reshape(len(cell_shape), -1).T + 0.5) / np.array(cell_shape, "f4")
    of_cell = [beside(places, maps.doubt), entropies.T]
    if channels - 1 <= MOST_CLASS_COLUMNS:
        of_cell += [class_odds[window] for window in _CLASS_WINDOWS]
    own = top_two.log_odds_of_doubt(), top_two.log_second(), maps.entropy.reshape(-1)
    rows = xp.concatenate(of_cell, 1).reshape(-1).reshape(len(places), -1)  # Flattening puts it in C order.
    return Tables(top_two, own, block_numbers(maps.doubt, CELL), xp.stack(tuple(class_odds), -1), rows)


def _colours(frame: Frame, other: Any) -> Any:
    """(pixels, 3) uint8, beside `other`."""
    xp = library(other)
    if frame.image is None:
        return xp.zeros((len(other), 3), dtype=xp.uint8, device=other.device)
    return beside(np.require(as_rgb(frame.image, frame.valid).reshape(-1, 3), requirements=("C", "W")), other)
