"""Comparing where a frame's files say that they lie in the world."""

from typing import NamedTuple

import numpy as np

from segtrust._runtime.errors import InputError, import_extra
from segtrust.data.scores.placement import Placement
from segtrust.io.geometry import Geometry, Raster

_SAME_PIXEL = 0.5
"""Grids whose edges differ by no more than this share of a pixel are the same, as rounded headers would be."""
_RESAMPLE = (
    "Resample one onto the other's grid. If the headers are wrong, --mapping resize (mapping=) passes them over."
)


class Located(NamedTuple):
    geometry: Geometry | None
    """The frame's."""
    placement: Placement | None
    """Where the scores lie in the frame, if the headers tell."""


def locate(scores: Raster, labels: Raster | None, image: Raster | None, trust_headers: bool) -> Located:
    """Label and image must share one grid. The scores may cover a part of it, or more, at any resolution."""
    known = [(raster.origin, raster.geometry) for raster in (image, labels, scores) if raster and raster.geometry]
    placed = [(origin, geometry) for origin, geometry in known if geometry.is_placed]
    if len(placed) < 2 or not trust_headers:
        return Located((placed or known)[0][1] if known else None, None)
    (first, frame), placement = placed[0], None
    for origin, other in placed[1:]:
        if other.format != frame.format or _says_nothing_new(frame, other):
            continue
        if not _same_crs(frame, other):
            raise InputError(f"{origin} has another coordinate reference system than {first}. {_RESAMPLE}")
        found, is_scores = _placement(frame, other), other is scores.geometry
        if found is None or not is_scores and found != Placement.whole(frame.shape):
            raise InputError(f"{origin} lies elsewhere in the world than {first}, or is turned against it. {_RESAMPLE}")
        placement = found if is_scores else placement
    return Located(frame, placement)


def _says_nothing_new(frame: Geometry, other: Geometry) -> bool:
    """A header that was copied to an array of another size tells nothing, nor does a scan's origin left at zero."""
    if np.allclose(frame.affine, other.affine, rtol=1e-9, atol=0) and frame.crs == other.crs:
        return True
    if frame.format != "nifti" or frame.affine[:3, 3].any() and other.affine[:3, 3].any():
        return False
    same_steps = np.allclose(frame.affine[:3, :3], other.affine[:3, :3], rtol=1e-3, atol=1e-6)
    return same_steps and frame.shape == other.shape and frame.to_file is other.to_file is None


def _same_crs(one: Geometry, other: Geometry) -> bool:
    if None in (one.crs, other.crs) or one.crs == other.crs:
        return True
    parse = import_extra("rasterio.crs", "geo").CRS.from_wkt
    return bool(parse(one.crs) == parse(other.crs))


def _placement(frame: Geometry, other: Geometry) -> Placement | None:
    """None unless the axes are parallel, and one grid's extent holds the other's."""
    steps = np.linalg.pinv(frame.metric_affine) @ other.metric_affine
    order = slice(None, None, -1 if frame.reversed else 1)  # From the file's order of axes to the frame's.
    zoom, start = steps.diagonal()[:-1][order], steps[:-1, -1][order]
    if len(zoom) != len(other.shape) or len(zoom) != len(frame.shape) or zoom.min() <= 0:
        return None
    if frame.format == "nifti":  # Its affine points at centres, not corners.
        start = start + (1 - zoom) / 2
    skew = np.abs(steps[:-1, :-1] - np.diag(steps.diagonal()[:-1])) @ other.shape[order]
    tolerance = np.maximum(zoom, 1) * _SAME_PIXEL
    # How far the other grid sticks out at each end of each axis, in tolerances. It is negative where it falls short.
    beyond = np.concatenate([-start / tolerance, (start + zoom * other.shape - frame.shape) / tolerance])
    is_shifted = beyond.max() > 1 and beyond.min() < -1 and other.shape == frame.shape
    if skew.max() > tolerance.max() or is_shifted:
        return None
    if np.abs(beyond).max() <= 1:
        return Placement.whole(frame.shape)
    size, first = np.rint(zoom * other.shape).astype(int), np.rint(start).astype(int)
    overlaps = (first < frame.shape).all() and (first + size > 0).all()
    is_nested = beyond.max() <= 2 or beyond.min() >= -2  # To within a whole pixel.
    return Placement(tuple(size.tolist()), tuple(first.tolist())) if overlaps and is_nested else None
