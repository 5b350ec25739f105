"""The mean probabilities and entropy in boxes round each cell of a frame."""

from functools import lru_cache
from typing import Any

import numpy as np

from segtrust._runtime.tensors import library
from segtrust.segments import grid

REACHES = (1, 3, 8)
"""Windows reach this many cells to each side."""


def window_means(cells: Any) -> Any:
    """(reaches, cells, classes + 1) from `SoftmaxMaps.cells`, on their device."""
    *volume, channels = (1, *cells.shape)[-4:]
    xp, boxes = library(cells), _boxes(*volume)
    # The layout of `segments.grid`. The probabilities of a pixel with data sum to one, so their sum counts the pixels.
    sums = xp.zeros((volume[0], volume[1] + 1, volume[2] + 1, channels + 1), dtype=xp.float64, device=cells.device)
    sums[:, 1:, 1:, :-1], sums[:, 1:, 1:, -1] = cells, cells[..., :-1].sum(-1)
    sums, every_channel = sums.cumsum(2), np.tile(np.arange(channels), (len(REACHES), 1))
    if xp is np:
        frames, slot_counts = np.zeros(len(REACHES), np.int64), np.full(boxes.shape[1], channels)
        return grid.window_means(sums[None], boxes, every_channel, frames, slot_counts)
    from segtrust.segments import device

    return device.window_means(sums, boxes, every_channel)


@lru_cache(8)
def _boxes(*volume: int) -> np.ndarray:
    """(reaches, cells, 6): each window's first cell along z, y and x, then one past its last."""
    places, reaches = np.indices(volume).reshape(3, -1).T, np.array(REACHES)[:, None, None]
    boxes = np.concatenate([(places - reaches).clip(min=0), np.minimum(places + reaches + 1, volume)], 2)
    return np.ascontiguousarray(boxes, np.int32)
