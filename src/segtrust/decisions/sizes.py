"""Sizes in the world's units."""

from functools import lru_cache

import numpy as np

from segtrust.io.geometry import Geometry

UNITS = ("ml", "m2")
SIZE_COLUMNS = ("size_estimate", "size_low", "size_high")


def world_sizes(columns: dict[str, np.ndarray], geometry: Geometry | None) -> dict[str, np.ndarray]:
    """Any `SIZE_COLUMNS` once more, with `_ml` for a scan or `_m2` for a map, if the frame's file says."""
    if geometry is None or SIZE_COLUMNS[0] not in columns:
        return {}
    unit, pixel = (
        ("m2", pixel_area(geometry)) if geometry.voxel_volume is None else ("ml", geometry.voxel_volume / 1000)
    )
    return {} if pixel is None else {f"{name}_{unit}": columns[name] * pixel for name in SIZE_COLUMNS}


def pixel_area(geometry: Geometry | None) -> float | None:
    """A map's pixel in square metres, if that is the same all over it."""
    if geometry is None or not geometry.crs or not (metres := _metres(geometry.crs)):
        return None
    return abs(float(np.linalg.det(geometry.affine[:2, :2]))) * metres**2


@lru_cache(64)
def _metres(wkt: str) -> float | None:
    """A projection's unit of length. Degrees and Mercator's metres stretch with the latitude, so they have none."""
    from rasterio.crs import CRS  # The file that named the CRS was read with it.

    crs = CRS.from_wkt(wkt)
    return crs.linear_units_factor[1] if crs.is_projected and crs.to_dict().get("proj") != "merc" else None
