"""What rings of neighbours think of a pixel's two likeliest classes.

A tap is one of a ring's eight neighbours. Its opinion of a class is its probability for it, if that is one of its own
two likeliest, and else zero. Taps of the pixel's colour count more in the weighted means, as in a bilateral filter.
A tap beyond the frame moves to its edge, and one without data to the pixel itself.
"""

from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from segtrust._kernels import simd
from segtrust._kernels.jit import inner, kernel
from segtrust._kernels.simd import LANES, load, minimum, splat, store
from segtrust.pixels.maps import TopTwo

RADII = (1, 2, 4, 8, 16, 32)
"""In pixels."""
DIRECTED = (1, 3)
"""The rings whose taps also count one by one: networks misplace borders in some directions more than in others."""
TAPS = 8
FLOOR = 1e-3
"""Keeps log-odds finite."""
STRICT, LENIENT = 0.45, 0.04
"""A tap's weight is 1 / (1 + d)², where d is one of these × the colours' squared distance / (DARK + own sum)."""
DARK = 24.0
"""Added to the sum of red, green and blue, so that noise in dark pixels does not look like contrast."""

# The columns, all as log-odds: the directed taps; for each ring, the mean opinion of each class; then, from the
# image, for each ring: the two strictly weighted means, their mean weight, the taps' share of the brightness, the
# leniently weighted mean for the predicted class, and its mean weight.
FIRST_MEAN = len(DIRECTED) * TAPS
FIRST_FROM_IMAGE = FIRST_MEAN + 2 * len(RADII)
COLUMNS = FIRST_FROM_IMAGE + 6 * len(RADII)

_BATCH = 32  # Pixels at a time: whole vectors, whose taps fit in the first cache.
_CENTRE_ROWS = 8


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

    def __init__(self, top_two: TopTwo, shape: tuple[int, ...], colours: np.ndarray) -> None:
        self._tables, self._records = tap_tables(shape), _pack(*top_two, colours.reshape(-1))

    def fill(self, pixels: np.ndarray, features: np.ndarray, first_column: int) -> None:
        """Write `COLUMNS` columns of `features`, which has a row for each flat index."""
        _describe(pixels, *self._tables, self._records, features, first_column)


@kernel
def _pack(
    predicted: np.ndarray, runner_up: np.ndarray, doubt: np.ndarray, second: np.ndarray, colours: np.ndarray
) -> np.ndarray:
    """A record of four floats for each pixel: its two classes, their two probabilities, and its colour.

    Two classes, or three bytes, fit a float's 24 bits. A record is typed as one number, so that a tap is one copy.
    """
    records = np.empty(4 * len(doubt), np.float32)
    for i in range(len(doubt)):
        records[4 * i] = np.int32(predicted[i] * 4096 + runner_up[i])
        records[4 * i + 1], records[4 * i + 2] = np.float32(1) - doubt[i], second[i]
        records[4 * i + 3] = np.int32(colours[3 * i] * 65536 + colours[3 * i + 1] * 256 + colours[3 * i + 2])
    return records.view(np.complex128)


@inner
def _unpack(records: np.ndarray, i: int) -> Any:
    """Of records as floats: the predicted class, the runner-up, their probabilities, red, green and blue."""
    pair, bits = np.int32(records[4 * i]), np.int32(records[4 * i + 3])
    red, green, blue = np.int32(bits >> 16), np.int32(bits >> 8 & 255), np.int32(bits & 255)
    colour = np.float32(red), np.float32(green), np.float32(blue)
    return np.int32(pair >> 12), np.int32(pair & 4095), records[4 * i + 1], records[4 * i + 2], *colour


