"""From a user's folders and sequences to columns: functions from a frame's position to one of its parts."""

import operator
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import is_tensor
from segtrust.data.images import find_images
from segtrust.data.pairing import Listing, Partner, Unpaired, find_files, frame_names, listing_of, pair
from segtrust.data.predicted.signs import Shown, what_it_shows
from segtrust.data.predicted.structures import Cases, structure_cases
from segtrust.data.producers import metaseg_names
from segtrust.data.source import Item
from segtrust.io.files import join
from segtrust.io.geometry import Raster

Column = Callable[[int], Any]


def named_images(images: Any) -> tuple[list[str], Column]:
    """The frames' names, and a function from a position to its image, for a folder, a file or a sequence."""
    if isinstance(images, str | os.PathLike):
        found = find_images(images)
        return list(found), list(found.values()).__getitem__
    items = _items(images, "image")
    return list(map(items.name if isinstance(items, Listing) else str, range(len(items)))), _column(items)


@dataclass(frozen=True)
class FrameNames:
    """The frames that the outputs stand for."""

    names: Sequence[str]
    files: Listing | None
    """Their files, if each frame is one."""
    from_folder: bool
    """Whether the order is merely that of the names, so that nothing may be paired by it."""


def _file(root: str, partners: Sequence[Partner], index: int) -> Any:
    found = partners[index]
    if isinstance(found, Unpaired):
        return found
    return join(root, found) if isinstance(found, str) else tuple(join(root, file) for file in found)


def _items(given: Any, role: str) -> Any:
    """A Listing for files, or else something with a length and items."""
    if isinstance(given, str | os.PathLike):
        return find_files(given, role)
    if isinstance(given, Mapping) or not (np.iterable(given) or hasattr(given, "__getitem__")):
        raise InputError(
            f"Give the {role} as a folder or a sequence with an item for each frame, not a {type(given).__name__}."
        )
    if role == "scores" and getattr(given, "ndim", 4) < 4 and what_it_shows(Raster(given, role)) is not Shown.MASK:
        raise InputError("The outputs are one array, not a sequence of frames. Put each frame's scores in a list.")
    if not (hasattr(given, "__len__") and hasattr(given, "__getitem__")):
        given = list(given)
    if isinstance(given, list | tuple) and given and all(isinstance(item, str | os.PathLike) for item in given):
        return listing_of(given)
    return given


def _column(items: Any) -> Column:
    if isinstance(items, Listing):
        return items.path
    in_memory = isinstance(items, list | tuple | np.ndarray) or is_tensor(items)
    return partial(operator.getitem if in_memory else Item, items)


def output_column(outputs: Any, role: str = "scores") -> tuple[FrameNames, Column]:
    """The role is "masks" where the outputs are known to be those."""
    items = _items(outputs, role)
    if not isinstance(items, Listing):
        return FrameNames([str(i) for i in range(len(items))], None, False), _column(items)
    if isinstance(outputs, str | os.PathLike):
        return FrameNames(frame_names(items), items, True), _column(items)
    return FrameNames([items.name(i) for i in range(len(items))], items, False), _column(items)


def case_column(cases: Cases) -> tuple[FrameNames, Column]:
    """Frames that have a file for each structure."""
    return FrameNames(list(cases), None, True), list(cases.values()).__getitem__


def structure_labels(frames: FrameNames, given: Any, names: Sequence[str]) -> Column | None:
    """The labels of such frames, if they too have a file for each of these structures."""
    if not isinstance(given, str | os.PathLike) or not (cases := structure_cases(find_files(given, "labels"), names)):
        return None
    if len(cases) == len(frames.names) == 1:
        return list(cases.values()).__getitem__
    lacking = (Unpaired(f"{given} has no folder {name} with its labels.") for name in frames.names)
    return list(map(cases.get, frames.names, lacking)).__getitem__


def partner_column(frames: FrameNames, given: Any, role: str, strict: bool) -> Column | None:
    """The frames' labels, images or heatmaps: files by name, and sequences by position.

    Unless it is `strict`, a frame without a partner gets an `Unpaired`, and fails only when it is read.
    """
    if given is None:
        return None
    items, count, is_path = _items(given, role), len(frames.names), isinstance(given, str | os.PathLike)
    one_to_one = count == 1 and len(items) == 1 and not (is_path and os.path.isdir(given))
    in_order = one_to_one or not (frames.from_folder or is_path)
    if isinstance(items, Listing) and not one_to_one and (frames.files or not in_order):
        found = _by_name(frames, items, role)
        problems = [(i, partner.problem) for i, partner in enumerate(found) if isinstance(partner, Unpaired)]
        some_match = len(problems) < count
        if not problems or (some_match and not strict):
            return partial(_file, items.root, found)
        # The user's own lists are taken in their order only if none of the names match.
        if some_match or (not in_order and (frames.files or frames.from_folder)):
            first, problem = problems[0]
            frame = frames.files.path(first) if frames.files else f"frame {frames.names[first]}"
            more = f" The same goes for {len(problems) - 1} more of the {count} frames." if len(problems) > 1 else ""
            raise InputError(f"{frame}: {problem}{more}")
    if not in_order:
        raise InputError(
            f"Folders are paired by name, never by order. Give outputs and {role} both as files, or both as lists."
        )
    if len(items) != count:
        raise InputError(f"There are {count} outputs, but {len(items)} items for the {role}. Give one for each frame.")
    return _column(items)


def _by_name(frames: FrameNames, files: Listing, role: str) -> list[Partner]:
    """Each frame's partner. MetaSeg's outputs hold their images' names, which go before their own."""
    found = pair(frames.names, files, role)
    if role == "image" and frames.files and (inner_names := metaseg_names(frames.files)):
        by_inner_name = pair(inner_names, files, role)
        return [own if isinstance(inner, Unpaired) else inner for own, inner in zip(found, by_inner_name, strict=True)]
    return found
