"""The maps that one pass over the softmax gives, on any device."""

from typing import Any, NamedTuple

from segtrust._learn.logistic import log_odds
from segtrust._runtime.tensors import library

CELL = 8
"""The side of the cells over which probabilities are summed. Stored error maps depend on it."""
FAINTEST = 1e-12
"""Smaller probabilities count as this one, since many formats round them to zero."""
_DOUBT_FLOOR, _SECOND_FLOOR = 1e-5, 1e-7  # Below these, float16 scores hold mostly rounding.


class TopTwo(NamedTuple):
    """The two likeliest classes of some pixels, and their probabilities, as in `SoftmaxMaps` but flat."""

    predicted: Any
    runner_up: Any
    doubt: Any
    second: Any

    def at(self, pixels: Any) -> "TopTwo":
        return TopTwo(*(values[pixels] for values in self))

    def log_odds_of_doubt(self) -> Any:
        """The odds of a wrong pixel if the softmax were calibrated, as the perceptrons read them."""
        return log_odds(self.doubt, _DOUBT_FLOOR)

    def log_second(self) -> Any:
        return library(self.second).log(self.second + _SECOND_FLOOR)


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

    @property
    def top_two(self) -> TopTwo:
        return TopTwo(*(values.reshape(-1) for values in (self.predicted, self.runner_up, self.doubt, self.second)))


def block_numbers(like: Any, side: int) -> Any:
    """For each pixel of a map, the raster number of its square or cube of `side` pixels: flat int32 on its device."""
    xp = library(like)
    numbers = xp.zeros(1, dtype=xp.int32, device=like.device)
    for length in like.shape:
        along = xp.arange(length, dtype=xp.int32, device=like.device) // side
        numbers = (numbers[:, None] * -(-length // side) + along).reshape(-1)
    return numbers
