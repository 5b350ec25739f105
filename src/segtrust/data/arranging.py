"""The first half of reading a frame: every part's axes in one order. No value is changed yet."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.data.conventions import Conventions
from segtrust.data.frame import Shape
from segtrust.data.images import bands_last, denormalised, image_views
from segtrust.data.labels.masks import mask_shapes
from segtrust.data.labels.schemes import ClassTable, table_for
from segtrust.data.predicted.signs import refuse_mask
from segtrust.data.predicted.softening import mask_as_scores
from segtrust.data.predicted.structures import read_structures
from segtrust.data.producers import placed_by_mask
from segtrust.data.scores.channels import from_regions
from segtrust.data.scores.extents import Located, locate
from segtrust.data.scores.layout import classes_first
from segtrust.data.scores.volumes import align_with_nifti
from segtrust.data.spec import InputSpec
from segtrust.io.geometry import Raster
from segtrust.io.limits import MAX_CLASSES, spell_shape
from segtrust.io.rasters import as_raster

_NOWHERE = Located(None, None)


class Parts(NamedTuple):
    """What a user gave for one frame, each as an array with what its file said."""

    scores: Raster
    labels: Raster | None
    image: Raster | None
    valid: Raster | None
    heatmaps: Mapping[str, Raster]


class Arranged(NamedTuple):
    """A frame's parts with their axes in order, and what that showed."""

    parts: Parts
    """The scores are (channels, *spatial), and the image is (*spatial, bands)."""
    layout: str
    """Where the channels were."""
    shape: Shape | None
    """The frame's, if a label or an image tells it."""
    nifti_reversed: bool | None
    """Whether the scores are (z, y, x) beside a NIfTI file's (x, y, z), if that is known."""
    located: Located

    @property
    def score_size(self) -> Shape:
        return tuple(self.parts.scores.values.shape[1:])


def read_parts(
    scores: Any,
    labels: Any,
    image: Any,
    valid: Any,
    heatmaps: Mapping[str, Any] | None,
    origin: str,
    conventions: Conventions | InputSpec,
) -> Parts:
    """From arrays, tensors or paths. Where a spec says that the outputs are masks, they become scores here."""
    spec = conventions if isinstance(conventions, InputSpec) else None
    if spec and spec.masks:
        mask = read_structures(scores, spec) if _are_paths(scores) else as_raster(scores, "masks", origin)
        scores = mask_as_scores(mask, spec)
        labels = read_structures(labels, spec, as_ids=True) if _are_paths(labels) else labels
    else:
        scores = as_raster(scores, "scores", origin)
        if spec:
            refuse_mask(scores, spec)
    origin = scores.origin
    return Parts(
        scores,
        None if labels is None else as_raster(labels, "labels", f"the label of {origin}", host=True),
        None if image is None else as_raster(image, "image", f"the image of {origin}", host=True),
        None if valid is None else as_raster(valid, "labels", f"the valid mask of {origin}", host=True),
        {
            name: as_raster(each, "heatmap", f"the heatmap {name} of {origin}")
            for name, each in (heatmaps or {}).items()
        },
    )


def _are_paths(given: Any) -> bool:
    return type(given) is tuple and bool(given) and isinstance(given[0], str)


def arrange(parts: Parts, options: Conventions, spec: InputSpec | None) -> Arranged:
    """Put the classes first and the bands last, and turn scans to one order of axes.

    The `spec` decides where the frame is ambiguous. Without one, only the frame's own evidence does.
    """
    scores, labels, image, valid, heatmaps = parts
    table = spec.table if spec else options.classes
    values, layout = classes_first(scores, _partner_shapes(labels, image), options, spec)
    _check_channels(values, table, spec, options, scores.origin)
    scores = scores._replace(values=values, layout=layout)
    if table and table.regions and len(values) > 1:
        scores = from_regions(scores, options.scale)
    if scores.producer == "nnunet":
        scores = _nnunet_case(scores)

    located, nifti_reversed = _NOWHERE, None
    has_headers = scores.producer or any(raster and raster.geometry for raster in (scores, labels, image))
    if has_headers or valid or heatmaps:
        scores, turn, nifti_reversed = align_with_nifti(scores, labels, image, spec.nifti_reversed if spec else None)
        labels, image, valid = (raster and turn(raster) for raster in (labels, image, valid))
        heatmaps = {name: turn(raster) for name, raster in heatmaps.items()}
        located = locate(scores, labels, image, trust_headers=options.mapping is None)
    shape, image = _frame_size(scores, labels, image, spec.image_bands if spec else None)
    image = image and denormalised(image, options)
    return Arranged(Parts(scores, labels, image, valid, heatmaps), layout, shape, nifti_reversed, located)