@kernel
def _describe(
    pixels: np.ndarray,
    along_z: np.ndarray,
    along_y: np.ndarray,
    along_x: np.ndarray,
    records: np.ndarray,
    features: np.ndarray,
    first_column: int,
) -> None:
    """Fill `features` a batch at a time. Each lane holds a pixel, so the means over taps need no sum across lanes."""
    n_taps, height, width = len(RADII) * TAPS, len(along_y), len(along_x)
    taps, gathered = np.empty(n_taps, np.uint32), np.zeros((n_taps + 1, _BATCH), np.complex128)
    floats, centres = gathered.view(np.float32), np.empty((_CENTRE_ROWS, _BATCH), np.float32)
    compared, columns = np.empty((TAPS, 4 * _BATCH), np.float32), np.empty((COLUMNS, _BATCH), np.float32)
    for start in range(0, len(pixels), _BATCH):
        count = min(_BATCH, len(pixels) - start)
        for i in range(count):
            line, x = divmod(pixels[start + i], width)
            z, y = divmod(line, height)
            from_z, from_y, from_x = along_z[z], along_y[y], along_x[x]
            for tap in range(n_taps):
                taps[tap] = from_z[tap] + from_y[tap] + from_x[tap]
            for tap in range(n_taps):
                gathered[tap, i] = records[taps[tap]]
            gathered[n_taps, i] = records[pixels[start + i]]
        _unpack_centres(floats[n_taps], centres)
        for ring in range(len(RADII)):
            for tap in range(TAPS):
                _compare(floats[ring * TAPS + tap], centres, compared[tap])
            _ring_columns(ring, compared, centres[_CENTRE_ROWS - 1], columns)
        for at in range(0, columns.size, LANES):
            share = minimum(load(columns, at), 1)
            store(columns, at, simd.log((share + FLOOR) / (1 + FLOOR - share)))
        for i in range(count):
            row = features[start + i, first_column:]
            for column in range(COLUMNS):
                row[column] = columns[column, i]


@inner
def _unpack_centres(records: np.ndarray, centres: np.ndarray) -> None:
    """A row for each value of `_unpack`, and a last one for the brightness."""
    for i in range(_BATCH):
        first, second, top, next_best, red, green, blue = _unpack(records, i)
        centres[0, i], centres[1, i], centres[2, i], centres[3, i] = first, second, top, next_best
        centres[4, i], centres[5, i], centres[6, i] = red, green, blue
        centres[7, i] = np.float32(DARK) + red + green + blue


@inner
def _compare(records: np.ndarray, centres: np.ndarray, into: np.ndarray) -> None:
    """Four rows for one tap: its opinion of each centre's two classes, their colours' distance, its brightness."""
    zero = np.float32(0)
    for i in range(_BATCH):
        first_id, second_id, top, next_best, red, green, blue = _unpack(records, i)
        first, second = np.float32(first_id), np.float32(second_id)
        own_class, rival_class, own_top, own_second = centres[0, i], centres[1, i], centres[2, i], centres[3, i]
        own = top if first == own_class else next_best if second == own_class else zero
        rival = top if first == rival_class else next_best if second == rival_class else zero
        r, g, b, own_brightness = red - centres[4, i], green - centres[5, i], blue - centres[6, i], centres[7, i]
        has_data = first >= 0
        into[i] = own if has_data else own_top
        into[_BATCH + i] = rival if has_data else own_second
        into[2 * _BATCH + i] = r * r + g * g + b * b if has_data else zero
        into[3 * _BATCH + i] = np.float32(DARK) + red + green + blue if has_data else own_brightness


@inner
def _ring_columns(ring: int, compared: np.ndarray, own_brightness: np.ndarray, columns: np.ndarray) -> None:
    """Fill one ring's rows of `columns` with shares, from what `_compare` gave for its taps."""
    for i in range(0, _BATCH, LANES):
        brightness = load(own_brightness, i)
        scale = 1 / brightness
        own_sum = rival_sum = strict_own = strict_rival = strict_sum = lighter = lenient_own = lenient_sum = splat(0)
        for tap in range(TAPS):
            at = 4 * _BATCH * tap + i
            own, rival = load(compared, at), load(compared, at + _BATCH)
            distance, light = scale * load(compared, at + 2 * _BATCH), load(compared, at + 3 * _BATCH)
            strict = 1 / ((1 + STRICT * distance) * (1 + STRICT * distance))
            lenient = 1 / ((1 + LENIENT * distance) * (1 + LENIENT * distance))
            own_sum, rival_sum, lighter = own_sum + own, rival_sum + rival, lighter + light / (light + brightness)
            strict_own, strict_rival = strict_own + strict * own, strict_rival + strict * rival
            strict_sum, lenient_own, lenient_sum = (
                strict_sum + strict,
                lenient_own + lenient * own,
                lenient_sum + lenient,
            )
            for place in range(len(DIRECTED)):
                if DIRECTED[place] == ring:
                    store(columns, (place * TAPS + tap) * _BATCH + i, own)
        mean = 1 / TAPS
        for column, share in enumerate((own_sum * mean, rival_sum * mean), FIRST_MEAN + 2 * ring):
            store(columns, column * _BATCH + i, share)
        strictly = strict_own / strict_sum, strict_rival / strict_sum, strict_sum * mean
        from_image = (*strictly, lighter * mean, lenient_own / lenient_sum, lenient_sum * mean)
        for column, share in enumerate(from_image, FIRST_FROM_IMAGE + 6 * ring):
            store(columns, column * _BATCH + i, share)
