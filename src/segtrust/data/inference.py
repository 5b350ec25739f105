"""Deciding the InputSpec from a sample of frames, by evidence alone."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from segtrust._runtime.tensors import float_copy
from segtrust.data.arranging import Arranged
from segtrust.data.conventions import NO_BACKGROUND, Conventions, check_background
from segtrust.data.frame import Shape
from segtrust.data.images import as_image
from segtrust.data.labels import masks
from segtrust.data.labels.schemes import ClassTable, shown_scheme, table_for
from segtrust.data.scores.binary import Range, channel_encoding, channel_range
from segtrust.data.scores.kinds import shown_encoding
from segtrust.data.scores.placement import Trial, best_mapping, by_mapping, strides, try_mappings
from segtrust.data.spec import MASK_VALUES, STRIDE, WITH_UNLABELLED, Encoding, InputSpec, Resizing
from segtrust.io.geometry import Raster
from segtrust.io.limits import spell_shape
from segtrust.io.pictures import packed

_FEWEST_FRAMES = 3
"""The commonest reading wins, and three frames outvote one odd file."""
_FRAMES_FOR_A_MAPPING = 8
"""Mappings can differ by a few pixels, so their evidence is summed over more frames."""


class LabelEvidence(NamedTuple):
    """What one label file shows of its values' meaning."""

    origin: str
    scheme: ClassTable | None
    mask_values: str | None
    """Of a binary task: which of 0, 1 and 255 it holds."""
    palette: dict[int, int] | None
    """The index of each colour that it uses."""


class Evidence(NamedTuple):
    """The little that one frame shows of how its set is to be read."""

    origin: str
    n_channels: int
    layout: str
    numbers: Encoding | Range | None
    """A single channel shows only its range. That of all frames together tells its encoding."""
    producer: str | None
    nifti_reversed: bool | None
    in_nifti: bool
    score_size: Shape
    shape: Shape
    """The frame's, or the scores' where no mapping is needed."""
    trials: dict[str, Trial]
    """How well the labels fit the prediction under each mapping, if one is to be found."""
    labels: LabelEvidence | None
    image: tuple[int, str, float] | None
    """Its bands, its type, and its largest magnitude."""


def evidence_of(frame: Arranged, options: Conventions, stored: InputSpec | None = None) -> Evidence:
    """With a `stored` spec, only what another set of labels can change."""
    scores, labels, image = frame.parts[:3]
    n_channels = max(len(scores.values), 2)
    numbers = _numbers(scores, options) if stored is None else None
    shape = frame.shape if frame.shape and not frame.located.placement else frame.score_size
    about_labels, trials = None, {}
    if labels and frame.shape:
        values = masks.in_shape(labels, frame.shape)
        first_band = values if values.shape == frame.shape else values[..., 0]
        if labels.names is None:  # The values of a labelling tool's mask say nothing of ids.
            table = stored.table if stored else options.classes
            about_labels = _label_evidence(labels, first_band, n_channels, table, options)
        if shape != frame.score_size and not (options.mapping or options.size == shape or scores.producer == "nnunet"):
            is_colour = values.shape != frame.shape and values.shape[-1] >= 3
            trials = try_mappings(scores.values, packed(values) if is_colour else first_band)
    about_image = None
    if image and stored is None:
        pixels = as_image(image, _known_pixels(frame), None)
        about_image = pixels.shape[-1], pixels.dtype.name, max(float(pixels.max()), -float(pixels.min()))
    in_nifti = frame.located.geometry is not None and frame.located.geometry.format == "nifti"
    return Evidence(
        scores.origin,
        n_channels,
        frame.layout,
        numbers,
        scores.producer,
        frame.nifti_reversed,
        in_nifti,
        frame.score_size,
        shape,
        trials,
        about_labels,
        about_image,
    )


def _numbers(scores: Raster, options: Conventions) -> Encoding | Range | None:
    if scores.valid is not None:
        scores = scores._replace(valid=scores.valid.reshape(scores.values.shape[1:]))
    if len(scores.values) == 1:
        return channel_range(float_copy(scores.values[0]), scores)
    return shown_encoding(scores, options)


def _label_evidence(
    labels: Raster, values: np.ndarray, n_channels: int, table: ClassTable | None, options: Conventions
) -> LabelEvidence:
    is_binary = n_channels == 2 or (table and len(table.names) == 2)
    return LabelEvidence(
        labels.origin,
        shown_scheme(table, n_channels, options.ignore, labels),
        masks.shown_mask_values(values, options.ignore) if is_binary else None,
        None if labels.palette is None else masks.used_colours(labels),
    )


def _known_pixels(frame: Arranged) -> np.ndarray | None:
    """Where the image is finite. Reading the frame will say if it should be so elsewhere too."""
    image = frame.parts.image
    assert image is not None
    known = np.isfinite(image.values).all(-1) if image.values.dtype.kind == "f" else None
    if image.valid is None:
        return known
    return image.valid.reshape(image.values.shape[:-1]) & (True if known is None else known)


def is_enough(sample: Sequence[Evidence]) -> bool:
    """Whether no question is open that more frames could settle."""
    last, labels = sample[-1], [each.labels for each in sample if each.labels]
    open_questions = (
        last.n_channels == 2 and labels and all(each.mask_values != WITH_UNLABELLED for each in labels),  # What is 255?
        any(each.palette is not None for each in labels),  # Does each colour keep its index?
        last.in_nifti and all(each.nifti_reversed is None for each in sample),  # Which order have the axes?
        isinstance(last.numbers, Range) and last.numbers.low >= 0,  # Which number stands for 1?
        last.shape != last.score_size and len(sample) < _FRAMES_FOR_A_MAPPING,
    )
    return len(sample) >= _FEWEST_FRAMES and not any(open_questions)


