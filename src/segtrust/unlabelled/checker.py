"""Checker: rates frames without labels. It gathers the evidence of each voice, and `formula` weighs it."""

import io
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segtrust.data.frame import Frame
from segtrust.data.opinion import Opinion, softmax, stretches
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
    """Without an advisor, or without trust in it, the network's own scores are the only evidence."""

    spec: InputSpec
    advisor: Advisor | None = None
    trust: float = 0.0
    """From 0 to 1: how much the backbone's opinions count."""
    n_patches: int = 0
    """How many patches the read-out learned from."""

    @property
    def _opinions(self) -> tuple[str, ...]:
        return (OWN, LOOKALIKES) if self.trust else ()

    @cached_property
    def _weights(self) -> formula.Weights:
        weights = formula.Weights.for_evidence(self.trust, self.n_patches, bool(self.spec.masks))
        return formula.Weights(*(each[: 1 + len(self._opinions)] for each in weights))

    def check_frame(self, frame: Frame, pixels: bool = False) -> Findings:
        """With `pixels`, each pixel gets a suspicion too."""
        frame = self.advisor.attach(frame) if self.advisor and self.trust else frame
        graph = build_graph(frame)
        points = segment_pixels(graph)
        logits = voices(frame, self._opinions, points.ravel())
        logits = logits.reshape(len(logits), *points.shape, frame.n_classes)  # (voices, segments, points, classes)
        segments = {
            "id": np.arange(len(graph)),
            "class": graph.classes,
            "size": graph.sizes,
            "box": graph.boxes,
            "suspicion": self._suspicion(graph, logits),
            "background": graph.classes == self.spec.background,
        }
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
        """A class's score is the weighted mean of its soft IoUs with each voice's probabilities."""
        inside = graph.probabilities[np.arange(len(graph)), graph.classes]
        outside = graph.sizes @ graph.probabilities - np.bincount(graph.classes, graph.sizes * inside, frame.n_classes)
        soft_ious = [_soft_iou(graph, inside, outside)]
        for name, at_points in zip(self._opinions, logits[1:], strict=True):
            opinion = frame.opinions[name]
            assert opinion is not None
            soft_ious.append(_soft_iou(graph, *_sampled_probabilities(opinion, graph, at_points)))
        size = np.bincount(graph.classes, graph.sizes, frame.n_classes).astype(np.int64)
        listed = np.flatnonzero((size > 0) & (np.arange(frame.n_classes) != self.spec.background))
        return {"class": listed, "size": size[listed], "score": (self._weights.classes @ soft_ious)[listed].clip(0, 1)}

    def _missed(self, frame: Frame, graph: SegmentGraph) -> dict[str, np.ndarray]:
        found = propose(coarse_view(frame, graph.predicted, self._opinions), self.spec.background)
        weights = self._weights.segments
        if self.spec.masks and self.trust:  # A mask gives no hint of a missed object, so only the backbone counts.
            weights = np.append(0, weights[1:] / weights[1:].sum())
        suspicion = formula.missed_suspicion(found.peaks, found.touches_its_class, weights)
        order = np.argsort(-suspicion, kind="stable")[: np.count_nonzero(suspicion >= _LEAST_LISTED)]
        columns = {"class": found.classes, "size": found.sizes, "box": found.boxes, "suspicion": suspicion}
        return {name: column[order] for name, column in columns.items()}

    def _pixels(self, frame: Frame, predicted: np.ndarray) -> np.ndarray:
        """1 - the voices' mean probability of each pixel's predicted class, and NaN where there is no data."""
        classes, suspicion = predicted.ravel(), np.empty(predicted.size, np.float32)
        for part in stretches(len(classes), frame.n_classes):
            odds = np.exp(voices(frame, self._opinions, part))
            probability = odds[:, np.arange(len(part)), classes[part]] / np.einsum("vpc->vp", odds)
            suspicion[part] = np.where(classes[part] < 0, np.nan, (1 - self._weights.pixels @ probability).clip(0))
        return suspicion.reshape(frame.shape)

    def to_bytes(self) -> bytes:
        """What was learned, as plain arrays."""
        assert self.advisor is not None
        buffer, members = io.BytesIO(), map(np.stack, zip(*self.advisor.readouts[OWN], strict=True))
        np.savez(buffer, self.trust, self.n_patches, self.advisor.patching.slice_axis, *members)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, stored: bytes, spec: InputSpec, backbone: Backbone) -> "Checker":
        """The inverse of `to_bytes`."""
        from segtrust.opinions.readout import ReadOut

        trust, n_patches, slice_axis, *parts = np.load(io.BytesIO(stored)).values()
        members = [ReadOut(*member) for member in zip(*parts, strict=True)]
        return cls(spec, Advisor(backbone, Patching(int(slice_axis)), {OWN: members}), float(trust), int(n_patches))


def _of_own_class(probabilities: np.ndarray, graph: SegmentGraph) -> np.ndarray:
    """(segments, points) from (segments, points, classes)."""
    return probabilities[np.arange(len(graph)), :, graph.classes]


def _soft_iou(graph: SegmentGraph, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Each class's IoU with probabilities in place of labels.

    `inside` is each segment's mean probability of its own class. `outside` is each class's total probability on the
    pixels where it is not predicted.
    """
    intersection = np.bincount(graph.classes, graph.sizes * inside, len(outside))
    return intersection / (np.bincount(graph.classes, graph.sizes, len(outside)) + outside).clip(1)


def _sampled_probabilities(
    opinion: Opinion, graph: SegmentGraph, at_points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`inside` and `outside` for `_soft_iou`, of the sharpened opinion. `at_points` are its logits in each segment.

    A lattice over the frame samples large segments well, and their own points the small ones.
    """
    pixels = lattice(graph.segment_map.size)
    pixels = pixels[graph.segment_map.ravel()[pixels] >= 0]
    segments = graph.segment_map.ravel()[pixels]
    predicted = np.arange(len(pixels)), graph.classes[segments]
    on_lattice = softmax(formula.SHARPNESS * opinion.logits_at(pixels))
    on_points = _of_own_class(softmax(formula.SHARPNESS * at_points), graph)
    total = on_points.sum(1) + np.bincount(segments, on_lattice[predicted], len(graph))
    inside = total / (on_points.shape[1] + np.bincount(segments, minlength=len(graph)))
    on_lattice[predicted] = 0
    return inside, on_lattice.sum(0) * graph.sizes.sum() / max(len(pixels), 1)
