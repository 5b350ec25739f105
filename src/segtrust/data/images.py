"""Images of any type and any number of bands, in the form that the model was fitted on."""

from collections.abc import Collection
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.data.conventions import NO_OPTIONS, Conventions
from segtrust.data.frame import Shape
from segtrust.data.pairing import find_files, frame_names, nnunet_cases
from segtrust.data.scores.volumes import reversed_axes
from segtrust.data.spec import InputSpec
from segtrust.io.files import Location, join
from segtrust.io.geometry import Raster
from segtrust.io.limits import spell_shape
from segtrust.io.rasters import as_raster

STRETCH_PERCENTILES = (0.5, 99.5)
"""An image that is not 8-bit is stretched between these, so that a few hot pixels do not darken the rest."""
_PIXELS_FOR_PERCENTILES = 10_000
_SMALL_PEAK, _LARGE_PEAK = 5, 50
"""Images in 0..1 and normalised ones stay under the first, and those in 0..255 or raw units exceed the second."""


def find_images(folder: Location) -> dict[str, str | tuple[str, ...]]:
    """Each frame's image in a folder, or the one file named. nnU-Net's CASE_0000, CASE_0001 are one image, CASE."""
    listing = find_files(folder, "image")
    names = frame_names(listing)
    if cases := nnunet_cases(listing):
        return {case: tuple(join(listing.root, file) for file in files) for case, files in sorted(cases.items())}
    return {name: listing.path(i) for i, name in enumerate(names)}


def read_image(given: Any, options: Conventions = NO_OPTIONS) -> np.ndarray:
    """(*spatial, bands), uint8 or float32 in its own units, from an array, a tensor or files. Volumes are (z, y, x)."""
    image = as_raster(given, "image", "the image", host=True)
    image = reversed_axes(image) if image.is_nifti else image
    is_volume = image.is_nifti or (image.values.ndim > 3 and len(image.values) > 1)  # Not a batch of one.
    values = bands_last(image, 3 if is_volume else 2, (), None)
    return as_image(denormalised(image._replace(values=values), options), image.valid, None)


def denormalised(image: Raster, options: Conventions) -> Raster:
    """A (*spatial, bands) float image as it was before `image_mean` and `image_std`: a picture's are bytes again."""
    values = image.values
    if not (options.image_mean or options.image_std) or values.dtype.kind != "f":
        return image
    mean, std = np.array(options.image_mean or 0, np.float32), np.array(options.image_std or 1, np.float32)
    if not {np.size(mean), np.size(std)} <= {1, values.shape[-1]}:
        raise InputError(f"{image.origin} has {values.shape[-1]} bands. Give image_mean and image_std for each.")
    values = values * std + mean
    levels = values * 255 if max(np.max(mean), np.max(std)) <= 1 else values
    is_picture = values.ndim == 3 and levels.min() > -1 and levels.max() < 256
    return image._replace(values=np.rint(levels).clip(0, 255).astype(np.uint8) if is_picture else values)


def image_views(image: Raster) -> list[np.ndarray]:
    """Each (*spatial, bands) view that the image can stand for, those with the fewest bands first."""
    values, views = image.values, []
    while True:
        if image.layout in (None, "single"):
            views.append(values[..., None])
        if image.layout in (None, "last"):
            views.append(values)
        if image.layout in (None, "first") and values.ndim > 2:
            views.append(values.transpose(*range(1, values.ndim), 0))
        if values.ndim < 3 or len(values) > 1:
            return sorted((view for view in views if view.ndim in (3, 4)), key=lambda view: view.shape[-1])
        values = values[0]


def bands_last(image: Raster, axes: int, likely: Collection[Shape], bands: int | None) -> np.ndarray:
    """The image as (*spatial, bands) with this many spatial axes, if it can be; in a `likely` size, if it has one."""
    views = image_views(image)
    if image.is_nifti and axes == 2:
        views += [view[:, :, 0] for view in views if view.ndim == 4 and view.shape[2] == 1]
    if not views:
        raise InputError(
            f"{image.origin}: an image is (H, W, bands) or (D, H, W), not {spell_shape(image.values.shape)}."
        )
    return max(views, key=lambda view: (view.ndim == axes + 1, view.shape[:-1] in likely, view.shape[-1] == bands))


