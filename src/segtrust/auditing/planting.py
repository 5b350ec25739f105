"""Mistakes planted in a frame's labels, as examples of what real ones look like beside this network."""

from typing import NamedTuple

import numpy as np

from segtrust.auditing.cells import Cells
from segtrust.auditing.regions import commonest, find_regions, objects
from segtrust.data.frame import UNLABELLED, Frame
from segtrust.segments.runs import shapes
from segtrust.segments.truth import true_components

_STENCILS = 6
_PER_ROUND = 4


class Search(NamedTuple):
    """What counts as a region, and as an object."""

    min_size: int
    unlabelled: bool
    background: int | None


def _choose(rng: np.random.Generator, sizes: np.ndarray, classes: np.ndarray, search: Search, count: int) -> np.ndarray:
    """Up to `count` objects, the larger ones somewhat more often."""
    weights = np.log(sizes / search.min_size).clip(0) * (classes >= 0) * (classes != search.background)
    count = min(count, int(np.count_nonzero(weights)))
    return rng.choice(len(sizes), count, replace=False, p=weights / weights.sum()) if count else np.zeros(0, int)


def draw_stencils(frame: Frame, search: Search, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A map with copies of some objects at random places, numbered from 1, and the class of each."""
    assert frame.labels is not None
    classes, sizes, boxes, _ = shapes(true_components(frame))
    stencils, chosen = np.zeros(frame.shape, np.uint8), _choose(rng, sizes, classes, search, _STENCILS)
    chosen = chosen[np.argsort(-sizes[chosen])]
    for number, row in enumerate(chosen, 1):
        low, high = boxes[row].reshape(2, 3)[:, -stencils.ndim :]
        corner = rng.integers(frame.shape - (high - low) + 1)
        outline = frame.labels[tuple(map(slice, low, high))] == classes[row]
        stencils[tuple(map(slice, corner, corner + high - low))][outline] = number
    return stencils, classes[chosen]


def plant(cells: Cells, copies: np.ndarray, search: Search, rounds: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The features of regions that planted mistakes give: objects in another class, left out, or added."""
    own = objects(cells, cells.labels)
    sizes, classes = np.bincount(own, cells.sizes), np.empty(own.max(initial=-1) + 1, int)
    classes[own] = cells.labels
    here, there = own[np.concatenate([cells.edges, cells.edges[:, ::-1]])].T
    border = np.tile(cells.border, 2) * (here != there) * (classes[there] >= 0)
    around = commonest(here, classes[there], border, len(sizes))
    n_classes, found = cells.log_p.shape[1], []
    kinds = ["added", *["swapped", "dropped"] * 2, *["blanked"] * 2 * search.unlabelled]
    for _ in range(rounds):
        labels, mistake = cells.labels.copy(), np.full(len(own), -1)
        # Where a frame has few objects, most stay as they are, as they would in real labels.
        for number, chosen in enumerate(_choose(rng, sizes, classes, search, min(_PER_ROUND, len(sizes) // 4 + 1))):
            changed, kind = own == chosen, rng.choice(kinds)
            if kind == "added":
                copy = rng.integers(len(copies))
                changed, label = (cells.stencil == copy + 1) & (cells.labels >= 0), copies[copy]
            elif kind == "swapped":
                label = (classes[chosen] + rng.integers(1, n_classes)) % n_classes
            else:
                label = around[chosen] if kind == "dropped" else UNLABELLED
            if label >= 0 or search.unlabelled:
                labels[changed], mistake[changed] = label, number
        mistake[labels == cells.labels] = -1
        regions = find_regions(cells, labels, search.min_size, search.unlabelled)
        cause = commonest(regions.of_cell, mistake, cells.sizes, len(regions.sizes))
        by_size = np.argsort(-regions.sizes)
        causes, largest = np.unique(cause[by_size], return_index=True)  # One example of each, however it falls apart.
        found.append(regions.features[by_size[largest[causes >= 0]]])
    return found
