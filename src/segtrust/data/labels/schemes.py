"""Class tables: the names of the network's classes, and the ids and colours that stand for them in label files."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.data.labels.class_files import Row, read_rows
from segtrust.io.files import exists
from segtrust.io.geometry import Raster
from segtrust.io.limits import MAX_CLASSES

SCHEMES = ("cityscapes", "cityscapes-labelids", "camvid", "voc", "ade20k")
VOID = re.compile(r"_*(void|unlabell?ed|ignored?|no[ _-]?data|unknown|undefined)_*", re.IGNORECASE)
_ONLY_LABEL_IDS = range(19, 34)
"""Cityscapes' labelIds run to 33, and its trainIds to 18."""


@dataclass(frozen=True)
class ClassTable:
    """The network's classes, and what stands for each in label files."""

    names: tuple[str, ...]
    """One for each class, in the order of the scores."""
    colours: tuple[tuple[int, ...], ...] = ()
    """One for each class, or none."""
    ids: tuple[tuple[int, int], ...] = ()
    """(label value, class or -1 for unlabelled). If there are none, each value is its class."""
    other_colours: tuple[tuple[int, ...], ...] = ()
    """(red, green, blue, class or -1): further colours of label masks."""
    scheme: str | None = None
    """The name of a built-in table."""
    channels: tuple[int, ...] = ()
    """The class of each of the network's channels, if several share one."""
    regions: tuple[tuple[int, ...], ...] = ()
    """If channel i is the sigmoid of a region, which class i + 1 is named after: the classes in each class's region."""

    @property
    def n_channels(self) -> int:
        """Those of the network. With regions, the background has none. A single channel counts as two."""
        return max(len(self.channels) or len(self.names) - bool(self.regions), 2)

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "ClassTable":
        """Take back a stored table that may be hostile."""
        names, scheme = tuple(state["names"]), state["scheme"]
        keys = ("colours", "ids", "other_colours", "regions")
        colours, ids, others, regions = (tuple(map(tuple, state[key])) for key in keys)
        channels = tuple(state["channels"])

        def within(rows: tuple[Any, ...], *ranges: range) -> bool:
            return all(type(v) is int and v in span for row in rows for v, span in zip(row, ranges, strict=True))

        byte, classes = range(256), range(-1, len(names))
        if not (
            2 <= len(names) <= MAX_CLASSES
            and all(isinstance(name, str) and name.encode() for name in names)
            and (scheme is None or isinstance(scheme, str))
            and len(colours) in (0, len(names))
            and within(colours, byte, byte, byte)
            and within(ids, range(-(2**31), 2**31), classes)
            and within(others, byte, byte, byte, classes)
            and all(type(c) is int and 0 <= c < len(names) for row in (channels, *regions) for c in row)
            and len(set(channels)) in (0, len(names))
            and len(regions) in (0, len(names))
        ):
            raise ValueError("bad class table")
        return cls(names, colours, ids, others, scheme, channels, regions)


def class_table(classes: Any) -> ClassTable:
    """The table that a scheme's name, a file or a list of names stands for."""
    if isinstance(classes, ClassTable):
        return classes
    if not isinstance(classes, str | os.PathLike):
        if not isinstance(classes, list | tuple | np.ndarray) or not all(isinstance(n, str) and n for n in classes):
            raise InputError("classes must be a scheme's name, a class table's path, or a list of names.")
        return _from_rows([Row(str(name), None, None, None) for name in classes], "classes")
    if isinstance(classes, str) and (name := classes.casefold()) in SCHEMES:
        return _scheme(name)
    if not exists(classes):
        raise InputError(f"{classes}: this is neither a file nor one of the schemes {', '.join(SCHEMES)}.")
    return _from_rows(read_rows(classes), str(classes))


@cache
def _scheme(name: str) -> ClassTable:
    family = name.removesuffix("-labelids")
    table = _from_rows(read_rows(Path(__file__).parent / "builtin" / f"{family}.csv"), name)
    # Cityscapes masks hold trainIds, which are the classes themselves, until they show otherwise.
    return replace(table, scheme=family, ids=() if name == "cityscapes" else table.ids)


def _from_rows(rows: list[Row], origin: str) -> ClassTable:
    if any(row.region is not None for row in rows):
        return _from_regions(rows, origin)
    channels, merges = _merged(rows, _channels(rows, origin))
    classes: dict[int, Row] = {}
    ids: dict[int, int] = {}
    for row, channel in zip(rows, channels, strict=True):
        if channel >= 0:
            classes.setdefault(channel, row)
        if row.id is not None and ids.setdefault(row.id, channel) != channel:
            raise InputError(
                f"{origin}: the id {row.id} stands for two classes. Give each its own, or to merge them, add a column "
                "named channel with the network's number for each."
            )
    if not 2 <= len(classes) <= MAX_CLASSES or max(classes) >= len(classes):
        found = ", ".join(map(str, sorted(classes)[:30])) or "none"
        raise InputError(f"{origin}: a table needs 2 to {MAX_CLASSES} classes, from 0 without gaps. It has {found}.")
    firsts = [classes[channel] for channel in range(len(classes))]
    colours = tuple(row.colour for row in firsts if row.colour)
    if 0 < len(colours) < len(firsts):
        raise InputError(f"{origin}: {next(row.name for row in firsts if not row.colour)} has no colour, as others do.")
    others = {
        (*row.colour, c) for row, c in zip(rows, channels, strict=True) if row.colour and row.colour not in colours
    }
    plain = all(value == channel for value, channel in ids.items())
    return ClassTable(
        tuple(row.name for row in firsts),
        colours,
        () if plain else tuple(ids.items()),
        tuple(sorted(others)),
        None,
        merges,
    )


