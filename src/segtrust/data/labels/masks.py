"""Label masks to classes: ids, colours, ignore values and binary masks."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from segtrust._kernels.jit import kernel, read_only
from segtrust._runtime.errors import InputError
from segtrust.data.frame import UNLABELLED, Shape
from segtrust.data.labels.named import from_names
from segtrust.data.labels.schemes import ClassTable
from segtrust.data.spec import OBJECT_IS_1, OBJECT_IS_255, WITH_UNLABELLED, InputSpec
from segtrust.io.geometry import Raster
from segtrust.io.pictures import packed

_STRAY = UNLABELLED - 1
"""In a look-up table: a value that is neither a class nor unlabelled."""
_ONLY_255 = "255"
"""A binary task's mask that is all object, or all unlabelled."""
_ROUNDING = 0.01
"""How far a float label may be from a whole number."""
_SMOOTHED_VALUES = 8
"""A binary mask with more stray values than this was probably smoothed."""
_MOST_LISTED = 4


def mask_shapes(mask: Raster) -> list[Shape]:
    """The frame sizes that a mask can stand for, the likeliest first."""
    shape = mask.values.shape
    if mask.layout == "last":
        return [shape[:-1]]
    if mask.layout == "first":
        return [shape[1:]]
    shapes = [shape]
    while len(shape) > 2 and 1 in (shape[0], shape[-1]):
        shapes.append(shape := shape[1:] if shape[0] == 1 else shape[:-1])
    if len(shape) == 3 and shape[-1] in (3, 4) and mask.values.dtype == np.uint8 and not mask.is_nifti:
        shapes.append(shape[:-1])
    return shapes


def as_classes(labels: Raster, shape: Shape, spec: InputSpec) -> np.ndarray:
    """Each pixel's class or UNLABELLED, as C-ordered int16, whichever way the mask stores them."""
    if labels.names is not None:
        return from_names(labels, spec).reshape(shape)
    values, origin, table, ignore = in_shape(labels, shape), labels.origin, spec.table, spec.options.ignore
    if labels.palette is not None and spec.by_palette_colour:
        values = labels.palette.take(values, 0, mode="clip")
    elif labels.palette is not None and spec.palette:
        check_palettes([dict(spec.palette), used_colours(labels)], origin)
    if values.shape != shape:
        if (classes := _from_colours(values, table, ignore, origin)) is not None:
            return _unlabelled_outside(classes, labels.valid)
        values = values[..., 0]
    values = _whole_numbers(values, _has_label(labels, values, spec), origin)
    if table and table.ids:
        return _from_ids(values, table, ignore or (), origin)
    if spec.masks and spec.masks.is_open and values.max() >= spec.n_classes:
        values = np.where(np.isin(values, (255, *(ignore or ()))), values, values.clip(max=spec.n_classes - 1))
    if spec.n_classes == 2 and spec.mask_values != WITH_UNLABELLED:
        values = _with_object_as_1(values, spec.mask_values, ignore, origin)
    if ignore is None:
        ignore = (255,) if spec.n_classes <= 255 else ()
    return _from_indices(values, spec.n_classes, ignore, origin)


def _with_object_as_1(values: np.ndarray, usual: str | None, ignore: tuple[int, ...] | None, origin: str) -> np.ndarray:
    """A binary task's mask, in which 255 may be the object. It must not contradict the set's `usual` values."""
    shown = shown_mask_values(values, ignore)
    if shown in (OBJECT_IS_255, _ONLY_255):
        if usual == OBJECT_IS_1:
            raise InputError(
                f"{origin}: this mask holds 255, while others mark the object with 1. If 255 means unlabelled, pass "
                "--ignore 255 (ignore= in Python); if it is the object, save all masks in the same way."
            )
        return np.where(values == 255, 1, values) if OBJECT_IS_255 in (usual, shown) else values
    if (shown, usual) == (WITH_UNLABELLED, OBJECT_IS_255):
        raise InputError(
            f"{origin}: this mask holds both 1 and 255, while others mark the object with 255. If 255 means "
            "unlabelled, pass --ignore 255 (ignore= in Python); if it is the object, threshold the mask again."
        )
    return values


def in_shape(labels: Raster, shape: Shape) -> np.ndarray:
    """The mask's values as (*shape), or with several bands as (*shape, bands)."""
    values = labels.values
    if values.shape == shape:
        return values
    values = (np.moveaxis(values, 0, -1) if labels.layout == "first" else values).reshape(*shape, -1)
    return values if values.shape[-1] > 1 else values[..., 0]


