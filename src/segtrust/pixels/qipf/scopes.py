"""Which of the QIPF's fields a pixel belongs to."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import library
from segtrust.data.frame import Frame
from segtrust.io.limits import spell_shape
from segtrust.pixels.maps import block_numbers

SCOPES = ("class", "pixel", "patch")


@dataclass(frozen=True)
class Scope:
    """A field for each predicted class, each pixel location, or each patch."""

    name: str
    patch: int
    shape: tuple[int, ...] = ()
    """The size of the fitting frames."""

    def __post_init__(self) -> None:
        if self.name not in SCOPES:
            raise InputError(f"scope must be one of {', '.join(SCOPES)}, not {self.name!r}.")
        if not isinstance(self.patch, int | np.integer) or not 0 < self.patch < 2**30:
            raise InputError(f"patch must be a whole number from 1 up, not {self.patch!r}.")

    @property
    def _side(self) -> int:
        return int(self.patch) if self.name == "patch" else 1

    def fitted_to(self, frame: Frame) -> "Scope":
        return replace(self, shape=frame.shape)

    def count(self, n_classes: int) -> int:
        """How many fields there are."""
        return n_classes if self.name == "class" else math.prod(-(-length // self._side) for length in self.shape)

    def fields_of(self, frame: Frame, predicted: Any) -> Any:
        """Each pixel's field, as flat int32 beside `predicted`."""
        xp = library(predicted)
        if self.name == "class":
            return xp.asarray(predicted.reshape(-1), dtype=xp.int32).clip(min=0)
        if frame.shape != tuple(self.shape):
            raise InputError(
                f"{frame.origin} is {spell_shape(frame.shape)}, but fields by {self.name} need every frame to be "
                f"{spell_shape(self.shape)}. Use scope='class'."
            )
        return block_numbers(predicted, self._side)
