"""Many frames, from folders or sequences, read one at a time."""

import operator
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, overload

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import is_tensor
from segtrust.data.conventions import Conventions
from segtrust.data.images import find_images
from segtrust.data.inference import settle, settle_masks
from segtrust.data.pairing import Listing, Partner, Unpaired, find_files, frame_names, listed, pair
from segtrust.data.producers import metaseg_names, nnunet_classes
from segtrust.data.reading import UNSAID
from segtrust.data.source import Item, Source
from segtrust.io.files import join


@dataclass(frozen=True, eq=False)
class Dataset(Sequence[Source]):
    """Sources, made on demand from a column for each part of a frame."""

    names: Sequence[str]
    scores: Callable[[int], Any]
    labels: Callable[[int], Any] | None
    images: Callable[[int], Any] | None
    heatmaps: Mapping[str, Callable[[int], Any]]
    conventions: Conventions
    network: Any = None

    def __len__(self) -> int:
        return len(self.names)

    @overload
    def __getitem__(self, index: int) -> Source: ...
    @overload
    def __getitem__(self, index: slice) -> list[Source]: ...
    def __getitem__(self, index: int | slice) -> Source | list[Source]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        i = range(len(self))[index]
        labels, image = (column(i) if column else None for column in (self.labels, self.images))
        heatmaps = {name: column(i) for name, column in self.heatmaps.items()}
        return Source(self.names[i], self.scores(i), labels, image, heatmaps, self.conventions, self.network)


def open_dataset(
    outputs: Any,
    labels: Any = None,
    images: Any = None,
    conventions: Conventions = UNSAID,
    heatmaps: Mapping[str, Any] | None = None,
) -> Dataset:
    """Pair outputs with their partners, and settle the conventions from a few frames unless they are settled.

    With settled conventions, a frame that is damaged or lacks a partner fails only in its own `load`.
    """
    scores: Callable[[int], Any]
    image_column: Callable[[int], Any] | None = None
    if hasattr(outputs, "as_sources"):
        sources = outputs.as_sources(images)
        frames = _Frames([source[0] for source in sources], None, isinstance(images, str | os.PathLike))
        scores, image_column = (partial(_part, sources, part) for part in (2, 1))
    else:
        frames, scores = _outputs(outputs)
    if not frames.names:
        raise InputError("There are no frames: the outputs are empty.")
    partners = partial(_partners, frames, strict=not conventions.settled)
    dataset = Dataset(
        frames.names,
        scores,
        partners(labels, "labels"),
        image_column or partners(images, "image"),
        {name: column for name, given in (heatmaps or {}).items() if (column := partners(given, "heatmap"))},
        conventions,
        outputs if image_column else None,
    )
    if conventions.settled:
        has_masks = labels is not None and conventions.n_classes == 2
        return replace(dataset, conventions=settle_masks(dataset, conventions)) if has_masks else dataset
    if frames.files and not conventions.classes and (found := nnunet_classes(frames.files)):
        with suppress(InputError):  # The user did not ask for this table, so it need not fit.
            return replace(dataset, conventions=settle(dataset, replace(conventions, classes=found)))
    return replace(dataset, conventions=settle(dataset, conventions))


def named_images(images: Any) -> tuple[list[str], Callable[[int], Any]]:
    """The frames' names, and a function from a position to its image, for a folder, a file or a sequence."""
    if isinstance(images, str | os.PathLike):
        found = find_images(images)
        return list(found), list(found.values()).__getitem__
    items = _items(images, "image")
    return list(map(items.name if isinstance(items, Listing) else str, range(len(items)))), _column(items)


@dataclass(frozen=True)
class _Frames:
    names: Sequence[str]
    files: Listing | None
    from_folder: bool
    """Whether the order is merely that of the names, so that nothing may be paired by it."""


def _part(sources: Sequence[tuple[Any, ...]], part: int, index: int) -> Any:
    return sources[index][part]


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
    if role == "scores" and getattr(given, "ndim", 4) < 4:
        raise InputError("The outputs are one array, not a sequence of frames. Put each frame's scores in a list.")
    if not (hasattr(given, "__len__") and hasattr(given, "__getitem__")):
        given = list(given)
    if isinstance(given, list | tuple) and given and all(isinstance(item, str | os.PathLike) for item in given):
        return listed(given)
    return given


def _column(items: Any) -> Callable[[int], Any]:
    if isinstance(items, Listing):
        return items.path
    in_memory = isinstance(items, list | tuple | np.ndarray) or is_tensor(items)
    return partial(operator.getitem if in_memory else Item, items)


def _outputs(outputs: Any) -> tuple[_Frames, Callable[[int], Any]]:
    items = _items(outputs, "scores")
    if not isinstance(items, Listing):
        return _Frames([str(i) for i in range(len(items))], None, False), _column(items)
    if isinstance(outputs, str | os.PathLike):
        return _Frames(frame_names(items), items, True), _column(items)
    return _Frames([items.name(i) for i in range(len(items))], items, False), _column(items)


def _partners(frames: _Frames, given: Any, role: str, strict: bool) -> Callable[[int], Any] | None:
    if given is None:
        return None
    items, count = _items(given, role), len(frames.names)
    one_to_one = count == 1 and len(items) == 1 and not (isinstance(given, str | os.PathLike) and os.path.isdir(given))
    in_order = one_to_one or not frames.from_folder and not isinstance(given, str | os.PathLike)
    if isinstance(items, Listing) and not one_to_one and (frames.files or not in_order):
        inner_names = role == "image" and frames.files and metaseg_names(frames.files)
        found = pair(frames.names, items, role)
        if inner_names:
            by_inner_name = pair(inner_names, items, role)
            found = [
                own if isinstance(inner, Unpaired) else inner for own, inner in zip(found, by_inner_name, strict=True)
            ]
        problems = [(i, partner.problem) for i, partner in enumerate(found) if isinstance(partner, Unpaired)]
        some_match = len(problems) < count
        if not problems or some_match and not strict:
            return partial(_file, items.root, found)
        # The user's own lists are taken in their order, unless the names tell another story.
        if some_match or not in_order and (frames.files or frames.from_folder):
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
