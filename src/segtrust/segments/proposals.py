"""Places where an object may have been missed: peaks of a class's probability where another class is predicted."""

import math
from typing import NamedTuple

import numpy as np

from segtrust._kernels.jit import kernel
from segtrust._learn.logistic import log_odds
from segtrust._runtime.tensors import on_host
from segtrust.data.frame import Frame
from segtrust.data.stack import Stack
from segtrust.segments.graph import SegmentGraph
from segtrust.segments.grid import cell_size
from segtrust.segments.pairs import overlaps
from segtrust.segments.runs import paint, shapes
from segtrust.segments.truth import true_components

SMALLEST_OBJECT = 30
"""In pixels. Smaller ones are mostly the labels' own specks."""
_FAINTEST_PEAK = 0.01
_REGION_LEVEL = 0.5
"""A region reaches as far as the probability stays above this share of its peak."""
_CELLS_FOR_A_PROPOSAL, _FEWEST_PROPOSALS = 150, 16
"""A frame gets at most one proposal for so many cells, but a small frame may still get a few."""
_REACHES = (2, 8)
"""In cells round a region's box, within which its class's predicted share is taken."""
_FEWEST_CELLS = 16
"""An axis that would have fewer cells, such as a thin scan's depth, is read at every pixel."""
_FLOOR = 1e-3
"""It keeps log-odds finite."""


class Coarse(NamedTuple):
    """A frame at the middle pixel of each cell. It is small, so a result may keep it."""

    logits: list[np.ndarray]
    """(z, y, x, classes): the network's scores, then each opinion's logits."""
    are_probabilities: bool
    """The network's."""
    predicted: np.ndarray
    shape: tuple[int, ...]


class Proposals(NamedTuple):
    """The strongest first."""

    classes: np.ndarray
    sizes: np.ndarray
    boxes: np.ndarray
    features: np.ndarray
    """(proposals, `feature_count`). The first is the log-odds of the peak."""
    cells: np.ndarray
    """(z, y, x, classes): the proposal that each cell belongs to, or -1."""
    peaks: np.ndarray
    """(voices, proposals): the log-odds of the highest probability under the network, then under each opinion."""
    touches_its_class: np.ndarray


def feature_count(opinions: int) -> int:
    return 16 + 2 * (1 + opinions)


def nearness(features: np.ndarray) -> np.ndarray:
    """How much of its class is predicted right round each proposal, from 0. Such a one is mostly an object's fringe."""
    return features[:, 2] - log_odds(np.zeros(1), _FLOOR)


def _steps(shape: tuple[int, ...]) -> list[int]:
    cell = cell_size(shape)
    return [cell if length >= _FEWEST_CELLS * cell else 1 for length in shape]


