"""The sums over a field's samples, for arrays. They give three rows, with a column for each pixel:

    log ψ,    slope = σ²|∇ψ|² / ψ²,    curvature = σ²∇²ψ / ψ

Far from every sample ψ underflows, so a sample's weight is its kernel relative to that of the nearest sample. Then
the slope is |mean sample - pixel|² / σ², and the curvature is mean squared distance / σ² - classes, in weighted means.

Where many pixels share a field, each vector lane holds a pixel. That is twice as fast as a sample in each lane, which
needs sums across the lanes, but is the only way for a field at each place.
"""

from typing import Any

import numpy as np

from segtrust._kernels import simd
from segtrust._kernels.jit import allocating, inner, kernel
from segtrust._kernels.simd import LANES, load, minimum, splat, store, total

_TILE = 2 * LANES  # Values at a time. Two vectors times four samples or classes keep the multipliers busy.
_GROUP = 8  # Pixels in turn, so that one's last sums across the lanes overlap with the next one's first.

# The rows of what both kernels find.
_NEAREST, _OFFSET, _SPREAD, _MASS = range(4)
"""The least squared distance; |Σ weight · (sample - pixel)|²; Σ weight · squared distance; and Σ weight."""


def field_sums(
    samples: np.ndarray, counts: np.ndarray, widths: np.ndarray, logits: np.ndarray, field_ids: np.ndarray, slopes: bool
) -> np.ndarray:
    """For logits (classes, pixels) and each pixel's field. Rows are padded to whole vectors; a slope may be skipped."""
    n_fields, n_classes, _ = samples.shape
    sums = np.ones((4, (len(field_ids) // LANES + 1) * LANES), np.float32)
    # The choice must not depend on the pixels, or a pixel's last bits would depend on the rest of its frame.
    (_pixels_in_lanes if n_fields <= n_classes else _samples_in_lanes)(samples, widths, logits, field_ids, slopes, sums)
    _normalise(sums, counts, widths, field_ids, n_classes)
    return sums[:3]


@kernel
def _normalise(sums: np.ndarray, counts: np.ndarray, widths: np.ndarray, field_ids: np.ndarray, n_classes: int) -> None:
    """Turn the first three rows into log ψ, slope and curvature."""
    pitch = sums.shape[1]
    of_field = np.ones((2, pitch), np.float32)
    for i in range(len(field_ids)):
        of_field[0, i], of_field[1, i] = (
            widths[np.uint32(field_ids[i])],
            max(counts[np.uint32(field_ids[i])], np.float32(1)),
        )
    for x in range(0, pitch, LANES):
        width, count, mass = load(of_field, x), load(of_field, pitch + x), load(sums, _MASS * pitch + x)
        precision = 1 / (width * width)
        store(sums, x, simd.log(mass / count) - load(sums, _NEAREST * pitch + x) * precision * 0.5)
        store(sums, pitch + x, load(sums, _OFFSET * pitch + x) * precision / (mass * mass))
        store(sums, 2 * pitch + x, load(sums, _SPREAD * pitch + x) * precision / mass - n_classes)


@inner
def _weigh(distances: np.ndarray, start: int, stop: int, step: int, nearest: Any, width: float) -> Any:
    """Turn some vectors of squared distances into weights. Gives Σ weight and Σ weight · squared distance."""
    mass = spread = splat(0)
    scale = np.float32(0.5) / (width * width)
    for at in range(start, stop, step):
        distance = load(distances, at)
        weight = simd.exp((nearest - distance) * scale)
        mass, spread = mass + weight, spread + weight * distance
        store(distances, at, weight)
    return mass, spread


@inner
def _tile(values: np.ndarray, at: int) -> Any:
    return load(values, at), load(values, at + LANES)


@inner
def _store_tile(values: np.ndarray, at: int, tile: Any) -> None:
    store(values, at, tile[0])
    store(values, at + LANES, tile[1])


@inner
def _plus_squared_gap(sums: Any, tile: Any, number: float) -> Any:
    low, high = tile[0] - number, tile[1] - number
    return sums[0] + low * low, sums[1] + high * high


@inner
def _plus_product(sums: Any, tile: Any, number: float) -> Any:
    return sums[0] + tile[0] * number, sums[1] + tile[1] * number


@kernel
def _pixels_in_lanes(
    samples: np.ndarray, widths: np.ndarray, logits: np.ndarray, field_ids: np.ndarray, slopes: bool, sums: np.ndarray
) -> None:
    n_fields, n_classes, slots = samples.shape
    queries, weights = np.zeros((n_classes, _TILE), np.float32), np.zeros((slots, _TILE), np.float32)
    found, (order, ends) = np.zeros((len(sums), _TILE), np.float32), _by_field(field_ids, n_fields)
    for field in range(n_fields):
        for start in range(ends[field - 1] if field else 0, ends[field], _TILE):
            pixels = order[start : min(start + _TILE, ends[field])]
            for c in range(n_classes):
                for i in range(len(pixels)):
                    queries[c, i] = logits[c, pixels[i]]
            _tile_distances(samples[field], queries, weights, found)
            for half in range(0, _TILE, LANES):
                nearest = load(found, _NEAREST * _TILE + half)
                mass, spread = _weigh(weights, half, weights.size, np.int64(_TILE), nearest, widths[field])
                store(found, _MASS * _TILE + half, mass)
                store(found, _SPREAD * _TILE + half, spread)
            if slopes:
                _tile_offsets(samples[field], queries, weights, found)
            for row in range(len(sums)):
                for i in range(len(pixels)):
                    sums[row, pixels[i]] = found[row, i]


@allocating
def _by_field(field_ids: np.ndarray, n_fields: int) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort: the pixels in the order of their fields, and where each field's pixels end."""
    order, places = np.zeros(len(field_ids), np.uint32), np.zeros(n_fields + 1, np.int64)
    for field in field_ids:
        places[field + 1] += 1
    for field in range(n_fields):
        places[field + 1] += places[field]
    for pixel, field in enumerate(field_ids):
        order[places[field]] = pixel
        places[field] += 1
    return order, places


@inner
def _tile_distances(samples: np.ndarray, queries: np.ndarray, distances: np.ndarray, found: np.ndarray) -> None:
    """The squared distances, (slots, tile), from one field's samples to a tile of pixels, and the least of them."""
    n_classes, slots = samples.shape
    low = high = splat(np.inf)
    for slot in range(0, slots, 4):
        a = b = c = d = (splat(0), splat(0))
        for axis in range(n_classes):
            tile, four = _tile(queries, axis * _TILE), samples[axis, np.uint64(slot) :]
            a, b = _plus_squared_gap(a, tile, four[0]), _plus_squared_gap(b, tile, four[1])
            c, d = _plus_squared_gap(c, tile, four[2]), _plus_squared_gap(d, tile, four[3])
        for row, squares in enumerate((a, b, c, d), slot):
            _store_tile(distances, row * _TILE, squares)
            low, high = minimum(squares[0], low), minimum(squares[1], high)
    _store_tile(found, _NEAREST * _TILE, (low, high))


@inner
def _tile_offsets(samples: np.ndarray, queries: np.ndarray, weights: np.ndarray, found: np.ndarray) -> None:
    """|Σ weight · (sample - pixel)|² for a tile of pixels, four axes at a time."""
    (n_classes, slots), mass = samples.shape, _tile(found, _MASS * _TILE)
    low = high = splat(0)
    for first in range(0, n_classes, 4):
        second, third, fourth = _next_three(first, n_classes)
        a = b = c = d = (splat(0), splat(0))
        for slot in range(slots):
            tile = _tile(weights, slot * _TILE)
            a, b = _plus_product(a, tile, samples[first, slot]), _plus_product(b, tile, samples[second, slot])
            c, d = _plus_product(c, tile, samples[third, slot]), _plus_product(d, tile, samples[fourth, slot])
        for axis, weighted in enumerate((a, b, c, d), first):
            if axis < n_classes:
                query = _tile(queries, axis * _TILE)
                low_gap, high_gap = weighted[0] - mass[0] * query[0], weighted[1] - mass[1] * query[1]
                low, high = low + low_gap * low_gap, high + high_gap * high_gap
    _store_tile(found, _OFFSET * _TILE, (low, high))


@inner
def _next_three(axis: int, n_classes: int) -> tuple[int, int, int]:
    """The axes after this one. Beyond the last, that one is repeated."""
    return min(axis + 1, n_classes - 1), min(axis + 2, n_classes - 1), min(axis + 3, n_classes - 1)


@kernel
def _samples_in_lanes(
    samples: np.ndarray, widths: np.ndarray, logits: np.ndarray, field_ids: np.ndarray, slopes: bool, sums: np.ndarray
) -> None:
    slots, count = samples.shape[2], len(field_ids)
    weights = np.zeros((_GROUP, slots), np.float32)
    for start in range(0, count, _GROUP):
        stop = min(start + _GROUP, count)
        for i in range(start, stop):
            sums[_NEAREST, i] = _pixel_distances(samples[field_ids[i]], logits[:, i], weights[i - start])
        for i in range(start, stop):
            nearest = splat(sums[_NEAREST, i])
            mass, spread = _weigh(
                weights[i - start], np.int64(0), slots, np.int64(LANES), nearest, widths[field_ids[i]]
            )
            sums[_MASS, i], sums[_SPREAD, i] = total(mass), total(spread)
        for i in range(start, stop if slopes else start):
            sums[_OFFSET, i] = _pixel_offset(samples[field_ids[i]], logits[:, i], weights[i - start], sums[_MASS, i])


@inner
def _pixel_distances(samples: np.ndarray, query: np.ndarray, distances: np.ndarray) -> float:
    """Store the squared distances from one pixel to its field's samples, and return the least."""
    (n_classes, slots), nearest = samples.shape, splat(np.inf)
    for slot in range(0, slots, _TILE):
        squares = splat(0), splat(0)
        for axis in range(n_classes):
            squares = _plus_squared_gap(squares, _tile(samples, axis * slots + slot), query[axis])
        _store_tile(distances, slot, squares)
        nearest = minimum(minimum(squares[0], squares[1]), nearest)
    return -simd.largest(0 - nearest)


@inner
def _pixel_offset(samples: np.ndarray, query: np.ndarray, weights: np.ndarray, mass: float) -> np.float32:
    """|Σ weight · (sample - pixel)|² for one pixel, four axes at a time."""
    (n_classes, slots), squared = samples.shape, np.float32(0)
    for first in range(0, n_classes, 4):
        second, third, fourth = _next_three(first, n_classes)
        a = b = c = d = splat(0)
        for slot in range(0, slots, LANES):
            weight = load(weights, slot)
            a, b = a + weight * load(samples, first * slots + slot), b + weight * load(samples, second * slots + slot)
            c, d = c + weight * load(samples, third * slots + slot), d + weight * load(samples, fourth * slots + slot)
        for axis, weighted in enumerate((a, b, c, d), first):
            if axis < n_classes:
                squared += (total(weighted) - mass * query[axis]) ** 2
    return squared
