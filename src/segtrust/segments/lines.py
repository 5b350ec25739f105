"""What the scan computes for one line of pixels, a vector at a time, while the line is in the cache.

Buffers are float32 rows, padded past the line's width. `heat` has the rows E, V and M, then the user's heatmaps.
"""

from typing import Any

import numpy as np

from segtrust._kernels import simd
from segtrust._kernels.jit import inner
from segtrust._kernels.simd import LANES, load, maximum, minimum, splat, store, total, where_greater
from segtrust._kernels.strided import Strided, line_address, prefetch, read_value

SUM_TOLERANCE = 0.1
"""How far probabilities may sum from one, or lie below zero, before they are refused."""
_SHORT_RUN = 3  # pixels, up to which summing across the lanes costs more than it saves


@inner
def _share_of_next_line(source: Strided, start: int, x: int) -> int:
    """Where to prefetch a vector for each class while `x` is scored, so that the next line arrives in order."""
    if source.plane_stride == source.itemsize:
        return start + x * source.x_stride
    done = x * source.planes
    plane = int(np.float32(done) * (np.float32(1) / np.float32(source.width)))  # Near enough, and no division.
    return start + plane * source.plane_stride + (done - plane * source.width) * source.x_stride


@inner
def _store_heat(heat: np.ndarray, x: int, entropy: float, first: float, second: float, n_classes: int) -> None:
    store(heat, x, entropy * np.float32(1 / np.log(n_classes)))
    store(heat, heat.shape[1] + x, 1 - first)
    store(heat, 2 * heat.shape[1] + x, 1 - first + second)


@inner
def _no_class_yet() -> Any:
    """For a vector of pixels: classes seen, the first with the highest score, that score, and the next highest."""
    return splat(0), splat(0), splat(-np.inf), splat(-np.inf)


@inner
def _with_class(top: Any, score: Any) -> Any:
    """The same after one more class."""
    seen, winner, first, second = top
    winner = where_greater(score, first, seen, winner)
    return seen + 1, winner, maximum(score, first), maximum(minimum(first, score), second)


@inner
def _excess(mass: Any, lowest: Any) -> Any:
    """How far a vector of pixels is from being probabilities, by their sum or their lowest. It may be NaN."""
    return maximum(0 - lowest, maximum(mass - 1, 1 - mass))


@inner
def predict(
    source: Strided, line: int, scores: np.ndarray, are_logits: bool, best: np.ndarray, bad: np.ndarray
) -> None:
    """Fill `best` alone, and set `bad` to 1 where the scores are not finite or not of their kind."""
    classes, pitch = scores.shape
    following = line_address(source, line + 1)
    for x in range(0, source.width, LANES):
        ahead, top = _share_of_next_line(source, following, x), _no_class_yet()
        poison = mass = lowest = splat(0)
        for c in range(classes):
            prefetch(ahead + c * LANES * source.itemsize)
            score = load(scores, c * pitch + x)
            top, poison, mass, lowest = (
                _with_class(top, score),
                poison + score * 0,
                mass + score,
                minimum(score, lowest),
            )
        store(best, x, top[1])
        store(bad, x, where_greater(SUM_TOLERANCE, poison if are_logits else _excess(mass, lowest), 0, 1))


@inner
def score_probabilities(source: Strided, line: int, scores: np.ndarray, best: np.ndarray, heat: np.ndarray) -> None:
    """Fill `best` and `heat`. The entropy is NaN where the scores are no probabilities."""
    classes, pitch = scores.shape
    following = line_address(source, line + 1)
    for x in range(0, source.width, LANES):
        ahead = _share_of_next_line(source, following, x)
        top = _no_class_yet()
        entropy = mass = lowest = splat(0)
        for c in range(classes):
            p = load(scores, c * pitch + x)
            top, mass, lowest = _with_class(top, p), mass + p, minimum(p, lowest)
        for c in range(classes):  # One loop for both would run out of AVX2's registers.
            prefetch(ahead + c * LANES * source.itemsize)
            p = maximum(load(scores, c * pitch + x), 0)
            entropy -= p * simd.log(p)
        _, winner, first, second = top
        entropy = where_greater(SUM_TOLERANCE, _excess(mass, lowest), entropy, np.nan)
        store(best, x, winner)
        _store_heat(heat, x, entropy, first, maximum(second, 0), classes)


