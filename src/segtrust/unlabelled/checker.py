"""Checker: rates frames without labels, by a formula on the network's doubt and the backbone's dissent."""

import io
from dataclasses import dataclass

import numpy as np

from segtrust._learn.logistic import sigmoid
from segtrust._runtime.tensors import on_host
from segtrust.data.frame import Frame
from segtrust.data.opinion import softmax, stretches
from segtrust.data.spec import InputSpec
from segtrust.decisions.descriptor import describe
from segtrust.networks.backbone import Backbone
from segtrust.opinions.advisor import LOOKALIKES, OWN, Advisor
from segtrust.opinions.consensus import voices
from segtrust.opinions.patches import Patching
from segtrust.segments.agreement import segment_pixels, support
from segtrust.segments.graph import build_graph
from segtrust.segments.proposals import coarse_view, propose
from segtrust.unlabelled.findings import Findings


@dataclass(frozen=True, eq=False)
class Checker:
    spec: InputSpec
    advisor: Advisor | None = None
    trust: float = 0.0
    """From 0 to 1: how much the backbone's opinions count."""

    def check_frame(self, frame: Frame, pixels: bool = False) -> Findings:
        frame, names = (self.advisor.attach(frame), (OWN, LOOKALIKES)) if self.advisor and self.trust else (frame, ())
        graph = build_graph(frame)
        points = segment_pixels(graph)
        p = softmax(voices(frame, names, points.ravel())).reshape(1 + len(names), *points.shape, frame.n_classes)
        own = p[:, np.arange(len(graph)), :, graph.classes].swapaxes(0, 1)
        suspicion = sigmoid(-np.mean([support(each).mean(1) for each in own], 0) / 2)
        segments = {"id": np.arange(len(graph)), "class": graph.classes, "size": graph.sizes, "box": graph.boxes}
        segments |= {"suspicion": suspicion, "background": graph.classes == self.spec.background}
        size = np.bincount(graph.classes, graph.sizes, frame.n_classes)
        hits = np.bincount(graph.classes, graph.sizes * own.mean((0, 2)), frame.n_classes)
        score = hits / (size + graph.sizes @ p.mean((0, 2)) - hits).clip(1)
        shown = np.flatnonzero((size > 0) & (np.arange(frame.n_classes) != self.spec.background))
        found = propose(coarse_view(frame, graph.predicted, names), self.spec.background)
        missed = {
            "class": found.classes,
            "size": found.sizes,
            "box": found.boxes,
            "suspicion": sigmoid(found.features[:, 0]),
        }
        doubt = None
        if pixels:
            predicted, doubt = on_host(graph.predicted).ravel(), np.empty(frame.shape, np.float32)
            for part in stretches(len(predicted), frame.n_classes):
                doubt.ravel()[part] = (
                    1 - softmax(voices(frame, names, part)).mean(0)[np.arange(len(part)), predicted[part]]
                )
            doubt[graph.predicted < 0] = np.nan
        return Findings(
            graph.segment_map,
            segments,
            {"class": shown, "size": size[shown].astype(np.int64), "score": score[shown]},
            missed,
            float(score[shown].mean()) if len(shown) else 1.0,
            doubt,
            describe(frame, graph),
            graph.edges,
            graph.centres,
            self.spec.class_names,
        )

    def to_bytes(self) -> bytes:
        """What was learned, as plain arrays."""
        assert self.advisor is not None
        buffer, members = io.BytesIO(), self.advisor.readouts[OWN]
        np.savez(buffer, self.trust, self.advisor.patching.slice_axis, *map(np.stack, zip(*members, strict=True)))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, stored: bytes, spec: InputSpec, backbone: Backbone) -> "Checker":
        from segtrust.opinions.readout import ReadOut

        trust, slice_axis, *parts = np.load(io.BytesIO(stored)).values()
        members = [ReadOut(*member) for member in zip(*parts, strict=True)]
        return cls(spec, Advisor(backbone, Patching(int(slice_axis)), {OWN: members}), float(trust))
