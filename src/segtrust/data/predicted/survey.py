"""Deciding what a set of predicted masks holds. Unlike scores, no single mask tells how many classes there are."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import on_host
from segtrust.data.conventions import MASKS, Conventions
from segtrust.data.labels.masks import in_shape, lists_colours, run_starts, used_colours
from segtrust.data.labels.schemes import ClassTable, shown_scheme
from segtrust.data.predicted.signs import Shown, refuse_scores, says_scores, what_it_shows
from segtrust.data.predicted.softening import mask_shape
from segtrust.data.scores.kinds import SAY_KIND
from segtrust.data.spec import InputSpec, MaskForm
from segtrust.io.geometry import Raster

_MOST_CLASSES_UNNAMED = 1024
"""Each value up to the highest becomes a class. Higher ones are more likely sparse ids, which need a table."""


def are_masks(outputs: Iterable[Raster], options: Conventions) -> bool:
    """As the user says, or else if one of these shows a mask and none shows scores."""
    if options.kind == MASKS and says_scores(options):
        raise InputError("--layout, --scale and --threshold are for scores. Leave them out with --kind masks.")
    if options.kind or says_scores(options):
        return options.kind == MASKS
    found, unclear = False, None
    for output in outputs:
        if (shown := what_it_shows(output)) is Shown.SCORES:
            return False
        # Other frames that look like masks do not settle this: so do faint frames of quantised scores.
        if shown is Shown.TERRACES and not _needs_classes(output, options.classes):
            unclear = output
        found = found or shown is not Shown.BLANK or output.producer == "picture"
    if unclear:
        raise InputError(
            f"{unclear.origin}: these whole numbers rise in flat steps, so they may be predicted classes or scores. "
            f"Say which with {SAY_KIND}: masks, logits, or probabilities with their --scale."
        )
    return found


def _needs_classes(output: Raster, table: ClassTable | None) -> bool:
    """Whether no axis of the output can hold the table's classes, so that its values must."""
    shape = output.values.shape
    return table is not None and table.n_channels > 2 and (len(shape) == 2 or table.n_channels not in shape)


def mask_spec(masks: Iterable[Raster], labels: Iterable[Raster], options: Conventions) -> InputSpec:
    """Enough of a spec to make scores of the masks. Without a class table, the labels' values count as classes too."""
    table, ignore = _without_channels(options.classes), options.ignore or ()
    axes, values, colours = [], set[int](), set[int]()
    for mask in masks:
        mask = mask._replace(values=on_host(mask.values))
        axes.append(len(mask_shape(mask)))
        if len(axes) == 1:
            if axes[0] not in (2, 3):
                raise InputError(f"{mask.origin}: a mask has two or three axes, but this has {axes[0]}.")
            refuse_scores(mask, axes[0])
        values |= _values_in(mask)
        colours |= set() if mask.palette is None else used_colours(mask).keys()
        if table and table.scheme == "cityscapes" and not table.ids:
            table = shown_scheme(table, len(table.names), ignore, mask) or table
    values -= {-1, *ignore}
    marks_with_255 = values <= {0, 255} and 255 not in ignore and not (table and len(table.names) > 2)
    if table:
        form = MaskForm(table.ids if _uses_ids(values, table) else (), lists_colours(table, colours), marks_with_255)
        n_classes = len(table.names)
    else:
        highest = max(values.union(*map(_values_in, labels), {1}) - {255, *ignore})
        if highest >= _MOST_CLASSES_UNNAMED:
            raise InputError(f"The masks hold values up to {highest}. List the classes and their ids with --classes.")
        form = MaskForm(marks_with_255=marks_with_255 and highest == 1, is_open=highest > 1)
        n_classes = highest + 1 + form.is_open
    options = replace(options, kind=None, classes=_without_channels(options.classes))
    return InputSpec(options, n_classes, max(set(axes), key=axes.count), "first", None, table=table, masks=form)


def structure_spec(names: Sequence[str], options: Conventions) -> InputSpec:
    """The same for a file for each structure. A class table gives their order, and else their names do."""
    table = _without_channels(options.classes) or ClassTable(("background", *sorted(set(names)), "other"))
    form = MaskForm(is_open=options.classes is None, by_structure=True)
    return InputSpec(
        replace(options, kind=None, classes=table), len(table.names), 3, "first", None, table=table, masks=form
    )


def _without_channels(table: ClassTable | None) -> ClassTable | None:
    """Masks have no channels to merge."""
    return table and replace(table, channels=(), regions=())


def _uses_ids(values: set[int], table: ClassTable) -> bool:
    """Networks save either the labels' ids or their own class numbers. They do not predict "unlabelled"."""
    ids, used = dict(table.ids), values - {255}
    may_be_class_numbers = max(used, default=0) < len(table.names)
    return not may_be_class_numbers or all(ids.get(value, -1) >= 0 for value in used)


def _values_in(mask: Raster) -> set[int]:
    """The values that a mask holds. A colour mask has none."""
    if mask.names is not None:
        return {int(name) for name in mask.names if name.isdecimal()}
    shape = mask_shape(mask)
    values = in_shape(mask, shape)
    if values.shape != shape:
        if (values[..., 1:3] != values[..., :1]).any() and values.shape[-1] > 2:
            return set()
        values = values[..., 0]
    flat = values.ravel("K")
    runs = np.unique(flat[run_starts(flat)]).astype(float)
    return {round(value) for value in runs[np.isfinite(runs)] if value != mask.nodata}
