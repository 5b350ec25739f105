"""Deciding what a set of predicted masks holds. Unlike scores, no single mask tells how many classes there are."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import on_host
from segtrust.data.conventions import MASKS, Conventions
from segtrust.data.labels.masks import in_shape, table_colours, used_colours
from segtrust.data.labels.schemes import ClassTable, shown_scheme
from segtrust.data.predicted.signs import refuse_scores, says_scores, shows_mask
from segtrust.data.predicted.softening import mask_shape
from segtrust.data.spec import InputSpec, MaskForm
from segtrust.io.geometry import Raster

_MOST_CLASSES_UNNAMED = 1024


def are_masks(outputs: Iterable[Raster], options: Conventions) -> bool:
    """As the user says, or else if one of these shows a mask and none shows scores."""
    if options.kind == MASKS and says_scores(options):
        raise InputError("--layout, --scale and --threshold are for scores. Leave them out with --kind masks.")
    if options.kind or says_scores(options):
        return options.kind == MASKS
    found = False
    for output in outputs:
        if (shown := shows_mask(output)) is False:
            return False
        found = found or bool(shown) or output.producer == "picture"
    return found


def mask_spec(masks: Iterable[Raster], labels: Iterable[Raster], options: Conventions) -> InputSpec:
    """Enough of a spec to make scores of the masks. Without a class table, the labels' values count as classes too."""
    table, ignore = _of_classes(options.classes), options.ignore or ()
    axes, values, colours = [], set[int](), set[int]()
    for mask in masks:
        mask = mask._replace(values=on_host(mask.values))
        axes.append(len(mask_shape(mask)))
        if len(axes) == 1 and axes[0] not in (2, 3):
            raise InputError(f"{mask.origin}: a mask has two or three axes, but this has {axes[0]}.")
        if len(axes) == 1:
            refuse_scores(mask, axes[0])
        values |= _values(mask)
        colours |= set() if mask.palette is None else used_colours(mask).keys()
        if table and table.scheme == "cityscapes" and not table.ids:
            table = shown_scheme(table, len(table.names), ignore, mask) or table
    values -= {-1, *ignore}
    marks_with_255 = values <= {0, 255} and 255 not in ignore and not (table and len(table.names) > 2)
    if table:
        # Black is in most palettes and most tables, so it proves nothing.
        by_colour = 2 * len(colours & table_colours(table).keys() - {0}) > len(colours - {0})
        form = MaskForm(table.ids if _uses_ids(values, table) else (), by_colour, marks_with_255)
        n_classes = len(table.names)
    else:
        highest = max(values.union(*map(_values, labels), {1}) - {255, *ignore})
        if highest >= _MOST_CLASSES_UNNAMED:
            raise InputError(f"The masks hold values up to {highest}. List the classes and their ids with --classes.")
        form = MaskForm(marks_with_255=marks_with_255 and highest == 1, is_open=highest > 1)
        n_classes = highest + 1 + form.is_open
    options = replace(options, kind=None, classes=_of_classes(options.classes))
    return InputSpec(options, n_classes, max(set(axes), key=axes.count), "first", None, table=table, masks=form)


def structure_spec(names: Sequence[str], options: Conventions) -> InputSpec:
    """The same for a file for each structure. A class table gives their order, and else their names do."""
    table = _of_classes(options.classes) or ClassTable(("background", *sorted(set(names)), "other"))
    form = MaskForm(is_open=options.classes is None, by_structure=True)
    return InputSpec(
        replace(options, kind=None, classes=table), len(table.names), 3, "first", None, table=table, masks=form
    )


def _of_classes(table: ClassTable | None) -> ClassTable | None:
    """Masks have no channels to merge."""
    return table and replace(table, channels=(), regions=())


def _uses_ids(values: set[int], table: ClassTable) -> bool:
    """Networks save either the labels' ids or their own class numbers. They do not predict "unlabelled"."""
    ids = dict(table.ids)
    return not (max(values - {255}, default=0) < len(table.names) and any(ids.get(v, -1) < 0 for v in values - {255}))


def _values(mask: Raster) -> set[int]:
    """Of a colour mask, none."""
    if mask.names is not None:
        return {int(name) for name in mask.names if name.isdecimal()}
    shape = mask_shape(mask)
    values = in_shape(mask, shape)
    if values.shape != shape:
        if (values[..., 1:3] != values[..., :1]).any() and values.shape[-1] > 2:
            return set()
        values = values[..., 0]
    flat = values.ravel("K")
    runs = np.unique(flat[np.append(True, flat[1:] != flat[:-1])]).astype(float)
    return {round(value) for value in runs[np.isfinite(runs)] if value != mask.nodata}