@inner
def score_logits(source: Strided, line: int, scores: np.ndarray, best: np.ndarray, heat: np.ndarray) -> None:
    """Fill `best` and `heat`, and turn `scores` into probabilities. The entropy is NaN where a logit is not finite."""
    classes, pitch = scores.shape
    following = line_address(source, line + 1)
    for x in range(0, source.width, LANES):
        ahead = _share_of_next_line(source, following, x)
        ranked = _no_class_yet()
        for c in range(classes):
            ranked = _with_class(ranked, load(scores, c * pitch + x))
        _, winner, first, second = ranked
        poison = mass = weighted = splat(0)
        for c in range(classes):
            prefetch(ahead + c * LANES * source.itemsize)
            logit = load(scores, c * pitch + x)
            gap, poison = maximum(logit - first, -69), poison + logit * 0
            weight = simd.exp(gap)
            mass, weighted = mass + weight, weighted + weight * gap
            store(scores, c * pitch + x, weight)
        top = 1 / mass
        for c in range(classes):
            store(scores, c * pitch + x, load(scores, c * pitch + x) * top)
        store(best, x, winner)
        _store_heat(heat, x, simd.log(mass) - weighted * top + poison, top, simd.exp(second - first) * top, classes)


@inner
def to_biased_logits(scores: np.ndarray, are_logits: bool, bias: np.ndarray) -> None:
    classes, pitch = scores.shape
    for c in range(classes):
        for x in range(c * pitch, (c + 1) * pitch, LANES):
            score = load(scores, x)
            store(scores, x, (score if are_logits else simd.log(maximum(score, 0))) + bias[c])


@inner
def keep_float64_winner(source: Strided, line: int, best: np.ndarray) -> None:
    """Scores that differ in float64 can tie in float32."""
    start = line_address(source, line)
    for x in range(source.width):
        top = -np.inf
        for c in range(source.planes):
            score = read_value(start + c * source.plane_stride + x * source.x_stride, source.itemsize)
            if score > top:
                top, best[x] = score, c


@inner
def add_class_sums(probabilities: np.ndarray, start: int, stop: int, sums: np.ndarray) -> None:
    classes, pitch = probabilities.shape
    if stop - start <= _SHORT_RUN:
        for x in range(start, stop):
            pixel = probabilities[:, x]
            for c in range(classes):
                sums[c] += pixel[c]
        return
    last = start + (stop - start - 1) // LANES * LANES
    left = splat(stop - last)
    for c in range(classes):
        lanes = where_greater(left, simd.lane_numbers(), load(probabilities, c * pitch + last), 0)
        for x in range(c * pitch + start, c * pitch + last, LANES):
            lanes += load(probabilities, x)
        sums[c] += total(lanes)


@inner
def mark_boundary(around: np.ndarray, width: int, first: bool, low: np.ndarray, high: np.ndarray) -> None:
    """Widen each pixel's range of classes, `low` to `high`, by its three neighbours in the line `around`.

    That line starts one element in, and is NaN outside the frame and the data. The first call passes the own line.
    """
    for x in range(0, width, LANES):
        left, middle, right = load(around, x), load(around, x + 1), load(around, x + 2)
        lowest, highest = (middle, middle) if first else (minimum(middle, load(low, x)), maximum(middle, load(high, x)))
        store(low, x, minimum(left, minimum(right, lowest)))
        store(high, x, maximum(left, maximum(right, highest)))


@inner
def add_heat_sums(heat: np.ndarray, low: np.ndarray, high: np.ndarray, start: int, stop: int, sums: np.ndarray) -> None:
    """Add to the boundary's size, then for each heatmap to its sum and sum of squares, inside and on the boundary."""
    rows, pitch = heat.shape
    if stop - start <= 2 * _SHORT_RUN:
        for x in range(start, stop):
            on_boundary = np.int64(high[x] > low[x])
            zone, pixel = sums[1 + 2 * on_boundary :], heat[:, x]
            sums[0] += on_boundary
            for row in range(rows):
                value = np.float64(pixel[row])
                zone[4 * row] += value
                zone[4 * row + 1] += value * value
        return
    edge = splat(0)
    for x in range(start, stop, LANES):
        edge += where_greater(stop - x, simd.lane_numbers(), where_greater(load(high, x), load(low, x), 1, 0), 0)
    boundary = np.float64(total(edge))
    inside = stop - start - boundary
    sums[0] += boundary
    for row in range(rows):
        # Summing differences from a typical value keeps float32 lanes exact enough for a variance.
        typical = heat[row, (start + stop) // 2]
        sum_in = squares_in = sum_bd = squares_bd = splat(0)
        for x in range(start, stop, LANES):
            value = where_greater(stop - x, simd.lane_numbers(), load(heat, row * pitch + x) - typical, 0)
            outer = where_greater(load(high, x), load(low, x), value, 0)
            value -= outer
            sum_in, squares_in = sum_in + value, squares_in + value * value
            sum_bd, squares_bd = sum_bd + outer, squares_bd + outer * outer
        shift, at = np.float64(typical), 1 + 4 * row
        for count, plain, squares in (
            (inside, total(sum_in), total(squares_in)),
            (boundary, total(sum_bd), total(squares_bd)),
        ):
            sums[at] += plain + count * shift
            sums[at + 1] += squares + shift * (2 * plain + count * shift)
            at += 2
