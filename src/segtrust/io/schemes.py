"""Class tables: the names of the network's classes, and the ids and colours that stand for them in label files."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from segtrust.errors import InputError
from segtrust.io.limits import MAX_CLASSES

Colour = tuple[int, ...]


@dataclass(frozen=True)
class ClassTable:
    names: tuple[str, ...]
    """One for each channel of the scores, in their order."""
    colours: tuple[Colour, ...] = ()
    """One for each class, or none."""
    ids: tuple[tuple[int, int], ...] = ()
    """(label value, class or -1 for unlabelled). Other values below 256 are errors. Empty: a value is its class."""
    other_colours: tuple[tuple[int, ...], ...] = ()
    """(red, green, blue, class or -1): further colours of label masks."""
    scheme: str | None = None
    """The name of a built-in table."""

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "ClassTable":
        names, scheme = tuple(state["names"]), state["scheme"]
        colours, ids, others = (tuple(map(tuple, state[key])) for key in ("colours", "ids", "other_colours"))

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
        ):
            raise ValueError("bad class table")
        return cls(names, colours, ids, others, scheme)


def class_table(classes: Any) -> ClassTable:
    """The table that a scheme's name, a file or a list of names stands for."""
    if isinstance(classes, ClassTable):
        return classes
    if isinstance(classes, str | os.PathLike):
        raise InputError("Class tables are not read yet.")
    return ClassTable(tuple(map(str, classes)))


def distinct_colours(count: int) -> np.ndarray:
    """(count, 3) uint8 from Okabe and Ito's and from Tol's palettes, which colour-blind readers can tell apart."""
    palette = "56b4e9 e69f00 f0e442 332288 cc79a7 009e73 d55e00 999933 0072b2 882255 "
    palette += "99ddff 117733 ee8866 aa4499 bbcc33 44aa99 ffaabb 663333 dddddd 555555"
    return np.resize(np.frombuffer(bytes.fromhex(palette), np.uint8), (count, 3))


def table_for_labels(table: ClassTable | None, origin: str, count: int) -> ClassTable | None:
    return table