def _nnunet_case(scores: Raster) -> Raster:
    """On the grid of nnU-Net's own mask. Its 2D cases are volumes of one slice."""
    values = scores.values
    is_flat = values.ndim == 3
    scores = placed_by_mask(scores._replace(values=values[:, None]) if is_flat else scores)
    return scores._replace(values=scores.values[:, 0]) if is_flat and len(scores.values[0]) == 1 else scores


def _partner_shapes(labels: Raster | None, image: Raster | None) -> list[Shape]:
    """The frame sizes that the label, or else the image, can stand for."""
    partner = labels or image
    if partner is None:
        return []
    shapes = mask_shapes(labels) if labels else [view.shape[:-1] for view in image_views(partner)[:2]]
    if partner.is_nifti:
        shapes += [shape[:2] for shape in shapes if shape[2:] == (1,)]
        shapes += [shape[::-1] for shape in shapes]
    return shapes


def _check_channels(
    values: Any, table: ClassTable | None, spec: InputSpec | None, options: Conventions, origin: str
) -> None:
    """Refuse scores whose axes or classes do not fit the model or the class table."""
    count = max(len(values), 2)
    remedy = f" Is --layout {options.layout} right for them?" if options.layout else ""
    if spec and values.ndim == spec.dimensions + 2 and max(values.shape[1], 2) == spec.n_channels:
        problem = f"these {spell_shape(values.shape)} scores look like a batch of frames. Give one frame at a time."
    elif spec and spec.dimensions != values.ndim - 1:
        problem = f"the scores are {values.ndim - 1}D, but the fitting frames are {spec.dimensions}D.{remedy}"
    elif spec and spec.dimensions == 3 and len(values) == 1 and spec.n_channels != count:
        wanted = f"volumes with {spec.n_channels} classes, (classes, D, H, W)"
        problem = f"the scores are {spell_shape(values.shape[1:])}, but the model is for {wanted}."
    elif spec and spec.n_channels != count:
        found = "one channel" if len(values) == 1 else f"{count} classes"
        problem = f"the scores have {found}, but the model has {spec.n_channels} classes."
        problem += remedy or " Use one network's."
    elif table and (listed := table_for(table, count, options.ignore).n_channels) != count:
        problem = f"the scores have {count} classes, but the class table has {listed}."
        if listed > count:
            problem += " Mark rows that are no class of the network in a column named ignore."
    elif count > MAX_CLASSES:
        problem = f"{count:,} classes are above the limit of {MAX_CLASSES:,}. Is --layout right?"
    else:
        return
    raise InputError(f"{origin}: {problem}")


def _frame_size(
    scores: Raster, labels: Raster | None, image: Raster | None, bands: int | None
) -> tuple[Shape | None, Raster | None]:
    """The size of the label, or else of the image; and the image with its bands last."""
    shape = score_size = tuple(scores.values.shape[1:])
    if labels and score_size not in (shapes := mask_shapes(labels)):
        shape = next((shape for shape in shapes if len(shape) == len(score_size)), shapes[0])
    if image:
        pixels: np.ndarray = bands_last(image, len(score_size), [shape], bands)
        if labels and pixels.shape[:-1] != shape:
            sizes = f"{spell_shape(pixels.shape[:-1])}, but {labels.origin} is {spell_shape(shape)}"
            raise InputError(f"{image.origin} is {sizes}. Image and label must have one size.")
        shape, image = pixels.shape[:-1], image._replace(values=pixels)
    if (partner := labels or image) and len(shape) != len(score_size):
        theirs, ours = spell_shape(shape), spell_shape(score_size)
        problem = f"{partner.origin} is {theirs}, but the scores of {scores.origin} are {ours}."
        is_batch = len(score_size) == 3 and len(scores.values) > 1 and score_size[1:] == shape
        raise InputError(
            f"{problem} "
            + ("They are a batch: give one frame at a time." if is_batch else "They must show the same frame.")
        )
    return shape if partner else None, image
