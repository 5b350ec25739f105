"""From a frame to what the estimator's models see of it."""

from dataclasses import dataclass

import numpy as np

from segtrust.data.frame import Frame
from segtrust.models.protocol import View
from segtrust.segments.appearance import Appearance
from segtrust.segments.context import Block, class_slots, context_blocks
from segtrust.segments.graph import SegmentGraph, build_graph, scanner


@dataclass(frozen=True)
class FeatureExtractor:
    """How features are computed. `fit` fixes it, so that they mean the same for every frame."""

    cell: int
    """The side of the context grid's cells, or 0 for the paper's features alone."""
    bands: int
    """Those of the images that features are read from, or 0."""

    def extract(self, frame: Frame, bias: np.ndarray | None = None) -> tuple[SegmentGraph, View, list[Block]]:
        """The frame's graph, its view, and the view's features in blocks. `bias` is added to the logits."""
        scan = scanner(frame)(frame, self.cell, bias)
        graph = build_graph(frame, scan)
        slots = class_slots(graph)
        counted = slots != slots[:, :1]
        counted[:, 0] = True
        probabilities = np.take_along_axis(graph.probabilities, slots, 1) * counted
        if self.cell:
            appearance = Appearance(frame, self.bands) if self.bands else None
            blocks = [
                _advantage(slots, probabilities, bias),
                *context_blocks(frame, graph, scan, self.cell, slots, appearance),
            ]
        else:
            blocks = _paper_blocks(graph)
        tables = [block.values.reshape(len(graph), block.width) for block in blocks]
        view = View(
            np.concatenate(tables, axis=1, dtype=np.float32),
            graph.edges,
            graph.border,
            graph.iou,
            sizes=graph.sizes,
            slots=slots,
            probabilities=probabilities,
            shares=None if graph.truth is None else graph.truth.shares(slots) * counted,
        )
        return graph, view, blocks


def _advantage(slots: np.ndarray, probabilities: np.ndarray, bias: np.ndarray | None) -> Block:
    """How much a perturbation favours each segment's class, and how strong it is, so that a model can allow for it."""
    if bias is None:
        return Block("perturbation", "", np.zeros((len(slots), 2)))
    leads, rivals = bias[slots[:, :1]] - bias[slots[:, 1:]], probabilities[:, 1:] + 1e-12
    return Block("perturbation", "", np.column_stack([np.average(each, 1, rivals) for each in (leads, 3 * leads**2)]))


def _paper_blocks(graph: SegmentGraph) -> list[Block]:
    meanings = (
        "its size",
        "its class and its place in the frame",
        "the other classes that the network sees in it",
        "the network's doubt inside it",
    )
    parts = np.split(graph.matrix, [5, graph.columns.index("cprob_0"), graph.columns.index("E")], axis=1)
    return [Block("paper", meaning, part) for meaning, part in zip(meanings, parts, strict=True)]
