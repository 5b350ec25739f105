"""Applying an InputSpec: from whatever the user has to a Frame."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import float_copy, library
from segtrust.data.arranging import Arranged, Parts, arrange, read_parts
from segtrust.data.conventions import NO_OPTIONS, Conventions
from segtrust.data.frame import UNLABELLED, Frame, Shape
from segtrust.data.images import as_image
from segtrust.data.inference import evidence_of, infer_spec
from segtrust.data.labels.masks import as_classes
from segtrust.data.predicted.softening import mask_as_scores
from segtrust.data.predicted.survey import are_masks, mask_spec
from segtrust.data.scores.binary import two_classes, with_threshold
from segtrust.data.scores.channels import merged
from segtrust.data.scores.kinds import Scores, decoded, plain_kind, verified_encoding
from segtrust.data.scores.layout import is_plainly_first
from segtrust.data.scores.placement import Placement, placed, placement_of, size_without_partner
from segtrust.data.spec import InputSpec
from segtrust.io.geometry import Raster
from segtrust.io.limits import MAX_CLASSES, check_pixels, spell_shape


def as_frame(
    scores: Any,
    labels: Any = None,
    image: Any = None,
    valid: Any = None,
    heatmaps: Mapping[str, Any] | None = None,
    conventions: Conventions | InputSpec = NO_OPTIONS,
    origin: str = "scores",
) -> Frame:
    """Check and convert arrays, tensors or files. Clean scores stay as they are, where they are.

    `conventions` are a decided spec, or else the user's options, and this frame is then the sample.
    """
    return frame_of(read_parts(scores, labels, image, valid, heatmaps, origin, conventions), conventions)


def frame_of(parts: Parts, conventions: Conventions | InputSpec) -> Frame:
    """`as_frame` for parts that are read."""
    if isinstance(conventions, InputSpec):
        return _to_frame(arrange(parts, conventions.options, conventions), conventions)
    if frame := _plain_frame(parts, conventions):
        return frame
    form = None
    if are_masks([parts.scores], conventions):
        of_masks = mask_spec([parts.scores], filter(None, [parts.labels]), conventions)
        parts = parts._replace(scores=mask_as_scores(parts.scores, of_masks))
        conventions, form = of_masks.options, of_masks.masks
    arranged = arrange(parts, conventions, None)
    return _to_frame(arranged, replace(infer_spec([evidence_of(arranged, conventions)], conventions), masks=form))


def _plain_frame(parts: Parts, options: Conventions) -> Frame | None:
    """The documented form needs no deciding, which would take as long as the whole graph of a tile."""
    scores, labels, image, valid, heatmaps = parts
    shape = scores.values.shape
    if image or valid or heatmaps or not isinstance(scores.values, np.ndarray) or _says_more(scores):
        return None
    if labels and (labels.values.shape != shape[1:] or _says_more(labels)):
        return None
    spec = _plain_spec(options, shape[0], len(shape) - 1) if len(shape) > 2 and shape[0] <= MAX_CLASSES else None
    if spec and is_plainly_first(shape, [shape[1:]] if labels else (), None) and (kind := plain_kind(scores)):
        check_pixels(scores.values.size // shape[0], scores.origin)
        return Frame(scores.values, kind, labels and as_classes(labels, shape[1:], spec), origin=scores.origin)
    return None


def _says_more(raster: Raster) -> bool:
    return bool(raster.layout or raster.producer or raster.geometry)


@lru_cache(16)
def _plain_spec(options: Conventions, n_classes: int, axes: int) -> InputSpec | None:
    return InputSpec(options, n_classes, axes, "first", None) if options == Conventions(options.ignore) else None


def _to_frame(arranged: Arranged, spec: InputSpec) -> Frame:
    scores, labels, image, valid, heatmaps = arranged.parts
    origin, options, (geometry, placement) = scores.origin, spec.options, arranged.located
    partner = labels or image
    shape = arranged.shape or size_without_partner(scores, spec.resizing, options)
    placement = placement or placement_of(
        scores, shape, partner.origin if partner else "The frame", spec.resizing, options
    )
    has_data = None if valid is None else _fitted(valid, shape, origin) != 0
    if image and image.valid is not None:
        has_data = _both(has_data, image.valid.reshape(shape))
    checked = _checked_scores(scores, placement, shape, has_data, spec)

    classes = labels and as_classes(labels, shape, spec)
    if labels and classes is not None:
        if arranged.layout == "single" and not options.layout:
            _refuse_one_hot(classes, labels.origin)
        if checked.valid is not None:
            classes[~checked.valid] = UNLABELLED
    if geometry is not None and geometry is scores.geometry and placement != Placement.whole(shape):
        geometry = None  # It describes the padded or cropped scores, not the frame.
    return Frame(
        checked.values,
        checked.kind,
        classes,
        image and as_image(image, checked.valid, spec),
        checked.valid,
        {name: _heatmap(raster, shape, checked.valid, origin) for name, raster in heatmaps.items()},
        geometry and geometry.resized(shape),
        origin,
    )


def _checked_scores(
    scores: Raster, placement: Placement, shape: Shape, valid: np.ndarray | None, spec: InputSpec
) -> Scores:
    """Logits or probabilities of the classes in the frame, with the frame's whole valid mask."""
    size, own, options = tuple(scores.values.shape[1:]), scores.valid, spec.options
    in_place = size == shape == placement.size and not any(placement.start)
    check_pixels(size[0] * size[1] * (size[2] if len(size) == 3 else 1), scores.origin)
    if own is not None or valid is not None:
        own = None if own is None else own.reshape(size)
        scores = scores._replace(valid=_both(own, valid if in_place else None))

    def into_frame(values: Any, outside: float) -> Any:
        return values if in_place else placed(values, placement, shape, scores.origin, outside)

    is_placed = False
    if len(scores.values) == 1:
        checked = two_classes(scores, spec.encoding, options)
    elif (kind := plain_kind(scores)) and options.kind in (None, kind) and not options.scale:
        checked = Scores(scores.values, kind)
    else:
        encoding = verified_encoding(scores, spec.encoding, options)
        if is_placed := encoding.kind == "weights" and not in_place:
            # Mask2Former's own pipeline resizes them as they are, and only then compares classes.
            checked = decoded(Raster(into_frame(scores.values, 0), scores.origin), encoding)
            valid, checked = _both(valid, checked.valid), checked._replace(valid=None)
        else:
            checked = decoded(scores, encoding)
    own = _both(own, checked.valid)
    if not is_placed and not in_place:
        checked = checked._replace(values=into_frame(checked.values, 1 / len(checked.values)))
    if not in_place and (own is not None or placement != Placement.whole(shape)):
        # A pixel has data if all that it was interpolated from has.
        gaps = np.zeros(size, np.float32) if own is None else np.where(own, np.float32(0), np.nan)
        own = into_frame(gaps[None], np.nan)[0] == 0
    if spec.table and spec.table.channels:
        checked = merged(checked, spec.table.channels)
    if options.threshold is not None:
        checked = with_threshold(checked, options.threshold, scores.origin)
    if (valid := _both(valid, own)) is None:
        return checked
    return checked._replace(valid=None if valid.all() else np.ascontiguousarray(valid))


def _both(one: np.ndarray | None, other: np.ndarray | None) -> np.ndarray | None:
    return other if one is None else one if other is None else one & other


def _fitted(mask: Raster, shape: Shape, origin: str) -> Any:
    given = tuple(mask.values.shape)
    if [length for length in given if length > 1] != [length for length in shape if length > 1]:
        raise InputError(f"{mask.origin} is {spell_shape(given)}, but the frame {origin} is {spell_shape(shape)}.")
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
