"""NIfTI files are (x, y, z). So are arrays made with nibabel, but those of ITK and nnU-Net are (z, y, x)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from segtrust._runtime.errors import import_extra
from segtrust._runtime.tensors import library, on_host
from segtrust.io.geometry import Geometry, Raster

_SAME_ZOOM = 0.1
"""Axes are zoomed alike if the logarithms of their zooms differ by no more: about a tenth, which rounding explains."""
_CLEARLY_FEWER = 0.8
"""One order of axes is evident if it has under this share of the other's wrong voxels."""


def align_with_nifti(
    scores: Raster, labels: Raster | None, image: Raster | None, fitted: bool | None
) -> tuple[Raster, Callable[[Raster], Raster], bool | None]:
    """The scores, a function that turns a partner to match them, and whether NIfTI is reversed (None: unknown).

    `fitted` is that last answer for the fitting frames.
    """
    partner = next((raster for raster in (labels, image) if raster and raster.is_nifti), None)
    # The order that the scores' own format tells.
    own = False if scores.is_nifti else True if scores.producer == "nnunet" else None
    reverse = own
    if partner and not scores.is_nifti:
        reverse = _by_shape(tuple(scores.values.shape[1:]), partner.values.shape[:3])
        reverse = next((known for known in (reverse, own, fitted) if known is not None), None)
        if reverse is None and partner is labels:
            reverse = _by_agreement(scores, labels)
    if reverse is None and fitted is None and partner is None:
        return scores, lambda raster: raster, None
    if own is not None and fitted not in (None, reverse):  # The model learned its positions along the other order.
        scores, reverse = reversed_axes(scores._replace(layout="first")), fitted
    is_reversed = reverse if reverse is not None else fitted is not False

    def turn(raster: Raster) -> Raster:
        if raster.is_nifti and raster.geometry and scores.geometry and scores.geometry.format == "nifti":
            raster = _facing(raster, raster.geometry, scores.geometry)
        return reversed_axes(raster) if is_reversed and raster.is_nifti else raster

    return scores, turn, reverse


def _facing(raster: Raster, own: Geometry, wanted: Geometry) -> Raster:
    """A scan whose axes point the same ways as the scores' do, by both headers."""
    if not (own.is_placed and wanted.is_placed) or np.allclose(own.affine[:3, :3], wanted.affine[:3, :3]):
        return raster
    orientations = import_extra("nibabel.orientations", "nifti")
    return reoriented(raster, orientations.io_orientation(wanted.affine))


def reoriented(raster: Raster, orientation: np.ndarray) -> Raster:
    """A scan in the file's order of axes, turned to nibabel's `orientation`. Exports are turned back."""
    orientations, geometry = import_extra("nibabel.orientations", "nifti"), raster.geometry
    assert geometry is not None
    own = orientations.io_orientation(geometry.affine)
    if np.array_equal(own, orientation) or np.isnan([own, orientation]).any() or raster.values.ndim < 3:
        return raster
    there = orientations.ornt_transform(own, orientation)
    values = orientations.apply_orientation(raster.values, there)
    affine = geometry.affine @ orientations.inv_ornt_aff(there, geometry.shape)
    back = orientations.ornt_transform(orientation, own)
    return raster._replace(
        values=values, geometry=replace(geometry, affine=affine, shape=values.shape[:3], to_file=back)
    )


def _by_shape(scores: tuple[int, ...], nifti: tuple[int, ...]) -> bool | None:
    """Whichever order needs the same zoom along every axis."""
    if len(nifti) < len(scores):
        return None
    straight, reverse = (np.ptp(np.log(np.divide(nifti[: len(scores)], size))) for size in (scores, scores[::-1]))
    return None if min(straight, reverse) > _SAME_ZOOM or np.isclose(straight, reverse) else bool(reverse < straight)


def _by_agreement(scores: Raster, labels: Raster) -> bool | None:
    """For cubes: whichever order makes the prediction clearly more right."""
    values = on_host(scores.values)
    truth = labels.values.squeeze()
    if truth.shape != values.shape[1:]:
        return None
    predicted = values.argmax(0) if len(values) > 1 else values[0] > 0.5
    truth = truth if len(values) > 2 else truth > 0
    straight, reverse = (np.count_nonzero(predicted != order) for order in (truth, truth.T))
    return None if min(straight, reverse) >= _CLEARLY_FEWER * max(straight, reverse) else bool(reverse < straight)


def reversed_axes(raster: Raster) -> Raster:
    """Reverse the spatial axes, and leave that of classes or bands."""
    values, geometry = raster.values, raster.geometry
    spatial = list(range(raster.layout == "first", values.ndim - (raster.layout == "last")))
    if geometry:
        geometry = replace(geometry, shape=geometry.shape[::-1], reversed=not geometry.reversed)
    return raster._replace(values=library(values).moveaxis(values, spatial, spatial[::-1]), geometry=geometry)
