"""What rings of neighbours think of a pixel's two likeliest classes.

A tap's opinion of a class is its probability for it, if that is one of its own two likeliest, and else zero.
Taps of the pixel's colour count more in the weighted means, as in a bilateral filter. A tap beyond the frame moves
to its edge, and one without data to the pixel itself.
"""

from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from segtrust._kernels import simd
from segtrust._kernels.jit import inner, kernel
from segtrust._kernels.simd import LANES, load, minimum, splat, store, total
from segtrust.pixels.maps import SoftmaxMaps

RADII = (1, 2, 4, 8, 16, 32)
DIRECTED = (1, 3)
"""The rings whose taps also count one by one: networks misplace borders in some directions more than in others."""
TAPS = 8
FLOOR = 1e-3
"""Keeps log-odds finite."""
STRICT, LENIENT = 0.45, 0.04
"""A tap's weight is 1 / (1 + d)², where d is one of these × the colours' squared distance / (DARK + own sum)."""
DARK = 24.0

# The columns, all as log-odds: the directed taps; for each ring, the mean opinion of each class; then, from the
# image, for each ring: the two strictly weighted means, their mean weight, the taps' share of the brightness, the
# leniently weighted mean for the predicted class, and its mean weight.
FIRST_MEAN = len(DIRECTED) * TAPS
FIRST_FROM_IMAGE = FIRST_MEAN + 2 * len(RADII)
COLUMNS = FIRST_FROM_IMAGE + 6 * len(RADII)


def _directions(dimensions: int, ring: int) -> np.ndarray:
    """(TAPS, 3) steps of about unit length. In a volume, rings take turns between corners and faces."""
    if dimensions == 2:
        steps = np.array([(0, *step) for step in product((-1, 0, 1), repeat=2) if any(step)])
    elif ring in DIRECTED:
        steps = np.concatenate([np.eye(3), -np.eye(3), [(0, 1, 1), (0, -1, -1)]])
    else:
        steps = np.array(list(product((-1, 1), repeat=3)))
    return steps / np.linalg.norm(steps, axis=1, keepdims=True)


@lru_cache(8)
def tap_tables(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Tables such that the flat indices of a pixel's taps are `along_z[z] + along_y[y] + along_x[x]`."""
    depth, height, width = (1, *shape)[-3:]
    steps = np.concatenate([radius * _directions(len(shape), ring) for ring, radius in enumerate(RADII)]).round()
    along_z, along_y, along_x = (
        ((np.arange(length)[:, None] + steps[:, axis]).clip(0, length - 1) * stride).astype(np.int32)
        for axis, (length, stride) in enumerate(((depth, height * width), (height, width), (width, 1)))
    )
    return along_z, along_y, along_x


class Rings:
    """Describes pixels of an array. `device.DeviceRings` is the same for a tensor."""

    def __init__(self, maps: SoftmaxMaps, colours: np.ndarray) -> None:
        self._tables = tap_tables(maps.doubt.shape)
        self._records = _pack(*(values.reshape(-1) for values in maps[:4]), colours)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """(pixels, COLUMNS) for flat indices."""
        flat = np.zeros(len(pixels) * COLUMNS + LANES, np.float32)
        _describe(pixels, *self._tables, self._records, flat)
        return flat[:-LANES].reshape(-1, COLUMNS)


@kernel
def _pack(
    predicted: np.ndarray, runner_up: np.ndarray, doubt: np.ndarray, second: np.ndarray, colours: np.ndarray
) -> np.ndarray:
    """Four floats for each pixel, so that a tap is one load. Two classes, or three bytes, fit a float's 24 bits."""
    records = np.empty((len(doubt) + 1, 4), np.float32)
    for i in range(len(doubt)):
        records[i, 0], records[i, 1], records[i, 2] = predicted[i] * 4096 + runner_up[i], 1 - doubt[i], second[i]
        records[i, 3] = colours[i, 0] * 65536 + colours[i, 1] * 256 + colours[i, 2]
    return records


@kernel
def _describe(
    pixels: np.ndarray,
    along_z: np.ndarray,
    along_y: np.ndarray,
    along_x: np.ndarray,
    records: np.ndarray,
    flat: np.ndarray,
) -> None:
    count, height, width = len(RADII) * TAPS, len(along_y), len(along_x)
    taps, gathered = np.empty(count, np.uint32), np.empty(4 * count + 4, np.float32)
    seen, zero = np.empty(4 * count, np.float32), np.float32(0)
    for i, pixel in enumerate(pixels):
        line, x = divmod(pixel, width)
        z, y = divmod(line, height)
        for t in range(count):
            taps[t] = along_z[z, t] + along_y[y, t] + along_x[x, t]
        for t in range(count):
            tap = taps[t] if records[taps[t], 0] >= 0 else np.uint32(pixel)
            store(gathered, 4 * t, load(records, 4 * tap))
        own_class, rival_class, red, green, blue = _unpack(records[pixel, 0], records[pixel, 3])
        brightness = np.float32(DARK) + red + green + blue
        for t in range(count):
            first, second, r, g, b = _unpack(gathered[4 * t], gathered[4 * t + 3])
            top, next_best = gathered[4 * t + 1], gathered[4 * t + 2]
            seen[t] = top if first == own_class else next_best if second == own_class else zero
            seen[count + t] = top if first == rival_class else next_best if second == rival_class else zero
            seen[2 * count + t] = (r - red) * (r - red) + (g - green) * (g - green) + (b - blue) * (b - blue)
            seen[3 * count + t] = np.float32(DARK) + r + g + b
        row, scale = i * COLUMNS, 1 / splat(brightness)
        for k in range(len(DIRECTED)):
            store(flat, row + k * TAPS, load(seen, DIRECTED[k] * TAPS))
        for ring in range(len(RADII)):
            own, rival = load(seen, ring * TAPS), load(seen, count + ring * TAPS)
            distance, light = scale * load(seen, 2 * count + ring * TAPS), load(seen, 3 * count + ring * TAPS)
            weight = 1 / ((1 + STRICT * distance) * (1 + STRICT * distance))
            mild = 1 / ((1 + LENIENT * distance) * (1 + LENIENT * distance))
            means, weighted, mass = row + FIRST_MEAN + 2 * ring, row + FIRST_FROM_IMAGE + 6 * ring, total(weight)
            flat[means], flat[means + 1] = total(own * (1 / TAPS)), total(rival * (1 / TAPS))
            flat[weighted], flat[weighted + 1] = total(weight * own) / mass, total(weight * rival) / mass
            flat[weighted + 2], flat[weighted + 3] = mass / TAPS, total(light / (light + brightness)) / TAPS
            flat[weighted + 4], flat[weighted + 5] = total(mild * own) / total(mild), total(mild) / TAPS
    for at in range(0, len(pixels) * COLUMNS, LANES):
        share = minimum(load(flat, at), 1)
        store(flat, at, simd.log((share + FLOOR) / (1 + FLOOR - share)))


@inner
def _unpack(classes: float, colour: float) -> Any:
    pair, bits = np.int32(classes), np.int32(colour)
    red, green, blue = np.int32(bits >> 16), np.int32(bits >> 8 & 255), np.int32(bits & 255)
    return np.int32(pair >> 12), np.int32(pair & 4095), np.float32(red), np.float32(green), np.float32(blue)
