"""What every meta-model takes and gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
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


@dataclass(frozen=True, eq=False, kw_only=True)
class View(Graph):
    """A graph with the paper's features or the default model's, and what else the estimator needs of each segment.

    That of a `Stack` holds its frames one after the other, with no edge between them.
    """

    starts: np.ndarray
    """(frames + 1,): each frame's first segment, and then the number of all."""
    sizes: np.ndarray
    slots: np.ndarray
    """(segments, slots): classes, the segment's own first."""
    probabilities: np.ndarray
    """(segments, slots): their mean probability, and 0 where the own class comes a second time."""
    shares: np.ndarray | None = None
    """(segments, slots): the share of the labelled pixels that each truly has, in the same form."""
    class_features: np.ndarray | None = None
    """(frames, classes, features): what second opinions say of each class in the whole frame."""
    opinion_traits: np.ndarray
    """(frames, opinions): how far each agrees with the frame as a whole."""
    variants: Sequence["View"] = ()
    """The same frame with perturbed logits, to train on."""

    @property
    def classes(self) -> np.ndarray:
        return self.slots[:, 0]

    @property
    def n_frames(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def frames(self) -> np.ndarray:
        """Each segment's frame."""
        return np.arange(self.n_frames).repeat(self.starts[1:] - self.starts[:-1])

    def frame_sums(self, values: np.ndarray) -> np.ndarray:
        """From a value for each segment."""
        return np.bincount(self.frames, values, self.n_frames)

    @cached_property
    def runner_up(self) -> np.ndarray:
        rivals = np.where(self.slots[:, 1:] == self.slots[:, :1], -1, self.probabilities[:, 1:])
        return self.slots[np.arange(len(rivals)), 1 + rivals.argmax(1)]

    def subset(self, rows: np.ndarray, variants: Sequence["View"] = ()) -> "View":
        """The segments where `rows` is True, and the edges among them. They must all be of one frame."""
        kept = rows[self.edges].all(1)
        names = ("features", "iou", "sizes", "slots", "probabilities", "shares")
        parts: dict[str, Any] = {name: value[rows] for name in names if (value := getattr(self, name)) is not None}
        edges = (np.cumsum(rows) - 1)[self.edges[kept]]
        starts = np.array([0, rows.sum()])
        return replace(self, **parts, starts=starts, edges=edges, border=self.border[kept], variants=variants)


class Estimates(NamedTuple):
    """Two float32 values in 0..1 for each segment."""

    p_false: np.ndarray
    iou: np.ndarray


class Rating(NamedTuple):
    """A meta-model's uncalibrated estimates for each segment, as float32 in 0..1."""

    p_false: np.ndarray
    iou: np.ndarray
    class_shares: np.ndarray
    """(segments, slots): the share of the segment that truly belongs to each slot's class."""

    @classmethod
    def from_table(cls, table: np.ndarray) -> "Rating":
        """From the columns that `MetaModel.rate` gives."""
        return cls(table[:, 0], table[:, 1], table[:, 2:])


class Needs(NamedTuple):
    """What a meta-model wants of the frames and of its training."""

    context: bool = False
    """Shape, surroundings and appearance, beside the paper's features."""
    perturbed_copies: bool = False
    ensemble: bool = False
    """Whether it is an ensemble by design. The paper's tables are of single models."""


class MetaModel(Protocol):
    needs: Needs
    spec: str
    """The text from which `factory.new_model` builds a model that can restore this one's state."""

    def fit(self, graphs: Sequence[View], groups: np.ndarray, seed: int, device: str = "cpu") -> None:
        """Learn from labelled graphs. `groups` numbers each graph's group: an inner validation splits none."""

    def rate(self, graph: View) -> np.ndarray:
        """For each segment: p_false, the IoU, and the true share of each of its slots. Safe from several threads."""

    def state(self) -> dict[str, Any]:
        """What `fit` learned, as nested dicts and lists of JSON values and arrays."""

    def restore(self, state: Mapping[str, Any], features: int) -> None:
        """Take a `state()` back from a file that may be hostile: raise ValueError unless it is safe to predict with."""
