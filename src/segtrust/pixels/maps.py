"""The maps that one pass over the softmax gives, on any device."""

from typing import Any, NamedTuple

CELL = 8
"""The side of the cells over which probabilities are summed. Stored error maps depend on it."""
FAINTEST = 1e-12
"""Smaller probabilities count as this one, since many formats round them to zero."""


class SoftmaxMaps(NamedTuple):
    """Maps of the frame's shape. Where there is no data, `predicted` is -1 and the rest is that of a sure pixel."""

    predicted: Any
    runner_up: Any
    doubt: Any
    """One minus the top probability."""
    second: Any
    """The runner-up's probability."""
    entropy: Any
    """From 0 to 1."""
    cells: Any
    """(*cells, classes + 1): the sums of each class's probability and of the entropy."""