def shown_mask_values(values: np.ndarray, ignore: tuple[int, ...] | None) -> str | None:
    """Which of 0, 1 and 255 a binary task's mask shows, as far as that tells how its set marks the object."""
    has_255 = 255 not in (ignore or ()) and (values == 255).any()
    if (values == 1).any():
        return WITH_UNLABELLED if has_255 else OBJECT_IS_1
    if not has_255:
        return None
    return OBJECT_IS_255 if (values == 0).any() else _ONLY_255


def used_colours(labels: Raster) -> dict[int, int]:
    """The index of each colour that a palette mask uses, by the packed colour. One with several indices is left out."""
    assert labels.palette is not None
    used = np.flatnonzero(np.bincount(labels.values.ravel()))
    colours = packed(labels.palette.take(used, 0, mode="clip")).tolist()
    return {colour: index for colour, index in zip(colours, used.tolist(), strict=True) if colours.count(colour) == 1}


def check_palettes(palettes: Sequence[dict[int, int]], origin: str) -> dict[int, int]:
    """The masks' `used_colours` in one, if each colour has the same index in all."""
    joined: dict[int, int] = {}
    for palette in palettes:
        for colour, index in palette.items():
            if joined.setdefault(colour, index) != index:
                raise InputError(
                    f"{origin}: the colour {tuple(colour.to_bytes(3))} has the index {index} in one palette mask and "
                    f"{joined[colour]} in another. Say which colour is which class with --classes (classes= in Python)."
                )
    return joined


def table_colours(table: ClassTable) -> dict[int, int]:
    """The class of each packed colour."""
    rows = [*table.other_colours, *((*colour, c) for c, colour in enumerate(table.colours))]
    if len(set(table.colours)) < len(table.colours):
        rows = [row for row in rows if table.colours.count(row[:3]) < 2]  # A shared colour tells nothing.
    return {r << 16 | g << 8 | b: c for r, g, b, c in rows}


def lists_colours(table: ClassTable | None, used: set[int]) -> bool:
    """Whether the table has most of these packed colours. Black is in most palettes and tables, and proves nothing."""
    telling = used - {0}
    return table is not None and bool(table.colours) and 2 * len(telling & table_colours(table).keys()) > len(telling)


def run_starts(flat: np.ndarray) -> np.ndarray:
    """Where each run of equal values begins. Masks have far fewer runs than pixels."""
    return np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))


def _has_label(labels: Raster, values: np.ndarray, spec: InputSpec) -> np.ndarray | None:
    """A file's nodata value is unlabelled unless it is a class: masks often inherit it from their image's profile."""
    nodata, valid = labels.nodata, None if labels.valid is None else labels.valid.reshape(values.shape)
    if spec.table and spec.table.ids:
        is_class = nodata in dict(spec.table.ids)
    else:
        is_class = nodata in range(spec.n_classes) or (nodata, spec.mask_values) == (255, OBJECT_IS_255)
    if nodata is None or is_class:
        return valid
    has_label = ~np.isnan(values) if np.isnan(nodata) else values != nodata
    return has_label if valid is None else has_label & valid


