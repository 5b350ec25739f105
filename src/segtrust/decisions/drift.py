"""How unlike the fitting frames a frame is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from segtrust.frame import Frame
from segtrust.models.stored import checked
from segtrust.segments.graph import SegmentGraph


def describe(frame: Frame, graph: SegmentGraph) -> np.ndarray:
    entropy = graph.matrix[:, graph.columns.index("E")]
    return np.array([np.log1p(len(graph)), entropy @ graph.sizes / max(graph.sizes.sum(), 1)], np.float32)


@dataclass(frozen=True, eq=False)
class Drift:
    scaling: np.ndarray

    @classmethod
    def fit(cls, descriptors: np.ndarray, groups: np.ndarray) -> "Drift":
        return cls(np.stack([descriptors.mean(0), 4 * descriptors.std(0) + 0.01]).astype(np.float32))

    def score(self, descriptor: np.ndarray) -> float:
        return float(np.abs((descriptor - self.scaling[0]) / self.scaling[1]).max())

    def state(self) -> dict[str, Any]:
        return {"scaling": self.scaling}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Drift":
        return cls(checked(state["scaling"], np.float32, 2, 2))