def _middles(shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(step // 2, None, step) for step in _steps(shape))


def coarse_view(frame: Frame, predicted: np.ndarray, opinions: tuple[str, ...] = ()) -> Coarse:
    return coarse_views(Stack([frame]), predicted, opinions)[0]


def coarse_views(stack: Stack, predicted: np.ndarray, opinions: tuple[str, ...] = ()) -> list[Coarse]:
    """One for each frame. `predicted` is the stack's map."""
    shape, middles, are_probabilities = stack.shape, _middles(stack.shape), stack.joined.kind == "probabilities"
    classes = predicted.reshape(-1, *shape)[:, *middles].copy()
    classes = classes.reshape(len(stack), -1, *classes.shape[-2:])
    scores = on_host(stack.joined.scores.reshape(stack.n_classes, -1, *shape)[:, :, *middles]).copy()
    scores = scores.reshape(-1, *classes.shape).transpose(1, 2, 3, 4, 0)
    views = [Coarse([own], are_probabilities, its, shape) for own, its in zip(scores, classes, strict=True)]
    if opinions:
        lines = (np.arange(length)[part] for length, part in zip(shape, middles, strict=True))
        pixels = np.ravel_multi_index(np.ix_(*lines), shape).ravel()
        for frame, view in zip(stack.frames, views, strict=True):
            for opinion in map(frame.opinions.__getitem__, opinions):
                logits = np.empty(0, np.float32) if opinion is None else opinion.logits_at(pixels)
                view.logits.append(logits.reshape(*view.predicted.shape, -1))
    return views


def propose(coarse: Coarse, background: int | None) -> Proposals:
    """Regions round the peaks of the mean probability of the network and its opinions."""
    voices = np.empty((len(coarse.logits), *coarse.logits[0].shape), np.float32)
    for number, logits in enumerate(coarse.logits):
        values = np.moveaxis(logits, -1, 0).astype(np.float32)
        if not len(values):  # The network speaks for an opinion that this frame lacks.
            voices[number] = voices[0]
            continue
        if number or not coarse.are_probabilities:
            with np.errstate(invalid="ignore"):
                values = np.exp(values - values.max(0))
                values /= values.sum(0)
        voices[number] = np.moveaxis(values, 0, -1)
    voices[:, coarse.predicted < 0] = 0
    mean, predicted = voices[0] if len(voices) == 1 else voices.mean(0), coarse.predicted
    peaks = _peaks(mean, predicted, -1 if background is None else background)
    peaks = peaks[np.argsort(-mean.ravel()[peaks], kind="stable")]
    cells = np.full(mean.shape, -1, np.int32)
    most = max(predicted.size // _CELLS_FOR_A_PROPOSAL, _FEWEST_PROPOSALS)
    counts, values = _grow(mean, voices, predicted, peaks, most, cells)

    (classes, under, size, touching), low, high = counts[:, :4].T, counts[:, 4:7], counts[:, 7:10]
    extent, steps, grid = high - low, np.array([1, *_steps(coarse.shape)][-3:]), np.array(predicted.shape)
    areas = np.bincount(predicted.ravel() + 1, minlength=mean.shape[-1] + 1)[1:] / predicted.size
    by_class = np.argsort(classes, kind="stable")
    stronger = np.argsort(by_class) - np.searchsorted(classes[by_class], classes)  # Proposals of the same class.
    features = np.column_stack(
        [
            log_odds(values, _FLOOR),
            *(
                classes,
                under,
                np.log(size),
                touching / size,
                size / extent.prod(1),
                np.log(extent[:, 1] / extent[:, 2]),
            ),
            *(np.log(areas[classes] + 1e-4), np.log1p(stronger)),
            (low + high) / (2 * grid),
            np.minimum(low, grid - high)[:, 1:].min(1),
        ]
    ).astype(np.float32)
    axes = len(coarse.shape)
    boxes = np.column_stack([(low * steps)[:, -axes:], np.minimum((high * steps)[:, -axes:], coarse.shape)])
    return Proposals(
        classes, size * math.prod(steps), boxes, features, cells, log_odds(values[:, 4::2].T, _FLOOR), touching > 0
    )


class Misses(NamedTuple):
    """What labels say of a frame's proposals."""

    objects: np.ndarray
    """The class of each labelled object of which no pixel is predicted as that class."""
    found: np.ndarray
    """For each proposal, the one of those that it overlaps, or -1."""


def misses(frame: Frame, graph: SegmentGraph, proposals: Proposals, background: int | None) -> Misses:
    runs, true_map = true_components(frame), np.empty(frame.shape, np.int32)
    classes, sizes = shapes(runs)[:2]
    theirs, ours = overlaps(graph.runs, runs)[0].T
    is_missed = (sizes >= SMALLEST_OBJECT) & (classes != background)
    is_missed[theirs[classes[theirs] == graph.classes[ours]]] = False
    paint(runs, true_map.reshape(-1, runs.width))
    objects = true_map[_middles(frame.shape)].ravel()
    cells = np.flatnonzero(np.append(is_missed, False)[objects])
    rows = proposals.cells.reshape(len(objects), -1)[cells, classes[objects[cells]]]
    found = np.full(len(proposals.classes) + 1, -1)
    found[rows] = is_missed.cumsum()[objects[cells]] - 1
    return Misses(classes[is_missed], found[:-1])


@kernel
def _peaks(mean: np.ndarray, predicted: np.ndarray, background: int) -> np.ndarray:
    """Flat indices into `mean`. The fringe of a predicted segment is no peak, since its class rises towards it."""
    depth, height, width, n_classes = mean.shape
    peaks, count = np.empty(mean.size, np.int64), 0
    for z in range(depth):
        for y in range(height):
            for x in range(width):
                for c in range(n_classes):
                    value = mean[z, y, x, c]
                    if value < _FAINTEST_PEAK or c in (np.int64(predicted[z, y, x]), background):
                        continue
                    is_peak = True
                    for k in range(max(z - 1, 0), min(z + 2, depth)):
                        for j in range(max(y - 1, 0), min(y + 2, height)):
                            for i in range(max(x - 1, 0), min(x + 2, width)):
                                is_peak &= mean[k, j, i, c] <= value
                    peaks[count] = ((z * height + y) * width + x) * n_classes + c
                    count += is_peak
    return peaks[:count]


@kernel
def _grow(
    mean: np.ndarray, voices: np.ndarray, predicted: np.ndarray, peaks: np.ndarray, most: int, cells: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Flood each peak's region in `cells`.

    The counts are its class, the predicted class at its peak, its cells, their contacts with its class, and its box.
    The values are its peak, the predicted class's probability there, the share of its class within each reach, and
    each voice's highest and mean probability.
    """
    depth, height, width, n_classes = mean.shape
    counts, values = np.zeros((most, 10), np.int64), np.zeros((most, 4 + 2 * len(voices)), np.float32)
    queue, used = np.empty((predicted.size, 3), np.int64), 0
    for peak in peaks:
        c, cell = peak % n_classes, peak // n_classes
        z, y, x = cell // (height * width), cell // width % height, cell % width
        if used == most or cells[z, y, x, c] >= 0:
            continue
        count, value, level = counts[used], values[used], _REGION_LEVEL * mean[z, y, x, c]
        count[0], count[1] = c, predicted[z, y, x]
        count[4], count[5], count[6] = z, y, x
        value[0], value[1] = mean[z, y, x, c], mean[z, y, x, count[1]]
        queue[0, 0], queue[0, 1], queue[0, 2], cells[z, y, x, c], size, done = z, y, x, used, 1, 0
        while done < size:
            z, y, x = queue[done, 0], queue[done, 1], queue[done, 2]
            for axis in range(3):
                count[4 + axis] = min(count[4 + axis], queue[done, axis])
                count[7 + axis] = max(count[7 + axis], queue[done, axis] + 1)
            for voice in range(len(voices)):
                value[4 + 2 * voice] = max(value[4 + 2 * voice], voices[voice, z, y, x, c])
                value[5 + 2 * voice] += voices[voice, z, y, x, c]
            for k in range(max(z - 1, 0), min(z + 2, depth)):
                for j in range(max(y - 1, 0), min(y + 2, height)):
                    for i in range(max(x - 1, 0), min(x + 2, width)):
                        if predicted[k, j, i] == c:
                            count[3] += 1
                        elif cells[k, j, i, c] < 0 and mean[k, j, i, c] >= level:
                            queue[size, 0], queue[size, 1], queue[size, 2], cells[k, j, i, c] = k, j, i, used
                            size += 1
            done += 1
        count[2] = size
        for voice in range(len(voices)):
            value[5 + 2 * voice] /= size
        for number, reach in enumerate(_REACHES):
            same = around = 0
            for k in range(max(count[4] - reach, 0), min(count[7] + reach, depth)):
                for j in range(max(count[5] - reach, 0), min(count[8] + reach, height)):
                    for i in range(max(count[6] - reach, 0), min(count[9] + reach, width)):
                        same, around = same + (predicted[k, j, i] == c), around + 1
            value[2 + number] = same / around
        used += 1
    return counts[:used], values[:used]