def _merged(rows: list[Row], channels: list[int]) -> tuple[list[int], tuple[int, ...]]:
    """Each row's class, and each channel's if they differ: channels that the table gives one id are one class."""
    first_with_id: dict[int, int] = {}
    joined = sorted(set(channels) - {-1})
    if joined != list(range(len(joined))):  # The gap is reported later.
        return channels, ()
    for row, channel in sorted(zip(rows, channels, strict=True), key=lambda pair: pair[1]):
        if channel >= 0 and row.channel is not None and row.id is not None:
            joined[channel] = min(joined[channel], joined[first_with_id.setdefault(row.id, channel)])
    kept = sorted(set(joined))
    if len(kept) == len(joined):
        return channels, ()
    classes = tuple(map(kept.index, joined))
    return [classes[channel] if channel >= 0 else -1 for channel in channels], classes


def _from_regions(rows: list[Row], origin: str) -> ClassTable:
    """nnU-Net's regions, in the order in which it paints them. A label's class is the last region that holds it."""
    regions = [row for row in rows if row.region is not None]
    ids = {row.id: -1 if row.channel == -1 else 0 for row in rows if row.region is None and row.id is not None}
    ids |= {value: c for c, row in enumerate(regions, 1) for value in row.region or ()}
    members = [tuple(sorted({ids[value] for value in row.region or ()})) for row in regions]
    if any(c not in inside for c, inside in enumerate(members, 1)):
        raise InputError(f"{origin}: later regions cover an earlier one wholly. List the outer regions first.")
    names = ("background", *(row.name for row in regions))
    return ClassTable(names, ids=tuple(ids.items()), regions=((0,), *members))


def _channels(rows: list[Row], origin: str) -> list[int]:
    """Each row's class: as it says, or else by the order of the ids, or else by that of the rows. -1 is unlabelled."""
    if any(row.channel not in (None, -1) for row in rows):
        # Cityscapes' trainIds use 255 for unlabelled. In a table that long, it is a class.
        unlabelled = (None, 255) if len(rows) <= 255 else (None,)
        return [-1 if row.channel in unlabelled else max(row.channel or 0, -1) for row in rows]
    kept = [i for i, row in enumerate(rows) if row.channel is None and (row.id or 0) >= 0]
    ids = [rows[i].id or 0 for i in kept]
    ordinary = [value for value in ids if value != 255]
    if ordinary != sorted(ordinary) and max(ordinary) - min(ordinary) > len(ids):
        raise InputError(
            f"{origin}: the ids are neither consecutive nor in order, so it is unclear which is the network's first "
            "class. Sort the rows, or add a column named channel."
        )
    rank = {i: channel for channel, (_, i) in enumerate(sorted(zip(ids, kept, strict=True)))}
    return [rank.get(i, -1) for i in range(len(rows))]


def table_for(table: ClassTable, n_classes: int, ignore: Sequence[int] | None) -> ClassTable:
    """The table as it applies to a network of so many classes."""
    is_too_long = len(table.names) > n_classes and not (table.regions or table.channels)
    return _without_void(table, n_classes, ignore or (255,)) if is_too_long else table


def shown_scheme(
    table: ClassTable | None, n_classes: int, ignore: Sequence[int] | None, labels: Raster
) -> ClassTable | None:
    """Cityscapes' labelIds or trainIds, if this label file's name or values show which it holds."""
    name, values = os.path.basename(labels.origin).casefold(), labels.values
    is_named = table is None and n_classes == 19 and ("_gtfine_" in name or "_gtcoarse_" in name)
    if not (is_named or table and table.scheme == "cityscapes"):
        return None
    if labels.layout != "last":
        has_ids = any((values == value).any() for value in _ONLY_LABEL_IDS if value not in (ignore or ()))
        if has_ids or "_labelids" in name and not (values == 255).any():
            return _scheme("cityscapes-labelids")
        is_named = is_named or "trainids" in name or bool((values == 255).any())
    return _scheme("cityscapes") if is_named else None


def _without_void(table: ClassTable, count: int, ignore: Sequence[int]) -> ClassTable:
    """Tables list "unlabelled" like a class. It is none if the network's classes are just the other rows."""
    ids = table.ids or tuple((c, c) for c in range(len(table.names)))
    void = {c for value, c in ids if value in ignore}
    void |= {c for c, name in enumerate(table.names) if VOID.fullmatch(name)}
    kept = [c for c in range(len(table.names)) if c not in void]
    if len(kept) != count:
        return table
    new = {old: channel for channel, old in enumerate(kept)}
    others = (*table.other_colours, *((*colour, -1) for c, colour in enumerate(table.colours) if c in void))
    return ClassTable(
        tuple(table.names[c] for c in kept),
        tuple(colour for c, colour in enumerate(table.colours) if c in new),
        tuple((value, new.get(c, -1)) for value, c in ids),
        tuple((*row[:3], new.get(row[3], -1)) for row in others),
    )


def distinct_colours(count: int) -> np.ndarray:
    """(count, 3) uint8 from Okabe and Ito's and from Tol's palettes, which colour-blind readers can tell apart."""
    palette = "56b4e9 e69f00 f0e442 332288 cc79a7 009e73 d55e00 999933 0072b2 882255 "
    palette += "99ddff 117733 ee8866 aa4499 bbcc33 44aa99 ffaabb 663333 dddddd 555555"
    return np.resize(np.frombuffer(bytes.fromhex(palette), np.uint8), (count, 3))
