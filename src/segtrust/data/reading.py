"""From whatever the user has to a Frame."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import float_copy, library
from segtrust.data.conventions import Conventions
from segtrust.data.frame import UNLABELLED, Frame, Shape
from segtrust.data.images import as_image, bands_last, image_views
from segtrust.data.labels.masks import as_classes, mask_shapes
from segtrust.data.labels.schemes import ClassTable, table_for
from segtrust.data.scores.binary import two_classes, with_threshold
from segtrust.data.scores.kinds import Scores, as_scores, normalised
from segtrust.data.scores.layout import classes_first
from segtrust.data.scores.resize import check_resizable, resized, size_without_partner
from segtrust.data.scores.volumes import align_with_nifti
from segtrust.io.geometry import Raster, common_geometry
from segtrust.io.limits import MAX_CLASSES, check_pixels, dimensions
from segtrust.io.rasters import as_raster

UNSAID = Conventions()


class Seen(NamedTuple):
    """How one frame was read: what `fit` settles its conventions from."""

    layout: str
    kind: str
    table: ClassTable | None
    score_size: Shape
    producer: str | None
    nifti_reversed: bool | None
    mask_values: str | None


def as_frame(
    scores: Any,
    labels: Any = None,
    image: Any = None,
    valid: Any = None,
    heatmaps: Mapping[str, Any] | None = None,
    conventions: Conventions = UNSAID,
    origin: str = "scores",
) -> Frame:
    """Check and convert arrays, tensors or files. Clean scores stay as they are, where they are."""
    return read_frame(scores, labels, image, valid, heatmaps, conventions, origin)[0]


def read_frame(
    scores: Any,
    labels: Any,
    image: Any,
    valid: Any,
    heatmaps: Mapping[str, Any] | None,
    conventions: Conventions,
    origin: str,
) -> tuple[Frame, Seen]:
    """`as_frame`, and how it read the input."""
    scores = as_raster(scores, "scores", origin)
    origin = scores.origin
    labels = None if labels is None else as_raster(labels, "labels", f"the label of {origin}", host=True)
    image = None if image is None else as_raster(image, "image", f"the image of {origin}", host=True)
    valid = None if valid is None else as_raster(valid, "labels", f"the valid mask of {origin}", host=True)
    maps = {
        name: as_raster(given, "heatmap", f"the heatmap {name} of {origin}") for name, given in (heatmaps or {}).items()
    }

    values, layout = classes_first(scores, _partner_shapes(labels, image), conventions)
    count = max(len(values), 2)
    table = table_for(conventions.classes, count, conventions.ignore, labels)
    _check_classes(values, table, conventions, origin)
    scores = Raster(values, origin, layout, scores.valid, scores.geometry, scores.producer)
    geometry = nifti_reversed = None
    if scores.geometry or scores.producer or labels and labels.geometry or image and image.geometry or valid or maps:
        scores, turn, nifti_reversed = align_with_nifti(scores, labels, image, conventions)
        labels, image, valid = (raster and turn(raster) for raster in (labels, image, valid))
        maps = {name: turn(raster) for name, raster in maps.items()}
        geometry = common_geometry(image, scores, labels)

    score_size = tuple(scores.values.shape[1:])
    shape, pixels = _frame_size(score_size, labels, image, conventions, origin)
    has_data = None if valid is None else _fitted(valid, shape, origin) != 0
    if image and image.valid is not None:
        has_data = _both(has_data, image.valid.reshape(shape))
    checked = _checked_scores(scores, shape, has_data, conventions)

    classes = mask_values = None
    if labels:
        classes, mask_values = as_classes(labels, shape, count, table, conventions)
        if layout == "single" and not conventions.layout:
            _refuse_one_hot(classes, labels.origin)
        if checked.valid is not None:
            classes[~checked.valid] = UNLABELLED
    frame = Frame(
        checked.values,
        checked.kind,
        classes,
        image and as_image(image, pixels, checked.valid, conventions),
        checked.valid,
        {name: _heatmap(raster, shape, checked.valid, origin) for name, raster in maps.items()},
        geometry and geometry.resized(shape),
        origin,
        checked.resolution,
    )
    return frame, Seen(
        layout,
        "weights" if checked.weights else checked.kind,
        table,
        score_size,
        scores.producer,
        nifti_reversed,
        mask_values,
    )


def _partner_shapes(labels: Raster | None, image: Raster | None) -> list[Shape]:
    partner = labels or image
    if partner is None:
        return []
    shapes = mask_shapes(labels) if labels else [view.shape[:-1] for view in image_views(partner)[:2]]
    if partner.is_nifti:
        shapes += [shape[:2] for shape in shapes if shape[2:] == (1,)]
        shapes += [shape[::-1] for shape in shapes]
    return shapes


def _check_classes(values: Any, table: ClassTable | None, conventions: Conventions, origin: str) -> None:
    count = max(len(values), 2)
    if conventions.dimensions not in (None, values.ndim - 1):
        problem = f"the scores are {values.ndim - 1}D, but the fitting frames are {conventions.dimensions}D."
    elif conventions.dimensions == 3 and len(values) == 1 and conventions.n_classes != count:
        wanted = f"volumes with {conventions.n_classes} classes, (classes, D, H, W)"
        problem = f"the scores are {dimensions(values.shape[1:])}, but the model is for {wanted}."
    elif conventions.n_classes not in (None, count):
        found = "one channel" if len(values) == 1 else f"{count} classes"
        problem = f"the scores have {found}, but the model has {conventions.n_classes} classes. Use one network's."
    elif table and len(table.names) != count:
        problem = f"the scores have {count} classes, but the class table has {len(table.names)}."
        if len(table.names) > count:
            problem += " Mark rows that are no class of the network in a column named ignore."
    elif count > MAX_CLASSES:
        problem = f"{count:,} classes are above the limit of {MAX_CLASSES:,}. Is --layout right?"
    else:
        return
    raise InputError(f"{origin}: {problem}")


def _frame_size(
    score_size: Shape, labels: Raster | None, image: Raster | None, conventions: Conventions, origin: str
) -> tuple[Shape, Any]:
    """The size of the label, or else of the image, or else the one known; and the image with its bands last."""
    shape, pixels, partner = score_size, None, labels or image
    if labels and score_size not in (shapes := mask_shapes(labels)):
        shape = next((shape for shape in shapes if len(shape) == len(score_size)), shapes[0])
    if image:
        pixels = bands_last(image, len(score_size), [shape], conventions.image_bands)
        if labels and pixels.shape[:-1] != shape:
            sizes = f"{dimensions(pixels.shape[:-1])}, but {labels.origin} is {dimensions(shape)}"
            raise InputError(f"{image.origin} is {sizes}. Image and label must have one size.")
        shape = pixels.shape[:-1]
    if partner is None:
        shape = size_without_partner(score_size, conventions, origin)
    elif shape != score_size:
        check_resizable(score_size, shape, conventions, origin, partner.origin)
    return shape, pixels


def _checked_scores(scores: Raster, shape: Shape, valid: np.ndarray | None, conventions: Conventions) -> Scores:
    """Logits or probabilities at the frame's size, with the frame's whole valid mask."""
    size, own = tuple(scores.values.shape[1:]), scores.valid
    check_pixels(size[0] * size[1] * (size[2] if len(size) == 3 else 1), scores.origin)
    if own is not None or valid is not None:
        own = None if own is None else own.reshape(size)
        scores = scores._replace(valid=_both(own, valid if size == shape else None))
    checked = (two_classes if len(scores.values) == 1 else as_scores)(scores, conventions)
    own = _both(own, checked.valid)
    if size != shape:
        if checked.weights:  # Mask2Former's own pipeline resizes them as they are, and only then compares classes.
            checked = normalised(Raster(resized(scores.values, shape, scores.origin), scores.origin), None)
        else:
            checked = checked._replace(values=resized(checked.values, shape, scores.origin))
        if own is not None:  # A pixel has data if all that it was interpolated from has.
            own = resized(np.where(own, 0, np.nan)[None], shape, scores.origin)[0] == 0
    if conventions.threshold is not None:
        checked = with_threshold(checked, conventions.threshold, scores.origin)
    if (valid := _both(valid, own)) is None:
        return checked
    return checked._replace(valid=None if valid.all() else np.ascontiguousarray(valid))


def _both(one: np.ndarray | None, other: np.ndarray | None) -> np.ndarray | None:
    return other if one is None else one if other is None else one & other


def _fitted(mask: Raster, shape: Shape, origin: str) -> Any:
    given = tuple(mask.values.shape)
    if [length for length in given if length > 1] != [length for length in shape if length > 1]:
        raise InputError(f"{mask.origin} is {dimensions(given)}, but the frame {origin} is {dimensions(shape)}.")
    return mask.values.reshape(shape)


def _heatmap(raster: Raster, shape: Shape, valid: np.ndarray | None, origin: str) -> Any:
    values = float_copy(_fitted(raster, shape, origin))
    if valid is not None:
        values[~valid] = 0
    if not library(values).isfinite(values).all():
        raise InputError(f"{raster.origin} holds NaN or infinite values.")
    return values


def _refuse_one_hot(classes: np.ndarray, origin: str) -> None:
    """One-hot labels beside scores of the same shape would pass for a binary task's volume."""
    if classes.ndim == 3 and any(classes.shape[axis] > 1 and (classes.sum(axis) == 1).all() for axis in (0, -1)):
        raise InputError(f"{origin} is one-hot. Give each pixel's class instead: the argmax over the classes.")
