"""A labelled frame cut into cells: connected pieces with one predicted class and one label.

Predicted segments, labelled objects and their disagreements are all unions of cells. So the audit can change a label
and look again without touching a pixel.
"""

from dataclasses import dataclass, replace

import numpy as np

from segtrust._kernels.jit import kernel
from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import on_host
from segtrust.data.frame import Frame
from segtrust.segments.graph import build_graph
from segtrust.segments.pairs import borders
from segtrust.segments.runs import Runs, find_components, root, shapes, spread_pixels
from segtrust.segments.sums import most_segments, refuse_fragmented

_MOST_SAMPLES = 16
_FAINT = 1e-7


@dataclass(frozen=True, eq=False)
class Cells:
    """Row i of every table describes cell i. Cells are numbered in raster order of their first pixel."""

    runs: Runs
    predicted: np.ndarray
    labels: np.ndarray
    stencil: np.ndarray
    sizes: np.ndarray
    boxes: np.ndarray
    """(cells, 2, dimensions): the first index along each axis, and one past the last."""
    centres: np.ndarray
    """As shares of the frame's depth, height and width."""
    edges: np.ndarray
    border: np.ndarray
    log_p: np.ndarray
    """(cells, classes): the mean log probability at a few evenly spread pixels."""
    opinions: list[np.ndarray]
    """The same under each second opinion."""
    segment: np.ndarray
    """The predicted segment."""

    def painted(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """A map of each cell's value, with -1 where there is no data."""
        return np.repeat(np.append(values, -1)[self.runs.segment], self.runs.stop - self.runs.start).reshape(shape)


def cut(frame: Frame, stencils: np.ndarray | None = None) -> Cells:
    """The frame's cells. `stencils` is a map of small numbers, along whose borders cells are cut as well."""
    assert frame.labels is not None
    stencils = np.zeros(frame.shape, np.uint8) if stencils is None else stencils
    predicted, codes = build_graph(replace(frame, labels=None)).predicted, np.empty(frame.shape, np.int16)
    kinds = _encode(predicted.ravel(), frame.labels.ravel(), stencils.ravel(), codes.reshape(-1))
    if len(kinds) > np.iinfo(np.int16).max:
        raise InputError(f"{frame.origin}: labels and prediction form over 32,767 pairs of classes. Check the labels.")
    runs = find_components(codes)
    if runs.count > most_segments(frame.n_classes):
        raise refuse_fragmented(frame)
    code, sizes, boxes, moments = shapes(runs)
    classes, labels, stencil = np.ascontiguousarray(kinds[code].T)
    (edges, border), dimensions = borders(runs), len(frame.shape)
    segment = merge(runs.count, edges, classes[edges[:, 0]] == classes[edges[:, 1]])
    centres = moments[:, :3] / (1, *frame.shape)[-3:]
    boxes = boxes.reshape(-1, 2, 3)[:, :, -dimensions:]
    log_p, *opinions = _log_probabilities(frame, runs, sizes)
    return Cells(runs, classes, labels, stencil, sizes, boxes, centres, edges, border, log_p, opinions, segment)


@kernel
def _encode(predicted: np.ndarray, labels: np.ndarray, stencils: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Number each (class, label, stencil) that occurs, write the numbers to `codes`, and return the triples."""
    numbers = {-1: -1}
    kinds, latest, code = np.empty((2**15, 3), np.int64), -1, -1
    for i in range(len(codes)):
        key = -1 if predicted[i] < 0 else (np.int64(predicted[i]) << 24) + ((labels[i] + 1) << 8) + stencils[i]
        if key != latest:
            if key not in numbers:
                if len(numbers) > len(kinds):
                    return kinds
                row = kinds[len(numbers) - 1]
                row[0], row[1], row[2] = predicted[i], labels[i], stencils[i]
                numbers[key] = len(numbers) - 1
            latest, code = key, numbers[key]
        codes[i] = code
    return kinds[: len(numbers) - 1]


@kernel
def merge(count: int, edges: np.ndarray, joined: np.ndarray) -> np.ndarray:
    """Each cell's group under the edges that are `joined`, numbered in the order of first cells."""
    parent = np.arange(count)
    for edge in range(len(edges)):
        if joined[edge]:
            a, b = root(parent, edges[edge, 0]), root(parent, edges[edge, 1])
            parent[max(a, b)] = min(a, b)
    groups = 0
    for cell in range(count):
        if parent[cell] == cell:
            parent[cell], groups = groups, groups + 1
        else:
            parent[cell] = parent[parent[cell]]
    return parent


def _log_probabilities(frame: Frame, runs: Runs, sizes: np.ndarray) -> list[np.ndarray]:
    """Under the network, then under each of the frame's opinions."""
    counts = np.minimum(np.ceil(np.sqrt(sizes) / 2), _MOST_SAMPLES).astype(int)
    owner = np.repeat(np.arange(len(sizes)), counts)
    starts = counts.cumsum() - counts
    rank = (np.arange(len(owner)) - starts[owner] + 0.5) / counts[owner] * _MOST_SAMPLES
    points = spread_pixels(runs, sizes, _MOST_SAMPLES)[owner, rank.astype(int)].T[-len(frame.shape) :]
    scores = on_host(frame.scores[(slice(None), *points)]).astype(np.float32)
    if frame.kind == "logits":
        scores = np.exp(scores - scores.max(0))
        scores /= scores.sum(0)
    pixels = np.ravel_multi_index(points, frame.shape)
    voices = [scores, *(opinion.probabilities_at(pixels).T for opinion in frame.opinions.values() if opinion)]
    return [np.add.reduceat(np.log(each.clip(_FAINT)), starts, 1).T / counts[:, None] for each in voices]
