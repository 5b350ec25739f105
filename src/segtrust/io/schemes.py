"""Class tables: the names of the network's classes, and the ids and colours that stand for them in label files."""

import colorsys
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
    """(count, 3) uint8. Hues step by the golden ratio, so that any few neighbours differ."""
    shades = [
        colorsys.hsv_to_rgb((0.58 + 0.618 * c) % 1, (0.6, 0.8)[c % 2], (0.9, 0.75, 0.6)[c % 3]) for c in range(count)
    ]
    return (255 * np.reshape(shades, (count, 3))).astype(np.uint8)


def table_for_labels(table: ClassTable | None, origin: str, count: int) -> ClassTable | None:
    return table
