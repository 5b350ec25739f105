"""What tells a wrong label from a wrong prediction: a region's probabilities, its surroundings and its outline.

`measure` takes means over each region while its frame is at hand. `features_of` turns those of all frames into the
regression's columns.
"""

from typing import Any

import numpy as np

from segtrust._kernels.jit import inner, kernel
from segtrust.auditing.cells import Cells
from segtrust.auditing.regions import Regions

# The blocks of a row of measurements. The last one comes once for the network, and once for each second opinion.
_OUTLINE, _SURROUNDINGS, _PROBABILITIES = 8, 14, 6
_FIRST_PROBABILITY = _OUTLINE + _SURROUNDINGS
# What is added before a logarithm. Each bounds a feature where a finer difference would say nothing more.
_FLOOR_OF_SURPRISE, _FLOOR_OF_DOUBT, _FLOOR_OF_SHARE, _FLOOR_OF_PROBABILITY = 0.1, 0.01, 0.01, 1e-4


def features_of(measurements: np.ndarray) -> np.ndarray:
    """(regions, features). The first two are the logarithms of the label's surprise and of the size."""
    columns = np.array(measurements.T, float, order="C")
    (border, *along_border), (size, *surroundings) = columns[:_OUTLINE], columns[_OUTLINE:_FIRST_PROBABILITY]
    share_of_object, share_of_segment, p_label_in_object, log_p_predicted_in_segment, *_ = surroundings
    for share in (share_of_object, share_of_segment):  # A region can be larger than those that it lies in.
        share.clip(max=1, out=share)
    network, *opinions = np.split(columns[_FIRST_PROBABILITY:], len(columns[_FIRST_PROBABILITY:]) // _PROBABILITIES)
    log_p_label, log_p_predicted, _, p_label, *_ = network
    features = [np.log(_FLOOR_OF_SURPRISE - log_p_label), np.log(size), *network[:4], *surroundings]
    features += [np.log(share + _FLOOR_OF_SHARE) for share in (share_of_object, share_of_segment)]
    features += [np.log(p + _FLOOR_OF_PROBABILITY) for p in (p_label, p_label_in_object)]
    features += [np.log(_FLOOR_OF_DOUBT - log_p) for log_p in (log_p_predicted, log_p_predicted_in_segment)]
    features += [np.log(size / (border + 1)), *(length / (border + 1) for length in along_border)]
    # Where an opinion sides with the label the network is wrong, and where it sides with the network the label is.
    for log_p, p in (np.split(opinion, 2) for opinion in opinions):
        features += [*np.log(_FLOOR_OF_SURPRISE - log_p), *p]
    return np.array(features).T


@kernel
def measure(cells: Cells, labels: np.ndarray, regions: Regions, chosen: np.ndarray) -> np.ndarray:
    """A row of measurements for each chosen region, under these `labels` of the cells."""
    n_cells = len(labels)
    # Rows are counted from 1 here. Row 0 stands for the regions that were not chosen, and for -1.
    row_of_region, rows = np.zeros(len(regions.sizes) + 1, np.int64), np.zeros(n_cells, np.int64)
    for row in range(len(chosen)):
        row_of_region[chosen[row]] = row + 1
    for cell in range(n_cells):
        rows[cell] = row_of_region[regions.of_cell[cell]]
    sums = np.zeros((len(chosen) + 1, measurement_count(cells)))
    _add_outline(cells, labels, regions, rows, sums)
    _add_surroundings(cells, labels, regions, rows, np.zeros((n_cells, 3)), np.zeros((n_cells, 3)), sums)
    for source in range(len(cells.log_p)):
        _add_probabilities(cells, source, labels, regions, rows, np.zeros((n_cells, 2)), sums)
    return sums[1:]


@inner
def measurement_count(cells: Cells) -> int:
    return _FIRST_PROBABILITY + _PROBABILITIES * len(cells.log_p)


@inner
def _add(table: np.ndarray, row: int, first_column: int, weight: float, values: Any) -> None:
    for i in range(len(values)):
        table[row, first_column + i] += weight * values[i]


@inner
def _log_p_label(cells: Cells, source: int, cell: int, label: int) -> float:
    """What speaks for leaving a pixel unlabelled is that it is anything but the prediction."""
    if label >= 0:
        return cells.log_p[source, cell, label]
    return np.log(_FLOOR_OF_PROBABILITY - np.expm1(cells.log_p[source, cell, cells.predicted[cell]]))


@inner
def _add_outline(cells: Cells, labels: np.ndarray, regions: Regions, rows: np.ndarray, sums: np.ndarray) -> None:
    """The length of a region's border, and of the parts along which the labels or the prediction go on."""
    predicted = cells.predicted
    for edge in range(len(cells.edges)):
        for side in range(2):
            inside, beyond = cells.edges[edge, side], cells.edges[edge, 1 - side]
            if rows[inside] and regions.of_cell[inside] != regions.of_cell[beyond]:
                label, length = labels[inside], float(cells.border[edge])
                same_label, same_class = label == labels[beyond], predicted[inside] == predicted[beyond]
                conditions = (
                    True,
                    same_label,
                    same_class,
                    same_label and same_class,
                    labels[beyond] < 0,
                    labels[beyond] == predicted[inside],
                    labels[beyond] == predicted[beyond],
                )
                _add(sums, rows[inside], 0, length, conditions)
                if label >= 0:
                    sums[rows[inside], len(conditions)] += length * cells.log_p[0, beyond, label]


@inner
def _add_surroundings(
    cells: Cells,
    labels: np.ndarray,
    regions: Regions,
    rows: np.ndarray,
    objects: np.ndarray,
    segments: np.ndarray,
    sums: np.ndarray,
) -> None:
    """A region's size and place, and the objects and segments that it lies in. Their two tables start as zeros."""
    for cell in range(len(labels)):
        size, agrees = float(cells.sizes[cell]), np.float64(labels[cell] == cells.predicted[cell])
        p_label = np.exp(_log_p_label(cells, np.int64(0), cell, labels[cell]))
        _add(objects, regions.objects[cell], 0, size, (1.0, agrees, p_label))
        _add(segments, cells.segment[cell], 0, size, (1.0, agrees, cells.log_p[0, cell, cells.predicted[cell]]))
    for cell in range(len(labels)):
        if rows[cell]:
            size = float(regions.sizes[regions.of_cell[cell]])
            object_size, agreeing_in_object, p_label_in_object = objects[regions.objects[cell]]
            segment_size, agreeing_in_segment, log_p_predicted_in_segment = segments[cells.segment[cell]]
            values = (
                size,
                size / object_size,
                size / segment_size,
                p_label_in_object / object_size,
                log_p_predicted_in_segment / segment_size,
                np.log(object_size),
                np.log(segment_size),
                agreeing_in_object / object_size,
                agreeing_in_segment / segment_size,
                regions.disputed[cell],
                np.float64(labels[cell] < 0),
                cells.centres[cell, 0],
                cells.centres[cell, 1],
                cells.centres[cell, 2],
            )
            _add(sums, rows[cell], _OUTLINE, cells.sizes[cell] / size, values)


@inner
def _add_probabilities(
    cells: Cells,
    source: int,
    labels: np.ndarray,
    regions: Regions,
    rows: np.ndarray,
    objects: np.ndarray,
    sums: np.ndarray,
) -> None:
    """One source's log probability of the label, of the prediction, and of the label over its whole object.

    Then the same as probabilities. The table `objects` starts as zeros.
    """
    for cell in range(len(labels)):
        log_p_label = _log_p_label(cells, source, cell, labels[cell])
        _add(objects, regions.objects[cell], 0, float(cells.sizes[cell]), (1.0, log_p_label))
    for cell in range(len(labels)):
        if rows[cell]:
            object_size, log_p_in_object = objects[regions.objects[cell]]
            label, in_object = _log_p_label(cells, source, cell, labels[cell]), log_p_in_object / object_size
            predicted = cells.log_p[source, cell, cells.predicted[cell]]
            values = label, predicted, in_object, np.exp(label), np.exp(predicted), np.exp(in_object)
            share = cells.sizes[cell] / regions.sizes[regions.of_cell[cell]]
            _add(sums, rows[cell], _FIRST_PROBABILITY + _PROBABILITIES * source, share, values)