def as_image(image: Raster, valid: np.ndarray | None, spec: InputSpec | None) -> np.ndarray:
    """A (*spatial, bands) image as uint8 or finite float32, with the bands and on the scale of the `spec`'s images."""
    bands, fitted_type, peak = (spec.image_bands, spec.image_type, spec.image_peak) if spec else (None, None, None)
    values = _with_bands(image, bands)
    is_scan = values.ndim == 4 or image.is_nifti  # Scans have no fixed unit, and one collection mixes their types.
    is_bytes, wants_bytes = values.dtype == np.uint8, fitted_type == "uint8"
    if is_bytes and (wants_bytes or (fitted_type is None and not is_scan)):
        return values
    if is_bytes and peak is not None and peak <= 1:
        return values / np.float32(255)
    floats = values.astype(np.float32, copy=False)
    if valid is not None:
        floats = np.where(valid.reshape(*floats.shape[:-1], 1), floats, np.float32(0))
    low, high = float(floats.min()), float(floats.max())
    if not np.isfinite([low, high]).all():
        raise InputError(f"{image.origin}: the image holds NaN or infinite values. Mark such pixels as without data.")
    is_in_unit_range = values.dtype.kind in "fb" and low >= 0 and 0 < high <= 1
    if wants_bytes and low >= 0 and high <= 255 and values.dtype != np.uint16:
        return np.rint(floats * 255 if is_in_unit_range else floats).astype(np.uint8)
    if peak is None:
        return floats
    is_too_small = (is_in_unit_range and peak > _LARGE_PEAK) or (is_bytes and not is_scan and peak > 255)
    is_too_large = peak < _SMALL_PEAK and high > _LARGE_PEAK
    if wants_bytes or is_too_small or is_too_large:
        expected = "8-bit images" if wants_bytes else f"values up to {peak:.4g}"
        raise InputError(
            f"{image.origin}: the image is {values.dtype} from {low:.4g} to {high:.4g}, but the model was fitted on "
            f"{expected}. Give it the same kind of image, scaled in the same way. If it is normalised, give its mean "
            "and deviation with --image-mean and --image-std (image_mean= and image_std= in Python)."
        )
    return floats


def _with_bands(image: Raster, bands: int | None) -> np.ndarray:
    values, own = image.values, image.values.shape[-1]
    if bands in (None, own):
        return values
    if image.producer == "picture" and (bands, own) == (3, 1):  # Grey photos among coloured ones.
        return values.repeat(3, -1)
    if (bands, own) == (3, 4) and (values[..., 3] == 255).all():  # An opaque alpha band.
        return values[..., :3]
    raise InputError(f"{image.origin}: the image has {own} bands, but the model's have {bands}.")


def as_rgb(image: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    """(*spatial, 3) uint8. Any image but RGB bytes has its bands stretched, and pooled into three."""
    if image.dtype == np.uint8 and image.shape[-1] == 3:
        return image
    bands = image.reshape(-1, image.shape[-1])
    known = np.arange(len(bands)) if valid is None else np.flatnonzero(valid)
    some = bands[known[:: len(known) // _PIXELS_FOR_PERCENTILES | 1]] if len(known) else bands[:1]
    low, high = np.percentile(some, STRETCH_PERCENTILES, axis=0).astype(np.float32)
    stretched = (bands - low).clip(0, high - low) * (255 / np.maximum(high - low, 1e-30))
    groups = [group.mean(1).round().astype(np.uint8) for group in np.array_split(stretched, min(3, len(low)), axis=1)]
    return np.stack([groups[i % len(groups)] for i in range(3)], 1).reshape(*image.shape[:-1], 3)
