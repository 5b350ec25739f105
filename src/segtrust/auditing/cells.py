"""A labelled frame cut into cells: connected pieces with one predicted class and one label.

Predicted segments, labelled objects and their disagreements are all unions of cells. So the audit can change a label
and look again without touching a pixel.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segtrust._kernels.jit import kernel
from segtrust._runtime.arrays import beside, log_sum_exp
from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import on_host
from segtrust.auditing.prediction import predicted_classes
from segtrust.data.frame import Frame
from segtrust.pixels.softmax import logits_at
from segtrust.segments.pairs import borders
from segtrust.segments.runs import Runs, find_components, paint, root, shapes, spread_pixels
from segtrust.segments.sums import most_segments, refuse_fragmented

_MOST_SAMPLES = 16  # The pixels of a cell whose scores are read.
_LEAST_PROBABILITY = 1e-7  # Smaller ones count as this, since float16 rounds them to zero.
_MOST_CODES = np.iinfo(np.int16).max


class Cells(NamedTuple):
    """Row i of every table describes cell i. Cells are numbered in raster order of their first pixel."""

    runs: Runs
    predicted: np.ndarray
    labels: np.ndarray
    stencil: np.ndarray
    """The number of the stencil that covers the cell, or 0."""
    sizes: np.ndarray
    boxes: np.ndarray
    """(cells, 2, dimensions): the first index along each axis, and one past the last."""
    centres: np.ndarray
    """As shares of the frame's depth, height and width."""
    edges: np.ndarray
    """Pairs of cells that touch."""
    border: np.ndarray
    """For each edge, the number of neighbouring pixel pairs."""
    log_p: np.ndarray
    """(1 + opinions, cells, classes): the mean log probability under the network, then under each second opinion."""
    segment: np.ndarray
    """The predicted segment."""

    def painted(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """An int32 map of each cell's value, with -1 where there is no data."""
        painted, of_run = np.empty(shape, np.int32), np.append(values, -1).astype(np.int32)[self.runs.segment]
        paint(self.runs._replace(segment=of_run), painted.reshape(-1, shape[-1]))
        return painted


def cut(frame: Frame, stencils: np.ndarray | None = None) -> Cells:
    """The frame's cells. `stencils` is a map of small numbers, along whose borders cells are cut as well."""
    assert frame.labels is not None
    stencils = np.zeros(frame.shape, np.uint8) if stencils is None else stencils
    predicted, codes = predicted_classes(replace(frame, labels=None)), np.empty(frame.shape, np.int16)
    code_table = np.zeros((frame.n_classes, frame.n_classes + 1, stencils.max() + 1), np.int16)
    triples = _encode(predicted.ravel(), frame.labels.ravel(), stencils.ravel(), code_table, codes.reshape(-1))
    if len(triples) > _MOST_CODES:
        raise InputError(f"{frame.origin}: labels and prediction form over 32,767 pairs of classes. Check the labels.")
    runs = find_components(codes)
    if runs.count > most_segments(frame.n_classes):
        raise refuse_fragmented(frame)
    code, sizes, boxes, moments = shapes(runs)
    classes, labels, stencil = np.ascontiguousarray(triples[code].T)
    edges, border = borders(runs)
    centres = moments[:, :3] / (1, *frame.shape)[-3:]
    boxes = boxes.reshape(-1, 2, 3)[:, :, -len(frame.shape) :].copy()
    log_p = _mean_log_probabilities(frame, runs, sizes)
    return Cells(
        runs, classes, labels, stencil, sizes, boxes, centres, edges, border, log_p, components(edges, classes)
    )


@kernel
def _encode(
    predicted: np.ndarray, labels: np.ndarray, stencils: np.ndarray, code_table: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    """Number each (class, label, stencil) that occurs, write the numbers to `codes`, and return the triples.

    `code_table` starts as zeros, and holds each known triple's number plus one. It gives up beyond `_MOST_CODES`.
    """
    triples, used = np.empty((_MOST_CODES + 1, 3), np.int64), 0
    for i in range(len(codes)):
        if predicted[i] < 0:
            codes[i] = -1
            continue
        triple = np.uint16(predicted[i]), np.uint16(labels[i] + 1), stencils[i]
        if not code_table[triple]:
            if used == _MOST_CODES:
                return triples
            triples[used, 0], triples[used, 1], triples[used, 2] = predicted[i], labels[i], stencils[i]
            used += 1
            code_table[triple] = used
        codes[i] = code_table[triple] - 1
    return triples[:used]


@kernel
def components(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each node's group, where the edges join nodes of equal value. Groups are numbered in the order of first nodes."""
    parent = np.empty(len(values), np.int64)
    for node in range(len(values)):
        parent[node] = node
    for edge in range(len(edges)):
        if values[edges[edge, 0]] == values[edges[edge, 1]]:
            a, b = root(parent, edges[edge, 0]), root(parent, edges[edge, 1])
            parent[max(a, b)] = min(a, b)
    groups = 0
    for node in range(len(values)):  # A parent is an earlier node, so it has its number by now.
        if parent[node] == node:
            parent[node], groups = groups, groups + 1
        else:
            parent[node] = parent[parent[node]]
    return parent


def _mean_log_probabilities(frame: Frame, runs: Runs, sizes: np.ndarray) -> np.ndarray:
    """`Cells.log_p`, from a few evenly spread pixels of each cell: half as many as it is wide."""
    counts = np.minimum(np.ceil(np.sqrt(sizes) / 2), _MOST_SAMPLES).astype(np.int64)
    pixels = _thin(spread_pixels(runs, sizes, _MOST_SAMPLES), counts, runs.height, runs.width)
    log_p = on_host(logits_at(frame, beside(pixels, frame.scores)))
    if frame.kind == "logits":
        log_p = log_p - log_sum_exp(log_p.T.copy())[:, None]
    opinions = (each.probabilities_at(pixels).clip(_LEAST_PROBABILITY) for each in frame.opinions.values() if each)
    return _means(np.stack([log_p, *map(np.log, opinions)], dtype=np.float32), counts)


@kernel
def _thin(places: np.ndarray, counts: np.ndarray, height: int, width: int) -> np.ndarray:
    """The flat indices of `counts` of each cell's places, which are (cells, `_MOST_SAMPLES`, 3)."""
    pixels, used = np.empty(len(counts) * _MOST_SAMPLES, np.int64), 0
    for cell in range(len(counts)):
        for i in range(counts[cell]):
            place = places[cell, (2 * i + 1) * _MOST_SAMPLES // (2 * counts[cell])]
            pixels[used], used = (place[0] * height + place[1]) * width + place[2], used + 1
    return pixels[:used]


@kernel
def _means(log_p: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """From (sources, pixels, classes) to (sources, cells, classes), where each cell owns the next `counts` pixels."""
    n_sources, _, n_classes = log_p.shape
    means, floor = np.zeros((n_sources, len(counts), n_classes)), np.log(_LEAST_PROBABILITY)
    for source in range(n_sources):
        first = 0
        for cell in range(len(counts)):
            share = 1 / counts[cell]
            for pixel in range(first, first + counts[cell]):
                for c in range(n_classes):
                    means[source, cell, c] += share * max(log_p[source, pixel, c], floor)
            first += counts[cell]
    return means
