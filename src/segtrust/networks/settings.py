"""The choices that change a network's scores, and so must be the same when fitting and when assessing."""

import logging
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.data.conventions import real_numbers

DEFAULT_OVERLAP = 0.25
LARGEST_OVERLAP = 0.9
"""The number of tiles grows without bound as the overlap nears 1."""
LARGEST_TILE = 2**27
"""In pixels. A small image is mirrored to fill a tile, so a model file must not ask for any size."""


@dataclass(frozen=True)
class Settings:
    """How images are normalised and tiled. None means that the user did not say."""

    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    tile: tuple[int, ...] | None = None
    overlap: float | None = None

    @classmethod
    def checked(cls, mean: Any, std: Any, tile: Any, overlap: Any) -> "Settings":
        mean, std, tile = real_numbers(mean, "mean"), real_numbers(std, "std"), real_numbers(tile, "tile")
        if std and min(std) <= 0:
            raise InputError(f"std must be above 0, not {std}.")
        sides = tile * 2 if tile and len(tile) == 1 else tile
        if sides and (len(sides) > 3 or any(side < 1 or side % 1 for side in sides) or math.prod(sides) > LARGEST_TILE):
            raise InputError(f"tile takes one side or one for each axis, {LARGEST_TILE:,} pixels at most, not {tile}.")
        if overlap is not None and not tile:
            raise InputError("overlap is the share by which tiles overlap: give tile as well.")
        if overlap is not None and not (isinstance(overlap, int | float) and 0 <= overlap <= LARGEST_OVERLAP):
            raise InputError(f"overlap is a share of the tile from 0 to {LARGEST_OVERLAP}, not {overlap!r}.")
        return cls(mean, std, tile and tuple(map(int, tile)), overlap)

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Settings":
        return cls.checked(state["mean"], state["std"], state["tile"], state["overlap"])

    def state(self) -> dict[str, Any]:
        return {name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()}

    def following(self, fitted: "Settings") -> "Settings":
        """The settings of the fitting, but for tiles that the user asks for now."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        for name, value in given.items():
            if value != (before := getattr(fitted, name)):
                change = f"The model was fitted with the network's {name}={before}, and now {name}={value}."
                if name in ("mean", "std"):
                    raise InputError(f"{change} Leave it out, or fit again.")
                logging.getLogger("segtrust").warning("%s Estimates may be off.", change)
        return replace(fitted, **given)

    def normalise(self, pixels: np.ndarray) -> np.ndarray:
        """(batch, *spatial, bands) in the files' units to float32 (batch, bands, *spatial)."""
        bands = pixels.shape[-1]
        for name, values in (("mean", self.mean), ("std", self.std)):
            if values and len(values) not in (1, bands):
                raise InputError(f"{name} has {len(values)} values and the image {bands} bands. Give one for each.")
        batch = np.moveaxis(pixels, -1, 1).astype(np.float32, order="C")
        # Scanners save some volumes of one series as uint8 and others as floats, all in the same units.
        if pixels.dtype == np.uint8 and pixels.ndim == 4:
            if self.mean and max(self.mean) > 1:
                raise InputError("8-bit pictures are scaled to 0..1 first: divide mean and std by 255.")
            batch /= 255
        per_band = (-1, *[1] * (batch.ndim - 2))
        if self.mean:
            batch -= np.reshape(self.mean, per_band).astype(np.float32)
        if self.std:
            batch /= np.reshape(self.std, per_band).astype(np.float32)
        return batch
