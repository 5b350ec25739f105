"""Mistakes planted in a frame's labels, as examples of what real ones look like beside this network."""

from typing import NamedTuple

import numpy as np

from segtrust._kernels.jit import allocating, kernel, read_only
from segtrust.auditing.cells import Cells
from segtrust.auditing.features import measure, measurement_count
from segtrust.auditing.regions import Search, commonest, find_regions
from segtrust.data.frame import UNLABELLED, Frame
from segtrust.segments.runs import shapes
from segtrust.segments.truth import true_components

_STENCILS = 6  # The shapes that a frame's false objects are drawn from.
_MOST_PER_ROUND = 4  # More mistakes at once would run into each other.
_OBJECTS_PER_MISTAKE = 4  # Where a frame has few objects, most stay as they are, as they would in real labels.

# A false object is added; or a true one gets another class, that of its surroundings, or no label.
_ADDED, _SWAPPED, _DROPPED, _BLANKED = range(4)
_KINDS = _ADDED, _SWAPPED, _SWAPPED, _DROPPED, _DROPPED


class _Mistakes(NamedTuple):
    """Each table is (rounds, mistakes)."""

    stencils: np.ndarray
    """The stencil whose labelled pixels change, or 0."""
    objects: np.ndarray
    """The object that changes otherwise."""
    labels: np.ndarray
    """What they change to."""


def _choose_objects(
    rng: np.random.Generator, sizes: np.ndarray, classes: np.ndarray, search: Search, count: int, rounds: int
) -> np.ndarray:
    """(rounds, at most `count`) different objects a round, the larger ones somewhat more often."""
    eligible = np.flatnonzero((sizes > search.min_size) & (classes >= 0) & (classes != search.background))
    # Ordering by exponential draws over the weights is weighted sampling without replacement.
    keys = rng.standard_exponential((rounds, len(eligible))) / np.log(sizes[eligible] / search.min_size)
    return eligible.take(keys.argsort()[:, :count])


def draw_stencils(frame: Frame, search: Search, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A map with the shapes of some objects at random places, numbered from 1, and the class of each."""
    assert frame.labels is not None
    classes, sizes, boxes, _ = shapes(true_components(frame))
    stencils, (chosen,) = np.zeros(frame.shape, np.uint8), _choose_objects(rng, sizes, classes, search, _STENCILS, 1)
    chosen = chosen[np.argsort(-sizes[chosen])]  # Small ones are drawn last, so that they stay visible.
    volume = (1, *frame.shape)[-3:]
    boxes, classes = boxes[chosen], classes[chosen]
    corners = rng.integers(volume - (boxes[:, 3:] - boxes[:, :3]) + 1)
    _copy_shapes(read_only(frame.labels.reshape(volume)), classes, boxes, corners, stencils.reshape(volume))
    return stencils, classes


@kernel
def _copy_shapes(
    labels: np.ndarray, classes: np.ndarray, boxes: np.ndarray, corners: np.ndarray, stencils: np.ndarray
) -> None:
    """Draw each stencil from its corner on: the pixels of its class in its box. Both maps are 3D."""
    for i in range(len(classes)):
        front, top, left, back, bottom, right = boxes[i]
        label, number = np.int16(classes[i]), np.uint8(i + 1)
        for z in range(back - front):
            for y in range(bottom - top):
                source = labels[front + z, top + y, left:right]
                into = stencils[corners[i, 0] + z, corners[i, 1] + y, corners[i, 2] :]
                for x in range(len(source)):
                    into[x] = number if source[x] == label else into[x]


def plant(
    cells: Cells,
    objects: np.ndarray,
    stencil_classes: np.ndarray,
    search: Search,
    rounds: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The measurements of the regions that so many rounds of mistakes give. `objects` is each cell's object."""
    sizes = np.bincount(objects, cells.sizes)
    classes, n_classes = np.empty(len(sizes), np.int64), cells.log_p.shape[-1]
    classes[objects] = cells.labels
    count = min(_MOST_PER_ROUND, len(sizes) // _OBJECTS_PER_MISTAKE + 1)
    targets = _choose_objects(rng, sizes, classes, search, count, rounds)
    choices = _KINDS + (_BLANKED, _BLANKED) * search.unlabelled
    ranges = len(choices), len(stencil_classes), n_classes - 1
    choice, stencils, steps = rng.integers(ranges, size=(*targets.shape, 3)).transpose(2, 0, 1)
    kinds = np.take(choices, choice)
    new_labels = np.full((4, *targets.shape), UNLABELLED)
    new_labels[_ADDED] = stencil_classes[stencils]
    new_labels[_SWAPPED] = (classes[targets] + 1 + steps) % n_classes
    new_labels[_DROPPED] = _surrounding_classes(cells, objects, len(sizes))[targets]
    mistakes = _Mistakes(np.where(kinds == _ADDED, stencils + 1, 0), targets, kinds.choose(new_labels))
    return _measure_mistakes(cells, objects, mistakes, search)


@kernel
def _surrounding_classes(cells: Cells, objects: np.ndarray, count: int) -> np.ndarray:
    """For each object, the label along most of its border, or -1."""
    size = 2 * len(cells.edges)
    owners, labels, lengths = np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros(size, np.int64)
    for i in range(size):
        inside, beyond = cells.edges[i // 2, i % 2], cells.edges[i // 2, 1 - i % 2]
        if objects[inside] != objects[beyond] and cells.labels[beyond] >= 0:
            owners[i], labels[i], lengths[i] = objects[inside], cells.labels[beyond], cells.border[i // 2]
    return commonest(owners, labels, lengths, count)


@kernel
def _measure_mistakes(cells: Cells, objects: np.ndarray, mistakes: _Mistakes, search: Search) -> np.ndarray:
    """Make each round's mistakes in a copy of the labels. Each gives one example, however it falls apart."""
    (rounds, count), n_cells = mistakes.labels.shape, len(objects)
    labels, mistake_of_cell = np.zeros(n_cells, np.int64), np.zeros(n_cells, np.int64)
    examples, used = np.zeros((rounds * count, measurement_count(cells))), 0
    for turn in range(rounds):
        for cell in range(n_cells):
            given = label = cells.labels[cell]
            for number in range(count):
                stencil, new_label = mistakes.stencils[turn, number], mistakes.labels[turn, number]
                if stencil:
                    is_hit = cells.stencil[cell] == stencil and given >= 0
                else:
                    is_hit = objects[cell] == mistakes.objects[turn, number]
                if is_hit and (new_label >= 0 or search.unlabelled):
                    label, mistake_of_cell[cell] = new_label, number
            labels[cell] = label
            if label == given:
                mistake_of_cell[cell] = -1
        regions = find_regions(cells, labels, search)
        causes = commonest(regions.of_cell, mistake_of_cell, cells.sizes, len(regions.sizes))
        rows = measure(cells, labels, regions, _largest_regions(causes, regions.sizes, count))
        for row in range(len(rows)):
            for column in range(rows.shape[1]):
                examples[used + row, column] = rows[row, column]
        used += len(rows)
    return examples[:used]


@allocating
def _largest_regions(causes: np.ndarray, sizes: np.ndarray, count: int) -> np.ndarray:
    """The largest region of each of `count` mistakes that caused any."""
    largest, used = np.zeros(count, np.int64), 0
    for mistake in range(count):
        size = 0
        for region in range(len(causes)):
            if causes[region] == mistake and sizes[region] > size:
                largest[used], size = region, sizes[region]
        used += size > 0
    return largest[:used]
