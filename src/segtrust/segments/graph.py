"""SegmentGraph: a frame's predicted segments, their features, and which of them touch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from segtrust._runtime.errors import import_extra
from segtrust._runtime.parallel import together
from segtrust._runtime.types import (
    Array,
    ArrayOrPath,
)
from segtrust.data.conventions import NO_OPTIONS, Conventions
from segtrust.data.frame import Frame
from segtrust.data.reading import as_frame
from segtrust.data.stack import Stack
from segtrust.segments.features import feature_names, fill_features
from segtrust.segments.pairs import borders
from segtrust.segments.runs import Runs, find_components, frame_starts, paint, shapes
from segtrust.segments.scan import Scan
from segtrust.segments.sums import most_segments, refuse_fragmented
from segtrust.segments.truth import Truth, compare, true_components

if TYPE_CHECKING:
    import pandas as pd
    from torch_geometric.data import Data

_IN_PLANE = np.array([1, 2, 4, 5])  # The columns of a box without z.
_SMALL_FRAME = 500_000  # pixels, below which handing work to a thread costs more than it saves


@dataclass(frozen=True, eq=False, repr=False)
class SegmentGraph:
    """Row i of every table describes segment i. Segments are numbered in raster order of their first pixel.

    The graph of a `Stack` has its frames' segments one frame after the other, and its maps are as tall as the stack.
    """

    shape: tuple[int, ...]
    """That of a frame."""
    starts: np.ndarray
    """(frames + 1,): each frame's first segment, and then the number of all."""
    frames: np.ndarray
    """Each segment's frame."""

    segment_map: np.ndarray
    """Each pixel's segment, int32, or -1 where there is no data."""
    predicted: np.ndarray
    """Each pixel's class, int16, or -1 where there is no data."""
    runs: Runs
    classes: np.ndarray
    sizes: np.ndarray
    boundary: np.ndarray
    """How many of each segment's pixels touch another class."""
    boxes: np.ndarray
    """The first index along each axis, then one past the last."""
    moments: np.ndarray
    """The means of z, y, x, z², y², x² and xy. A 2D frame has z = 0."""
    matrix: np.ndarray
    """The features as (segments, columns) float32."""
    columns: tuple[str, ...]
    edges: np.ndarray
    """Sorted pairs (a, b), a < b, of segments that touch."""
    border: np.ndarray
    """For each edge, the number of neighbouring pixel pairs, diagonal ones included."""
    truth: Truth | None

    @property
    def iou(self) -> np.ndarray | None:
        """Each segment's adjusted IoU: NaN where it is wholly unlabelled, and None without labels."""
        return None if self.truth is None else self.truth.iou

    @property
    def centres(self) -> np.ndarray:
        return self.moments[:, 3 - self.segment_map.ndim : 3]

    @property
    def probabilities(self) -> np.ndarray:
        """(segments, classes): the mean probability of each class."""
        return self.matrix[:, self.columns.index("cprob_0") : self.columns.index("E")]

    @property
    def n_classes(self) -> int:
        return self.probabilities.shape[1]

    @property
    def entropy(self) -> np.ndarray:
        """Each segment's mean normalised entropy."""
        return self.matrix[:, self.columns.index("E")]

    @cached_property
    def features(self) -> pd.DataFrame:
        """The features by name, with counts as integers."""
        import pandas as pd

        counts = {"S": self.sizes, "S_in": self.sizes - self.boundary, "S_bd": self.boundary, "class": self.classes}
        table = pd.DataFrame(self.matrix, columns=list(self.columns), copy=False)
        return table.assign(**counts, n_segments=len(self))

    def frame_maps(self) -> tuple[np.ndarray, np.ndarray]:
        """`predicted` and `segment_map` as (frames, *shape), with each frame's segments numbered from 0."""
        predicted, segments = self.predicted.reshape(-1, *self.shape), self.segment_map.reshape(-1, *self.shape)
        if len(segments) > 1:
            segments = segments - self.starts[:-1].astype(np.int32).reshape(-1, *[1] * len(self.shape))
            np.maximum(segments, -1, out=segments)
        return predicted, segments

    def frame_edges(self) -> list[np.ndarray]:
        """Each frame's `edges`, in the numbers of `frame_maps`."""
        if len(self.starts) == 2:
            return [self.edges]
        edges = self.edges - self.starts[self.frames[self.edges[:, :1]]]
        return [edges[start:stop] for start, stop in pairwise(self.edges[:, 0].searchsorted(self.starts).tolist())]

    def to_pyg(self) -> Data:
        """A PyTorch Geometric graph with both directions of each edge, borders as `edge_attr`, and IoU as `y`."""
        import torch

        return import_extra("torch_geometric.data", "pyg").Data(
            x=torch.tensor(self.matrix),
            edge_index=torch.tensor(np.concatenate([self.edges, self.edges[:, ::-1]]).T.copy()),
            edge_attr=torch.tensor(np.tile(self.border, 2)[:, None], dtype=torch.float32),
            y=None if self.iou is None else torch.tensor(self.iou, dtype=torch.float32),
            pos=torch.tensor(self.centres, dtype=torch.float32),
        )

    def __len__(self) -> int:
        return len(self.sizes)

    def __repr__(self) -> str:
        return f"SegmentGraph({len(self)} segments, {len(self.edges)} edges, {len(self.columns)} features)"


