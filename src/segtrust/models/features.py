"""From frames to what the estimator's models see of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from segtrust._learn.logistic import log_odds, sigmoid
from segtrust._runtime.arrays import beside
from segtrust._runtime.tensors import on_host
from segtrust.data.frame import Frame
from segtrust.data.opinion import softmax
from segtrust.data.stack import Stack
from segtrust.models.protocol import View
from segtrust.pixels.softmax import logits_at
from segtrust.segments.agreement import Agreement, PreparedOpinion, agreements, segment_pixels, support
from segtrust.segments.appearance import Appearance
from segtrust.segments.context import Block, class_slots, context_blocks
from segtrust.segments.graph import SegmentGraph, stack_graph, start_scan

_CONTRADICTED = "a second opinion sees something else there"


@dataclass(frozen=True)
class FeatureExtractor:
    """How features are computed. `fit` fixes it, so that they mean the same for every frame."""

    cell: int
    """The side of the context grid's cells, or 0 for the paper's features alone."""
    bands: int
    """Those of the images that features are read from, or 0."""
    opinions: tuple[str, ...] = ()
    """The second opinions whose agreement gives features."""

    def prepare_opinions(self, frame: Frame) -> list[PreparedOpinion | None]:
        return [
            None if (opinion := frame.opinions[name]) is None else PreparedOpinion(opinion, frame)
            for name in self.opinions
        ]

    def extract(
        self,
        stack: Stack,
        bias: np.ndarray | None = None,
        prepared: Sequence[PreparedOpinion | None] | None = None,
        scan: Any = None,
    ) -> tuple[SegmentGraph, View, list[Block]]:
        """The stack's graph, its view, and the view's features in blocks.

        `bias` is added to the logits. Such copies of a frame may share its `prepared` opinions.
        The caller may have started the `scan`, with this extractor's cell.
        """
        scan = scan or start_scan(stack, self.cell, bias)
        graph = stack_graph(stack, scan)
        slots = class_slots(graph)
        counted = slots != slots[:, :1]
        counted[:, 0] = True
        probabilities = np.take_along_axis(graph.probabilities, slots, 1) * counted
        if self.cell:
            appearance = Appearance(stack, self.bands) if self.bands else None
            blocks = [
                _perturbation_block(slots, probabilities, bias),
                *context_blocks(graph, scan, self.cell, slots, appearance),
            ]
        else:
            blocks = _paper_blocks(graph)
        class_features, opinion_traits = None, np.zeros((len(stack), 0), np.float32)
        if self.opinions:
            (frame,) = stack.frames
            pixels = segment_pixels(graph)
            found = agreements(prepared or self.prepare_opinions(frame), graph, pixels, frame.n_classes)
            blocks = [*_agreement_blocks(frame, graph, pixels, bias, found, slots if self.cell else None), *blocks]
            class_features = np.hstack([each.classes for each in found])[None]
            agreed = [graph.sizes @ sigmoid(each.segments[:, 1]) / max(graph.sizes.sum(), 1) for each in found]
            opinion_traits = log_odds(np.array([agreed], np.float32), 0.01)
        tables = [block.values.reshape(len(graph), block.width) for block in blocks]
        view = View(
            np.concatenate(tables, axis=1, dtype=np.float32),
            graph.edges,
            graph.border,
            graph.iou,
            starts=graph.starts,
            sizes=graph.sizes,
            slots=slots,
            probabilities=probabilities,
            shares=None if graph.truth is None else graph.truth.shares(slots) * counted,
            class_features=class_features,
            opinion_traits=opinion_traits,
        )
        return graph, view, blocks


def _agreement_blocks(
    frame: Frame,
    graph: SegmentGraph,
    pixels: np.ndarray,
    bias: np.ndarray | None,
    found: Sequence[Agreement],
    slots: np.ndarray | None,
) -> Iterator[Block]:
    """Without `slots` they are for the paper's models, which take no missing values."""
    logits = on_host(logits_at(frame, beside(pixels.ravel(), frame.scores))) + (0 if bias is None else bias)
    points = softmax(logits).reshape(*pixels.shape, frame.n_classes)
    own, doubt = support(points[np.arange(len(graph)), :, graph.classes]), "the network's doubt inside it"
    yield from (Block("highest", doubt, own[:, 0]), Block("mean", doubt, own[:, 1]))
    yield Block("size", "its size", np.log(graph.sizes))
    others = np.stack([each.segments for each in found], 1)
    others = np.nan_to_num(others) if slots is None else others
    for group, columns in (("highest", 0), ("mean", 1), ("agreement", slice(2, None))):
        yield Block(group, _CONTRADICTED, others[..., columns])
    if slots is not None:
        yield Block("agreement", _CONTRADICTED, np.take_along_axis(found[0].probabilities, slots, 1).clip(0.002))


def _perturbation_block(slots: np.ndarray, probabilities: np.ndarray, bias: np.ndarray | None) -> Block:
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
