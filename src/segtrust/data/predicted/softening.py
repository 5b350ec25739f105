"""Scores for a predicted mask. A mask shows no doubt but in its shapes, so it is blurred across its borders."""

from dataclasses import replace

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import on_host
from segtrust.data.frame import Shape
from segtrust.data.labels.masks import as_classes, mask_shapes
from segtrust.data.predicted.signs import refuse_scores
from segtrust.data.spec import OBJECT_IS_255, InputSpec
from segtrust.io.geometry import Raster

_BLUR_WIDTH = 3.0
"""The blur's standard deviation, in pixels along the finest axis."""
_BLUR_REACH = 3
"""Where the blur is cut off, in standard deviations."""
_MOST_DOUBT = 0.49
"""Just under a half, so that every pixel keeps its class."""


def mask_shape(mask: Raster, dimensions: int | None = None) -> Shape:
    """The frame that a mask stands for: with so many axes if it can, and else with the fewest."""
    shapes = mask_shapes(mask)
    return next((shape for shape in shapes if len(shape) == dimensions), shapes[-1])


def mask_as_scores(mask: Raster, spec: InputSpec) -> Raster:
    """Probabilities as (classes, *spatial), whose likeliest classes are the mask's."""
    assert spec.masks is not None
    mask = mask._replace(values=on_host(mask.values))
    refuse_scores(mask, spec.dimensions)
    if len(shape := mask_shape(mask, spec.dimensions)) != spec.dimensions:
        raise InputError(f"{mask.origin}: this mask is {len(shape)}D, but the others are {spec.dimensions}D.")
    # The labels may be stored in another way than these masks.
    as_labels = replace(
        spec,
        table=spec.table and replace(spec.table, ids=spec.masks.ids),
        by_palette_colour=spec.masks.by_colour,
        palette=(),
        mask_values=OBJECT_IS_255 if spec.masks.marks_with_255 else None,
    )
    classes = as_classes(mask, shape, as_labels)
    spacing = np.array(mask.geometry.spacing[: len(shape)] if mask.is_nifti and mask.geometry else [1] * len(shape))
    return Raster(
        softened(classes, spec.n_classes, _BLUR_WIDTH * spacing.min() / spacing),
        mask.origin,
        "first",
        None if classes.min() >= 0 else classes >= 0,
        mask.geometry,
        "nifti" if mask.is_nifti else None,
    )


def softened(classes: np.ndarray, n_classes: int, widths: np.ndarray) -> np.ndarray:
    """Float16 probabilities. Each class takes a share of the pixels near it, and a pixel's own class keeps the rest.

    Only each class's box is written, so the zeros of a scan with a hundred organs take no memory.
    """
    from scipy.ndimage import find_objects, gaussian_filter

    scores, doubt = np.zeros((n_classes, *classes.shape), np.float16), np.zeros(classes.shape, np.float32)
    margins, boxes = np.ceil(_BLUR_REACH * widths).astype(int), {}
    for c, box in enumerate(find_objects(classes + 1)):
        if box:
            boxes[c] = box = tuple(slice(max(s.start - m, 0), s.stop + m) for s, m in zip(box, margins, strict=True))
            inside = classes[box] == c
            share = gaussian_filter(inside * np.float32(_MOST_DOUBT), widths, radius=margins) * ~inside
            scores[c][box] = share
            doubt[box] += share
    for c, box in boxes.items():
        np.copyto(scores[c][box], 1 - doubt[box], where=classes[box] == c)
    scores[0][classes < 0] += 1 - doubt[classes < 0]  # Even where there is no data, they sum to one.
    return scores
