"""Regions where labels and prediction disagree. An object is a connected component of the labels."""

from typing import NamedTuple

import numpy as np

from segtrust._kernels.jit import kernel
from segtrust.auditing.cells import Cells, components

_DISPUTED_BELOW = 0.25
"""An object of which the prediction confirms less than this share is one region, whatever is predicted on it."""


class Search(NamedTuple):
    """What the audit looks for."""

    min_size: int
    """Smaller regions are left out."""
    unlabelled: bool
    """Whether unlabelled pixels disagree with any prediction."""
    background: int
    """The class that makes no objects, or -1."""


class Regions(NamedTuple):
    """Numbered in raster order, and so alike however finely the cells are cut."""

    of_cell: np.ndarray
    """Each cell's region, or -1."""
    sizes: np.ndarray
    objects: np.ndarray
    """Each cell's object."""
    disputed: np.ndarray
    """For each cell, 1 if the prediction confirms little of its object, and else 0."""


@kernel
def find_regions(cells: Cells, labels: np.ndarray, search: Search) -> Regions:
    """The regions under these `labels` of the cells: each disputed object, and else connected parts of a segment."""
    n_cells, objects = len(labels), components(cells.edges, labels)
    surplus = np.zeros(n_cells)  # Each object's confirmed pixels, beyond those that keep it from being disputed.
    for cell in range(n_cells):
        is_confirmed = labels[cell] == cells.predicted[cell]
        surplus[objects[cell]] += cells.sizes[cell] * (is_confirmed - _DISPUTED_BELOW)

    # Touching cells with the same key form a group.
    keys, disagreeing, disputed = np.zeros(n_cells, np.int64), np.zeros(n_cells, np.int64), np.zeros(n_cells)
    for cell in range(n_cells):
        is_labelled = labels[cell] >= 0
        if labels[cell] != cells.predicted[cell] and (is_labelled or search.unlabelled):
            keys[cell], disagreeing[cell] = n_cells + 2 * cells.segment[cell] + is_labelled, cells.sizes[cell]
        else:
            keys[cell] = -1 - cell
        if is_labelled and surplus[objects[cell]] < 0:
            keys[cell], disputed[cell] = objects[cell], 1
    groups, sizes = components(cells.edges, keys), np.zeros(n_cells, np.int64)
    for cell in range(n_cells):
        sizes[groups[cell]] += disagreeing[cell]

    # The groups that are large enough become regions.
    region_of_group, of_cell, count = np.zeros(n_cells, np.int64), np.zeros(n_cells, np.int64), 0
    for group in range(n_cells):
        region_of_group[group] = -1
        if sizes[group] >= search.min_size:
            region_of_group[group], sizes[count], count = count, sizes[group], count + 1
    for cell in range(n_cells):
        of_cell[cell] = region_of_group[groups[cell]] if disagreeing[cell] else -1
    return Regions(of_cell, sizes[:count], objects, disputed)


@kernel
def commonest(groups: np.ndarray, values: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` groups, the value that has most weight. Values are -1 or more; group -1 is left out."""
    width = 1
    for value in values:
        width = max(width, value + 2)
    totals, winners = np.zeros((count, width)), np.zeros(count, np.int64)
    for i in range(len(groups)):
        if groups[i] >= 0:
            totals[groups[i], values[i] + 1] += weights[i]
    for group in range(count):
        best = 0
        for column in range(width):
            best = column if totals[group, column] > totals[group, best] else best
        winners[group] = best - 1
    return winners
