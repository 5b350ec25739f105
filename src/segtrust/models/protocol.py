"""What every meta-model takes and gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np


@dataclass(frozen=True, eq=False)
class Graph:
    """One frame as a meta-model sees it."""

    features: np.ndarray
    """(segments, features), float32, not normalised."""
    edges: np.ndarray
    """(edges, 2): each touching pair once, the smaller segment first."""
    border: np.ndarray
    """(edges,): the length of the shared border."""
    iou: np.ndarray | None = None
    """(segments,): the target. NaN keeps a segment in the graph and out of losses."""


class Estimates(NamedTuple):
    """Two float32 values in 0..1 for each segment."""

    p_false: np.ndarray
    iou: np.ndarray


class MetaModel(Protocol):
    spec: str
    """The text from which `ensemble.new_model` builds a model that can restore this one's state."""

    def fit(self, graphs: Sequence[Graph], groups: np.ndarray, seed: int, device: str = "cpu") -> None:
        """Learn from labelled graphs. `groups` numbers each graph's group: an inner validation splits none."""

    def predict(self, graph: Graph) -> Estimates:
        """Rate one frame's segments. Safe from several threads."""

    def state(self) -> dict[str, Any]:
        """What `fit` learned, as nested dicts and lists of JSON values and arrays."""

    def restore(self, state: Mapping[str, Any], features: int) -> None:
        """Take a `state()` back from a file that may be hostile: raise ValueError unless it is safe to predict with."""