def segment_graph(
    scores: ArrayOrPath,
    labels: ArrayOrPath | None = None,
    ignore: int | Sequence[int] | None = None,
    *,
    valid: Array | None = None,
    heatmaps: Mapping[str, ArrayOrPath] | None = None,
    layout: str | None = None,
    kind: str | None = None,
) -> SegmentGraph:
    """Find one frame's predicted segments, their features, and which of them touch.

    Parameters
    ----------
    scores : array, tensor or path
        Logits or probabilities, (classes, H, W) or (classes, D, H, W).
    labels : array, tensor or path, optional
        The true classes, (H, W) or (D, H, W). They give `iou`, and change no feature.
    ignore : int or sequence of int, optional
        The label values that mean "unlabelled". By default 255, wherever it cannot be a class.
    valid : array of bool, optional
        Of the frame's shape, and False for pixels without data, which join no segment.
    heatmaps : mapping, optional
        Further pixel scores by name. Each gets the same statistics as entropy.
    layout, kind : str, optional
        Where the class axis is and what the scores are, if they do not show it; see `Conventions`.

    Returns
    -------
    SegmentGraph
        With `segment_map`, each pixel's segment; `features`, a row for each segment; `edges`, (pairs, 2); each
        segment's adjusted `iou`, where higher is better; and `to_pyg()` for PyTorch Geometric.

    Examples
    --------
    >>> graph = segtrust.segment_graph("labelled/outputs/000.npy", "labelled/labels/000.png")
    >>> int(graph.features["S"].sum()) == graph.segment_map.size  # S is a segment's size
    True
    """
    conventions = NO_OPTIONS if ignore is layout is kind is None else Conventions(ignore, layout, kind)
    return build_graph(as_frame(scores, labels, valid=valid, heatmaps=heatmaps, conventions=conventions))


def start_scan(stack: Stack, cell: int = 0, bias: np.ndarray | None = None) -> Any:
    """The pass over the stack's pixels, where they lie. The arguments are those of `Scan`."""
    if stack.joined.on_device:
        from segtrust.segments.device import DeviceScan

        return DeviceScan(stack, cell, bias)
    return Scan(stack, cell, bias)


def build_graph(frame: Frame) -> SegmentGraph:
    """The graph of a checked frame."""
    stack = Stack([frame])
    return stack_graph(stack, start_scan(stack))


def stack_graph(stack: Stack, scan: Any) -> SegmentGraph:
    """The graph of a stack, from its scan."""
    frame = stack.joined
    runs, stack.true_runs = side_by_side(
        scan.predicted.size,
        lambda: find_components(scan.predicted, stack.shape),
        lambda: stack.true_runs or (None if frame.labels is None else true_components(frame)),
    )
    if runs.count > most_segments(frame.n_classes):
        raise refuse_fragmented(frame)
    dimensions, segment_map = len(frame.shape), np.empty(frame.shape, np.int32)
    columns = feature_names(frame.n_classes, dimensions, tuple(frame.heatmaps))
    matrix = np.empty((runs.count, len(columns)), np.float32)
    classes, sizes, boxes, moments = shapes(runs)
    starts = frame_starts(runs)
    counts = starts[1:] - starts[:-1]
    frames = np.arange(len(stack)).repeat(counts)

    def describe() -> np.ndarray:
        paint(runs, segment_map.reshape(-1, runs.width))
        sums = scan.sums(runs, segment_map)
        faulty = fill_features(sums, classes, sizes, moments, counts[frames], dimensions, frame.n_classes, matrix)
        if faulty >= 0:
            raise stack.frames[frames[faulty]].bad_scores()
        return sums[:, frame.n_classes].astype(np.int64)

    (boundary, truth), (edges, border) = side_by_side(
        scan.predicted.size,
        lambda: (describe(), stack.true_runs and compare(runs, classes, stack.true_runs)),
        lambda: borders(runs),
    )
    return SegmentGraph(
        shape=stack.shape,
        starts=starts,
        frames=frames,
        segment_map=segment_map,
        predicted=scan.predicted,
        runs=runs,
        classes=classes,
        sizes=sizes,
        boundary=boundary,
        boxes=boxes if dimensions == 3 else boxes.take(_IN_PLANE, 1),
        moments=moments,
        matrix=matrix,
        columns=columns,
        edges=edges,
        border=border,
        truth=truth,
    )


def side_by_side(pixels: int, *jobs: Callable[[], Any]) -> list[Any]:
    """The jobs' results. For a frame of many `pixels` they run at once."""
    if pixels < _SMALL_FRAME:
        return [job() for job in jobs]
    return together(lambda job: job(), jobs)
