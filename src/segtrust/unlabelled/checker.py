"""Checker: rates frames without labels. It gathers what each voice says, and `formula` weighs that."""

import io
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segtrust.data.frame import Frame
from segtrust.data.opinion import softmax, stretches
from segtrust.data.spec import InputSpec
from segtrust.decisions.descriptor import describe
from segtrust.networks.backbone import Backbone
from segtrust.opinions.advisor import LOOKALIKES, OWN, Advisor
from segtrust.opinions.consensus import voices
from segtrust.opinions.patches import Patching
from segtrust.segments.agreement import lattice, segment_pixels, support
from segtrust.segments.graph import SegmentGraph, build_graph
from segtrust.segments.proposals import coarse_view, propose
from segtrust.unlabelled import formula
from segtrust.unlabelled.findings import Findings

_LEAST_LISTED = 0.02
"""Proposals for missed objects with less suspicion get no row."""


@dataclass(frozen=True, eq=False)
class Checker:
    spec: InputSpec
    advisor: Advisor | None = None
    trust: float = 0.0
    """From 0 to 1: how much the backbone's opinions count."""
    patches: int = 0
    """How many the read-out learned from."""

    @property
    def _opinions(self) -> tuple[str, ...]:
        return (OWN, LOOKALIKES) if self.trust else ()

    @cached_property
    def _weights(self) -> formula.Weights:
        weights = formula.Weights.chosen(self.trust, self.patches, bool(self.spec.masks))
        return formula.Weights(*(each[: 1 + len(self._opinions)] for each in weights))

    def check_frame(self, frame: Frame, pixels: bool = False) -> Findings:
        """With `pixels`, each pixel gets a suspicion too."""
        frame = self.advisor.attach(frame) if self.advisor and self.trust else frame
        graph = build_graph(frame)
        points = segment_pixels(graph)
        logits = voices(frame, self._opinions, points.ravel()).reshape(
            len(self._weights.segments), *points.shape, frame.n_classes
        )
        segments = {"id": np.arange(len(graph)), "class": graph.classes, "size": graph.sizes, "box": graph.boxes}
        segments |= {"suspicion": self._suspicion(graph, logits), "background": graph.classes == self.spec.background}
        classes, missed = self._classes(frame, graph, logits), self._missed(frame, graph)
        return Findings(
            graph.segment_map,
            segments,
            classes,
            missed,
            formula.frame_score(classes["score"], missed["suspicion"]),
            self._pixels(frame, graph.predicted) if pixels else None,
            describe(frame, graph),
            graph.edges,
            graph.centres,
            self.spec.class_names,
        )

    def _suspicion(self, graph: SegmentGraph, logits: np.ndarray) -> np.ndarray:
        supports = np.stack([support(_of_own_class(softmax(each), graph))[:, 0] for each in logits])
        if self.spec.masks:
            supports[0] = formula.size_support(graph.sizes)
        return formula.segment_suspicion(supports, self._weights.segments)

    def _classes(self, frame: Frame, graph: SegmentGraph, logits: np.ndarray) -> dict[str, np.ndarray]:
        """A class's score is its soft overlap with each voice's probabilities."""
        count, sizes = frame.n_classes, graph.sizes
        size = np.bincount(graph.classes, sizes, count).astype(np.int64)

        def overlap(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
            return np.bincount(graph.classes, sizes * inside, count) / (size + outside).clip(1)

        inside = graph.probabilities[np.arange(len(graph)), graph.classes]
        scores = [overlap(inside, sizes @ graph.probabilities - np.bincount(graph.classes, sizes * inside, count))]
        pixels = lattice(graph.segment_map.size)
        pixels = pixels[graph.segment_map.ravel()[pixels] >= 0]
        rows = graph.segment_map.ravel()[pixels]
        own = np.arange(len(rows)), graph.classes[rows]
        for name, at_points in zip(self._opinions, logits[1:], strict=True):
            # A lattice over the frame reads large segments well, and their own points the small ones.
            opinion = frame.opinions[name]
            assert opinion is not None
            spread = softmax(formula.SHARPNESS * opinion.logits_at(pixels))
            points = _of_own_class(softmax(formula.SHARPNESS * at_points), graph)
            total = points.sum(1) + np.bincount(rows, spread[own], len(graph))
            spread[own] = 0
            inside = total / (points.shape[1] + np.bincount(rows, minlength=len(graph)))
            scores.append(overlap(inside, spread.sum(0) * sizes.sum() / max(len(rows), 1)))
        shown = np.flatnonzero((size > 0) & (np.arange(count) != self.spec.background))
        return {"class": shown, "size": size[shown], "score": (self._weights.classes @ scores)[shown].clip(0, 1)}

    def _missed(self, frame: Frame, graph: SegmentGraph) -> dict[str, np.ndarray]:
        found = propose(coarse_view(frame, graph.predicted, self._opinions), self.spec.background)
        weights = self._weights.segments
        if self.spec.masks and self.trust:  # A mask knows nothing of what it lacks.
            weights = np.append(0, weights[1:] / weights[1:].sum())
        suspicion = formula.missed_suspicion(found.peaks, found.touches_its_class, weights)
        order = np.argsort(-suspicion, kind="stable")[: np.count_nonzero(suspicion >= _LEAST_LISTED)]
        columns = {"class": found.classes, "size": found.sizes, "box": found.boxes, "suspicion": suspicion}
        return {name: column[order] for name, column in columns.items()}

    def _pixels(self, frame: Frame, predicted: np.ndarray) -> np.ndarray:
        classes, belief = predicted.ravel(), np.empty(predicted.size, np.float32)
        for part in stretches(len(classes), frame.n_classes):
            probabilities = softmax(voices(frame, self._opinions, part))
            belief[part] = self._weights.pixels @ probabilities[:, np.arange(len(part)), classes[part]]
        return np.where(classes < 0, np.nan, (1 - belief).clip(0)).reshape(frame.shape)

    def to_bytes(self) -> bytes:
        """What was learned, as plain arrays."""
        assert self.advisor is not None
        buffer, members = io.BytesIO(), map(np.stack, zip(*self.advisor.readouts[OWN], strict=True))
        np.savez(buffer, self.trust, self.patches, self.advisor.patching.slice_axis, *members)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, stored: bytes, spec: InputSpec, backbone: Backbone) -> "Checker":
        from segtrust.opinions.readout import ReadOut

        trust, patches, slice_axis, *parts = np.load(io.BytesIO(stored)).values()
        members = [ReadOut(*member) for member in zip(*parts, strict=True)]
        return cls(spec, Advisor(backbone, Patching(int(slice_axis)), {OWN: members}), float(trust), int(patches))


def _of_own_class(probabilities: np.ndarray, graph: SegmentGraph) -> np.ndarray:
    """(segments, points) from (segments, points, classes)."""
    return probabilities[np.arange(len(graph)), :, graph.classes]
