"""Regions where labels and prediction disagree, and what tells a wrong label from a wrong prediction."""

from typing import NamedTuple

import numpy as np

from segtrust.auditing.cells import Cells, merge

_DISPUTED = 0.25
"""An object of which the prediction confirms less than this share is one region, whatever is predicted on it."""


class Regions(NamedTuple):
    """Numbered in raster order, and so alike however finely the cells are cut."""

    of_cell: np.ndarray
    """Each cell's region, or -1."""
    sizes: np.ndarray
    features: np.ndarray
    """(regions, features), float32. The first two are the logarithms of the label's surprise and of the size."""


def objects(cells: Cells, labels: np.ndarray) -> np.ndarray:
    """Each cell's connected component of the labels."""
    return merge(len(labels), cells.edges, labels[cells.edges[:, 0]] == labels[cells.edges[:, 1]])


def commonest(group: np.ndarray, values: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` groups, the value that has most weight. Values are -1 or more; group -1 is left out."""
    width = values.max(initial=0) + 2
    totals = np.bincount((group + 1) * width + values + 1, weights, (count + 1) * width)
    return totals.reshape(-1, width)[1:].argmax(1) - 1


def find_regions(cells: Cells, labels: np.ndarray, min_size: int, unlabelled: bool) -> Regions:
    """The regions under these `labels` of the cells: each disputed object, and else connected parts of a segment."""
    own, known, (a, b) = objects(cells, labels), labels >= 0, cells.edges.T
    differs = (labels != cells.predicted) & (known | unlabelled)
    disputed = known & (_over(own, ~differs, cells) < _DISPUTED)
    family = np.where(disputed, -1 - own, 2 * cells.segment + known)
    joins = differs | disputed
    group = merge(len(labels), cells.edges, (family[a] == family[b]) & joins[a] & joins[b])
    sizes = np.bincount(group, cells.sizes * differs).astype(np.int64)
    large = sizes >= min_size
    of_cell, sizes = np.where(differs & large[group], large.cumsum()[group] - 1, -1), sizes[large]
    columns = *_contents(cells, labels, own, disputed, of_cell, sizes), *_outline(cells, labels, of_cell, sizes)
    return Regions(of_cell, sizes, np.array(columns, np.float32).T)


def _over(group: np.ndarray, values: np.ndarray, cells: Cells) -> np.ndarray:
    """For each cell, the mean of the values over the pixels of its group."""
    return (np.bincount(group, values * cells.sizes) / np.bincount(group, cells.sizes))[group]


def _contents(
    cells: Cells, labels: np.ndarray, own: np.ndarray, disputed: np.ndarray, of_cell: np.ndarray, sizes: np.ndarray
) -> list[np.ndarray]:
    """How sure the network is in each region, in its labelled objects and in its predicted segments."""

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(of_cell + 1, values * cells.sizes, len(sizes) + 1)[1:] / sizes

    rows, agrees = np.arange(len(labels)), labels == cells.predicted
    for_prediction = cells.log_p[rows, cells.predicted]
    # What speaks for leaving a pixel unlabelled is that it is anything but the prediction.
    for_label = np.where(labels >= 0, cells.log_p[rows, labels], np.log(1e-4 - np.expm1(for_prediction)))
    columns = [np.log(0.1 - mean(for_label)), np.log(sizes), mean(for_label), mean(disputed), mean(labels < 0)]
    columns += map(mean, cells.centres.T)
    for group in (own, cells.segment):
        whole = np.bincount(group, cells.sizes)[group]
        share = (mean(1 / whole) * sizes).clip(max=1)
        columns += share, np.log(share + 0.01), mean(np.log(whole)), mean(_over(group, agrees, cells))
    for chance in (mean(np.exp(for_label)), mean(_over(own, np.exp(for_label), cells))):
        columns += chance, np.log(chance + 1e-4)
    for sureness in (mean(for_prediction), mean(_over(cells.segment, for_prediction, cells))):
        columns += sureness, np.log(0.01 - sureness)
    for log_p in cells.opinions:
        # Where an opinion sides with the label the network is wrong, and where it sides with the network the label is.
        theirs = log_p[rows, cells.predicted]
        label = np.where(labels >= 0, log_p[rows, labels], np.log(1e-4 - np.expm1(theirs)))
        for values in (label, theirs, _over(own, label, cells)):
            columns += np.log(0.1 - mean(values)), mean(np.exp(values))
    return [*columns, mean(_over(own, for_label, cells))]


def _outline(cells: Cells, labels: np.ndarray, of_cell: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """Each region's thickness, and the shares of its border along which the labels or the prediction go on."""
    here, there = np.concatenate([cells.edges, cells.edges[:, ::-1]]).T
    leaving = np.flatnonzero((of_cell[here] >= 0) & (of_cell[here] != of_cell[there]))
    here, there, border = here[leaving], there[leaving], np.tile(cells.border, 2)[leaving]
    length = np.bincount(of_cell[here], border, len(sizes)) + 1
    same_label, same_class = labels[here] == labels[there], cells.predicted[here] == cells.predicted[there]
    beyond = (
        *(same_label, same_class, same_label & same_class, labels[there] < 0),
        *(labels[there] == cells.predicted[here], labels[there] == cells.predicted[there]),
        cells.log_p[there, labels[here]] * (labels[here] >= 0),
    )
    shares = (np.bincount(of_cell[here], border * each, len(sizes)) / length for each in beyond)
    return [np.log(sizes / length), *shares]
