"""The types of what users give to the public functions."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np


class Tensor(Protocol):
    """A PyTorch tensor, described here so that annotations need not import PyTorch."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def detach(self) -> "Tensor": ...


class Learner(Protocol):
    """A scikit-learn classifier or regressor."""

    def get_params(self, deep: bool = True) -> dict[str, Any]: ...


Location = str | os.PathLike[str]
"""A path or a URL."""
Array = np.ndarray | Tensor
ArrayOrPath = Array | Location
"""One frame's scores, labels or image."""
Batch = Array | Sequence[ArrayOrPath]
"""Frames along the first axis, or an item for each."""
LabelledBatches = Iterable[Sequence[Array]]
"""Each is (scores, labels) or (scores, labels, images)."""
PerFrame = Location | Iterable[ArrayOrPath] | Array
"""A folder, or an item for each frame."""
NetworkLike = Location | Callable[..., Any]
"""A `Network`, or anything that one is made from."""
Outputs = PerFrame | NetworkLike
Heatmaps = Mapping[str, PerFrame]
Groups = str | Iterable[Hashable]
"""A pattern in the frames' names, or a value for each frame."""
Classes = Location | Sequence[str]
"""A scheme's name, a class table's path, or the classes' names."""
Model = str | Learner | Sequence[Learner]
"""The name or spec of a meta-model, or one or two scikit-learn estimators."""
