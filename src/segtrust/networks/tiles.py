"""Cutting a large image into overlapping tiles, and blending their scores back together."""

import math
from collections.abc import Callable
from functools import reduce
from itertools import product

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import on_host

_BELL_REACH = 4
"""Standard deviations from a tile's centre to its edge, so that one is an eighth of the tile."""


def run_tiled(
    run: Callable[[np.ndarray], list], image: np.ndarray, tile: tuple[int, ...], overlap: float, batch_size: int
) -> np.ndarray:
    """Scores (classes, *spatial) of an image (*spatial, bands). `run` maps stacked tiles to their scores.

    Every tile has the full size, so a network of fixed size can be used: a smaller image is mirrored to fill it.
    """
    shape = image.shape[:-1]
    if len(tile) == 1:
        tile *= len(shape)
    if len(tile) != len(shape):
        raise InputError(f"tile has {len(tile)} sides, and the image has {len(shape)} axes: {shape}.")
    places = list(product(*(_windows(length, side, overlap) for length, side in zip(shape, tile, strict=True))))
    blended = np.empty(0, np.float32)
    for first in range(0, len(places), batch_size):
        batch = [tuple(zip(*place, strict=True)) for place in places[first : first + batch_size]]
        scores = run(np.stack([_filled(image[box], tile) for box, _ in batch]))
        if first == 0:
            blended = np.zeros((len(scores[0]), *shape), np.float32)
        for (box, weights), values in zip(batch, scores, strict=True):
            weight = reduce(np.multiply.outer, weights)
            blended[:, *box] += on_host(values)[:, *map(slice, weight.shape)] * weight
    return blended


def _windows(length: int, side: int, overlap: float) -> list[tuple[slice, np.ndarray]]:
    """Evenly spread windows along one axis, with weights that sum to one at every position.

    A network sees least at a tile's edge, so the weights are a bell round its centre.
    """
    side = min(side, length)
    count = math.ceil((length - side) / max(1, int(side * (1 - overlap)))) + 1
    windows = [slice(start, start + side) for start in np.linspace(0, length - side, count).round().astype(int)]
    bell = np.exp(-0.5 * np.linspace(-_BELL_REACH, _BELL_REACH, side) ** 2)
    total = np.zeros(length)
    for window in windows:
        total[window] += bell
    return [(window, (bell / total[window]).astype(np.float32)) for window in windows]


def _filled(pixels: np.ndarray, tile: tuple[int, ...]) -> np.ndarray:
    missing = [(0, side - length) for side, length in zip(tile, pixels.shape[:-1], strict=True)]
    return np.pad(pixels, [*missing, (0, 0)], mode="symmetric")