def infer_spec(sample: Sequence[Evidence], options: Conventions) -> InputSpec:
    """What the user said, completed by what the sample shows."""
    n_channels, axes = _commonest((each.n_channels, len(each.shape)) for each in sample)
    sample = [each for each in sample if (each.n_channels, len(each.shape)) == (n_channels, axes)]
    table = options.classes and table_for(options.classes, n_channels, options.ignore)
    n_classes = len(table.names) if table else n_channels
    background = options.background
    check_background(background, n_classes)
    if background is None:
        is_named = table is not None and table.names[0].strip("_").casefold() == "background"
        from_nnunet = any(each.producer == "nnunet" for each in sample)
        background = 0 if n_classes == 2 or axes == 3 or from_nnunet or is_named else NO_BACKGROUND
    images = [each.image for each in sample if each.image]
    spec = InputSpec(
        options,
        n_classes,
        axes,
        _commonest(each.layout for each in sample),
        _encoding(sample, options),
        nifti_reversed=_commonest(each.nifti_reversed for each in sample),
        table=table,
        background=None if background < 0 else int(background),
        image_bands=max((bands for bands, _, _ in images), default=None),
        image_type=_commonest(kind for _, kind, _ in images),
        image_peak=max((peak for _, _, peak in images), default=None),
    )
    return _with_labels(replace(spec, resizing=_resizing(sample, options)), sample)


def for_other_labels(spec: InputSpec, sample: Sequence[Evidence]) -> InputSpec:
    """A stored spec for another labelled set, which may have been resized and labelled in its own way."""
    if any(each.trials for each in sample) and (spec.resizing is None or len(sample) >= _FEWEST_FRAMES):
        spec = replace(spec, resizing=_resizing(sample, spec.options, spec.resizing))
    return _with_labels(spec, sample)


def _with_labels(spec: InputSpec, sample: Sequence[Evidence]) -> InputSpec:
    """The spec with what these frames' label values mean."""
    labels = [each.labels for each in sample if each.labels]
    if not labels:
        return spec
    # One mask with Cityscapes' labelIds speaks for all.
    table = max((each.scheme for each in labels if each.scheme), key=lambda each: len(each.ids), default=spec.table)
    shown = {each.mask_values for each in labels}
    if spec.mask_values == WITH_UNLABELLED:  # Other labels may just have no unlabelled pixel.
        shown.add(WITH_UNLABELLED)
    mask_values = next((values for values in MASK_VALUES if values in shown), spec.mask_values)
    palettes = [each for each in labels if each.palette is not None]
    used = {colour for each in palettes for colour in each.palette or ()}
    by_colour = masks.lists_colours(table, used)
    indices: dict[int, int] = {}
    for each in () if by_colour else palettes:
        indices = masks.check_palettes([indices, each.palette or {}], each.origin)
    return replace(
        spec, table=table, mask_values=mask_values, by_palette_colour=by_colour, palette=tuple(indices.items())
    )


def _encoding(sample: Sequence[Evidence], options: Conventions) -> Encoding:
    if spans := [each.numbers for each in sample if isinstance(each.numbers, Range)]:
        floats = _commonest(span.floats for span in spans)
        spans = [span for span in spans if span.floats == floats]
        widest = max(spans, key=lambda span: span.high)
        return channel_encoding(widest._replace(low=min(span.low for span in spans)), None, options)
    return _commonest(each.numbers for each in sample) or Encoding(options.kind or "logits")


def _resizing(sample: Sequence[Evidence], options: Conventions, known: Resizing | None = None) -> Resizing | None:
    """None unless most frames have another size than their scores: a single one is more likely a wrong file."""
    resized = [each for each in sample if each.shape != each.score_size]
    if 2 * len(resized) <= len(sample) and not (options.mapping and resized):
        return known
    first, trials = resized[0], [each.trials for each in resized if each.trials]
    if options.mapping or options.size:
        mapping = options.mapping or "resize"
    elif trials and sorted(first.shape) != sorted(first.score_size):
        sizes = f"the scores are {spell_shape(first.score_size)}, but the frame is {spell_shape(first.shape)}"
        mapping = best_mapping(trials, f"{first.origin}: {sizes}.", known.mapping if known else STRIDE)
    else:
        mapping = STRIDE  # Reading a frame that has none will ask for the mapping.
    zoom = None
    if mapping == STRIDE:
        zoom = _commonest(strides(each.score_size, each.shape) for each in resized)
    elif mapping.startswith(("pad", "crop")) and (placement := by_mapping(mapping, first.score_size, first.shape)):
        zoom = tuple(np.divide(placement.size, first.score_size).tolist())
    sizes_seen = {(each.score_size, each.shape) for each in resized}
    return Resizing(mapping, zoom, *sizes_seen.pop()) if len(sizes_seen) == 1 else Resizing(mapping, zoom)


def _commonest(values: Iterable[Any]) -> Any:
    """The commonest value that is not None."""
    counts = Counter(value for value in values if value is not None)
    return max(counts, key=counts.__getitem__, default=None)
