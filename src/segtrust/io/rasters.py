"""Whatever the user gave for one part of a frame, as a Raster."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import as_numbers, on_host
from segtrust.io.files import Location
from segtrust.io.geometry import Raster
from segtrust.io.limits import spell_shape
from segtrust.io.readers import read_raster


def as_raster(given: Any, role: str, origin: str, host: bool = False) -> Raster:
    """From an array, a tensor, a path, or an image's paths. A tensor stays on its GPU, unless `host` is set."""
    if isinstance(given, Raster):
        return given
    if type(given) is np.ndarray:
        return Raster(as_numbers(given, origin), origin)
    if isinstance(given, str | os.PathLike):
        return read_raster(given, role)
    if role == "image" and isinstance(given, list | tuple) and given and isinstance(given[0], str | os.PathLike):
        return _read_bands(given)
    if role == "image" and getattr(given, "mode", None) == "P":  # A Pillow image with a palette.
        given = given.convert("RGB")
    values = as_numbers(given, origin)
    if isinstance(given, np.ma.MaskedArray) and (masked := np.ma.getmaskarray(given)).any():
        if role not in ("labels", "masks"):
            raise InputError(f"{origin}: a masked array's mask would be lost. Pass its data, and the mask as valid=.")
        return Raster(values, origin, valid=~masked)
    return Raster(on_host(values) if host else values, origin)


def _read_bands(paths: Sequence[Location]) -> Raster:
    """One image from a file for each band, as nnU-Net keeps them."""
    first, *others = parts = [read_raster(path, "image") for path in paths]
    for other in others:
        if other.values.shape != first.values.shape:
            sizes = f"{spell_shape(other.values.shape)}, but {first.origin} is {spell_shape(first.values.shape)}"
            raise InputError(f"{other.origin} is {sizes}. The channels of one case must have one size.")
    if not others:
        return first
    stack = np.concatenate if first.layout in ("first", "last") else np.stack
    values = stack([part.values for part in parts], 0 if first.layout == "first" else -1)
    return first._replace(values=values, layout="first" if first.layout == "first" else "last")