def _unlabelled_outside(classes: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    return classes if valid is None else np.where(valid.reshape(classes.shape), classes, np.int16(UNLABELLED))


def _whole_numbers(values: np.ndarray, valid: np.ndarray | None, origin: str) -> np.ndarray:
    """Integers, with UNLABELLED where the file has no data."""
    if values.dtype.kind == "f":
        values = _unlabelled_outside(values, valid)
        rounded = np.rint(values)
        with np.errstate(invalid="ignore"):
            whole = (np.abs(values - rounded) < _ROUNDING) & (np.abs(rounded) < np.float32(2**31))
        if not whole.all():
            raise InputError(
                f"{origin}: labels must be whole numbers, but one is {values[~whole][0]:.4g}. "
                "If the mask was resized, do that again with nearest-neighbour interpolation."
            )
        return rounded.astype(np.int32)
    return _unlabelled_outside(values.view(np.uint8) if values.dtype == bool else values, valid)


def _from_indices(values: np.ndarray, n_classes: int, ignore: tuple[int, ...], origin: str) -> np.ndarray:
    """Classes from a mask in which each value is its class."""
    if values.dtype == np.uint8 and (classes := _from_bytes(values, _index_table(n_classes, ignore))) is not None:
        return classes
    low, high = (0 if values.dtype.kind == "u" else int(values.min())), int(values.max())
    classes = values.astype(np.int16, order="C")
    for value in ignore:
        if low <= value <= high:
            classes |= -(values == value).view(np.int8)  # All bits set is UNLABELLED. Twice as quick as a masked store.
    if low < -(2**15) or high >= 2**15:  # The cast wrapped round, so only the original values can be trusted.
        is_valid = bool(np.isin(values, [*range(-1, n_classes), *ignore]).all())
    else:
        is_valid = (high < n_classes or classes.max() < n_classes) and (
            low >= UNLABELLED or classes.min() >= UNLABELLED
        )
    if is_valid:
        return classes
    strays = np.setdiff1d(values, [*range(-1, n_classes), *ignore]).tolist()
    if n_classes == 2 and high == 255 and len(strays) > _SMOOTHED_VALUES:
        advice = "It looks like a binary mask that was smoothed or stored as JPEG: threshold it again."
    elif len(strays) > 1 and 0 < strays[0] < 255:
        advice = "If the labels use other ids, map them with --classes; --ignore marks values as unlabelled."
    else:
        advice = f"If it means unlabelled, pass --ignore {strays[0]} (ignore= in Python)."
        if strays[0] == n_classes:
            advice += " If the labels are shifted by one, map their ids with --classes."
    raise InputError(f"{origin}: the label holds {_listed(strays)}, but the classes are 0 to {n_classes - 1}. {advice}")


def _from_ids(values: np.ndarray, table: ClassTable, ignore: tuple[int, ...], origin: str) -> np.ndarray:
    """Classes from a mask of the table's ids. Later entries of `known` win."""
    known = {-1: UNLABELLED} if ignore else {-1: UNLABELLED, 255: UNLABELLED}
    known |= dict(table.ids) | dict.fromkeys(ignore, UNLABELLED)
    classes, strays = _looked_up(values, known)
    if strays:
        raise InputError(
            f"{origin}: the label holds {_listed(strays)}, which {table.scheme or 'the class table'} lacks. "
            "Choose another with --classes, or mark such values as unlabelled with --ignore."
        )
    return classes


def _from_colours(
    bands: np.ndarray, table: ClassTable | None, ignore: tuple[int, ...] | None, origin: str
) -> np.ndarray | None:
    """Classes by colour, or None for a grey mask that was merely saved with several bands."""
    if bands.shape[-1] == 2:  # Grey and alpha.
        return None
    strays: list[int] = []
    is_colour = bands.shape[-1] <= 4 and bands.dtype == np.uint8
    if table and table.colours and is_colour:
        classes, strays = _looked_up(packed(bands), table_colours(table))
        if not strays:
            return _unlabelled_outside(classes, ~np.isin(classes, ignore) if ignore else None)
    if bands.shape[-1] <= 4 and (bands[..., 1:3] == bands[..., :1]).all():
        return None
    if not is_colour:
        raise InputError(f"{origin}: a label has one band or is RGB, but this has {bands.shape[-1]} of {bands.dtype}.")
    if not strays:
        raise InputError(
            f"{origin}: this is a colour mask. Say which colour is which class with --classes (classes= in Python): "
            "cityscapes, camvid, voc, or a table with the columns name, r, g, b."
        )
    colours = _listed([tuple(stray.to_bytes(3)) for stray in strays])
    raise InputError(
        f"{origin}: the mask has the colour {colours}, which is no single class's in the table. "
        "Add it to the table; if the mask was resized or compressed, save it again without smoothing."
    )


def _looked_up(values: np.ndarray, known: dict[int, int]) -> tuple[np.ndarray, list[int]]:
    """Each value's class, and the values that have none."""
    if values.dtype == np.uint8 and (classes := _from_bytes(values, _byte_table(known))) is not None:
        return classes, []
    flat = values.ravel()
    starts = run_starts(flat)
    distinct, which = np.unique(flat[starts], return_inverse=True)
    classes = np.array([known.get(value, UNLABELLED) for value in distinct.tolist()], np.int16)
    strays = [value for value in distinct.tolist() if value not in known]
    return np.repeat(classes[which], np.diff(starts, append=len(flat))).reshape(values.shape), strays


def _byte_table(known: dict[int, int]) -> np.ndarray:
    return np.array([known.get(value, _STRAY) for value in range(256)], np.int16)


@lru_cache(16)
def _index_table(n_classes: int, ignore: tuple[int, ...]) -> np.ndarray:
    return _byte_table({c: c for c in range(n_classes)} | dict.fromkeys(ignore, UNLABELLED))


def _from_bytes(values: np.ndarray, table: np.ndarray) -> np.ndarray | None:
    """Each byte's class, or None if one has none. Most masks are bytes, and NumPy would index with eight each."""
    classes = np.empty(values.shape, np.int16)
    return classes if _translate(read_only(values.ravel()), table, classes.ravel()) else None


@kernel
def _translate(values: np.ndarray, table: np.ndarray, into: np.ndarray) -> bool:
    lowest = np.int16(0)
    for i in range(len(values)):
        into[i] = table[values[i]]
    for i in range(len(into)):
        lowest = min(lowest, into[i])
    return bool(lowest > _STRAY)


def _listed(values: list) -> str:
    more = len(values) - _MOST_LISTED
    return ", ".join(map(str, values[:_MOST_LISTED])) + (f" and {more} more" if more > 0 else "")
