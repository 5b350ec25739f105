"""The bank: labelled images without scores, such as the network's own training set, for the taught read-out."""

import os
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import bounded_map
from segtrust._runtime.progress import track
from segtrust.data.columns import FrameNames, named_images, partner_column
from segtrust.data.images import as_image, read_image
from segtrust.data.labels.masks import as_classes, mask_shapes
from segtrust.data.scores.volumes import reversed_axes
from segtrust.data.spec import InputSpec
from segtrust.io.geometry import Raster
from segtrust.io.limits import spell_shape
from segtrust.io.names import printable
from segtrust.io.rasters import as_raster
from segtrust.opinions.advisor import TAUGHT
from segtrust.opinions.copies import find_copies, thumbnail
from segtrust.opinions.teaching import Picture, PictureLoader


def bank_pictures(images: Any, labels: Any, spec: InputSpec) -> dict[str, PictureLoader]:
    """The bank's frames by name, not yet read."""
    names, image_of = named_images(images)
    label_of = partner_column(
        FrameNames(names, None, isinstance(images, str | os.PathLike)), labels, "labels", strict=True
    )
    assert label_of is not None
    return {name: partial(_read_picture, image_of(i), label_of(i), spec) for i, name in enumerate(names)}


def without_copies(
    bank: Mapping[str, PictureLoader], fitting: Sequence[PictureLoader], scheduler: str | None
) -> list[PictureLoader]:
    """The bank less the frames that show a fitting frame, with a warning if there are any.

    Every fold learns from the bank, so these would leak a frame's labels into its own validation and calibration.
    """
    pictures = [*fitting, *bank.values()]
    thumbnails = np.stack(list(track(bounded_map(_thumbnail_of, pictures, scheduler), "Comparing", len(pictures))))
    is_copy = find_copies(thumbnails[len(fitting) :], thumbnails[: len(fitting)])
    if is_copy.any():
        warnings.warn(
            f"{is_copy.sum()} of the bank's {len(bank)} frames, such as {printable(list(bank)[is_copy.argmax()])}, "
            "are fitting frames or near copies of them, and are left out of it. "
            "If the network was trained on them, fit on other frames.",
            stacklevel=1,
        )
    return [picture for picture, is_left_out in zip(bank.values(), is_copy, strict=True) if not is_left_out]


def _thumbnail_of(load: PictureLoader) -> np.ndarray:
    return thumbnail(load().image)


def _read_picture(image: Any, labels: Any, spec: InputSpec) -> Picture:
    image, labels = (part() if callable(part) else part for part in (image, labels))
    pixels, mask = read_image(image, spec.options), as_raster(labels, "labels", "a label of the bank", host=True)
    mask = reversed_axes(mask) if mask.is_nifti else mask
    if (shape := pixels.shape[:-1]) not in mask_shapes(mask):
        raise InputError(f"{mask.origin} is {spell_shape(mask.values.shape)}, but its image is {spell_shape(shape)}.")
    classes = as_classes(mask, shape, spec)
    if mask.is_nifti and spec.nifti_reversed is False:
        pixels, classes = pixels.swapaxes(0, 2), classes.T
    if spec.dimensions < classes.ndim:  # nnU-Net's 2D cases.
        pixels, classes = pixels.reshape(*classes.squeeze().shape, -1), classes.squeeze()
    if classes.ndim != spec.dimensions:
        raise InputError(f"{mask.origin} is {classes.ndim}D, but the fitting frames are {spec.dimensions}D.")
    return Picture(as_image(Raster(pixels, f"the image of {mask.origin}"), None, spec), None, {TAUGHT: classes})
