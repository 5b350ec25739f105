"""Dataset: many frames, how to read them, and their side inputs. Frames are read one at a time."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, overload

import numpy as np

from segtrust._learn.folds import group_numbers
from segtrust._runtime.errors import InputError
from segtrust.data.columns import (
    Column,
    FrameNames,
    case_column,
    named_images,
    output_column,
    partner_column,
    structure_labels,
)
from segtrust.data.conventions import MASKS, NO_OPTIONS, Conventions
from segtrust.data.drawn import drawn_labels
from segtrust.data.frame import Frame
from segtrust.data.labels.agreement import check_set
from segtrust.data.predicted.signs import says_scores
from segtrust.data.predicted.structures import Cases, structure_cases, structure_name
from segtrust.data.predicted.survey import structure_spec
from segtrust.data.sampling import Sampler, sample_of, sample_positions
from segtrust.data.source import SideInput, Source
from segtrust.data.spec import InputSpec
from segtrust.io.drawings.exports import is_tool_export

_KEPT_BYTES = 2**31
"""The memory for a network's scores, where frames are read several times. The others run it again."""
_FRAMES_FOR_AGREEMENT = 8
"""Frames whose labels are compared with their predictions before any work starts."""


@dataclass(frozen=True, eq=False)
class Dataset(Sequence[Source]):
    """Sources, made on demand from a column for each part of a frame."""

    names: Sequence[str]
    scores: Column
    labels: Column | None
    images: Column | None
    heatmaps: Mapping[str, Column]
    spec: InputSpec
    network: Any = None
    side_inputs: Mapping[str, Callable[[int], SideInput]] = field(default_factory=dict)
    groups: np.ndarray | None = None
    """Each frame's video or patient, numbered from 0, if the user named them."""
    predecessors: Sequence[int] | None = None
    """In videos, the position of the frame before each frame, or -1."""
    checks_labels: bool = False
    labelled: Sequence[int] | None = None
    """The positions of the frames that a labelling tool's export covers, if the labels are one."""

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
        before = -1 if self.predecessors is None else self.predecessors[i]
        return Source(
            self.names[i],
            self.scores(i),
            self.labels(i) if self.labels else None,
            self.images(i) if self.images else None,
            {name: column(i) for name, column in self.heatmaps.items()},
            self.spec,
            self.network,
            {name: column(i) for name, column in self.side_inputs.items()},
            None if before < 0 else self._without_labels(before),
            self.checks_labels,
        )

    def _without_labels(self, i: int) -> Source:
        image = self.images(i) if self.images else None
        return Source(self.names[i], self.scores(i), image=image, spec=self.spec, network=self.network)

    def with_side_input(self, name: str, column: Callable[[int], SideInput]) -> "Dataset":
        return replace(self, side_inputs={**self.side_inputs, name: column})

    def without(self, names: Collection[str]) -> "Dataset":
        """The same frames without these side inputs."""
        return replace(self, side_inputs={name: each for name, each in self.side_inputs.items() if name not in names})

    def keeping_scores(self) -> "Dataset":
        """For frames that are read several times: a network's scores are kept, as far as a limit allows."""
        return replace(self, scores=_KeptScores(self.scores)) if self.network else self

    def grouped(self, groups: Any, video: bool = False) -> "Dataset":
        """`groups` is a value for each frame, or a pattern in its name.

        In a `video`, the frames of a group, or else of a subfolder, follow each other in the order of their names.
        """
        numbers = None if groups is None else group_numbers(self.names, groups)
        if not video:
            return replace(self, groups=numbers)
        videos = [name.rpartition("/")[0] for name in self.names] if numbers is None else numbers.tolist()
        latest: dict[Any, int] = {}
        predecessors = [-1] * len(self)
        for position in sorted(range(len(self)), key=lambda i: _natural_order(self.names[i])):
            predecessors[position], latest[videos[position]] = latest.get(videos[position], -1), position
        return replace(self, groups=numbers, predecessors=predecessors)

    def subset(self, positions: Sequence[int] | np.ndarray) -> "Dataset":
        """Some of the frames, which have no predecessors."""
        rows = [int(position) for position in positions]

        def pick(column: Any) -> Any:
            return column and partial(_picked, column, rows)

        return replace(
            self,
            names=[self.names[i] for i in rows],
            **{name: pick(getattr(self, name)) for name in ("scores", "labels", "images")},
            heatmaps={name: pick(column) for name, column in self.heatmaps.items()},
            side_inputs={name: pick(column) for name, column in self.side_inputs.items()},
            groups=None if self.groups is None else np.unique(self.groups[rows], return_inverse=True)[1],
            predecessors=None,
            labelled=None,
        )

    def with_checked_labels(self) -> "Dataset":
        """Refuse labels that hardly agree with the predictions: now as a set, and from now on frame by frame."""
        if self.labels is None:
            return self

        def readable() -> Iterator[Frame]:
            for position in islice(sample_of(self.labelled or range(len(self))), _FRAMES_FOR_AGREEMENT):
                with suppress(InputError):  # It will say so itself when its turn comes.
                    yield replace(self[position], side_inputs={}, heatmaps={}, checks_labels=False).load()

        check_set(readable(), self[0].paths[:2])
        return replace(self, checks_labels=True)


class _KeptScores:
    """A column of functions that run a network, each of which keeps its result."""

    def __init__(self, column: Column) -> None:
        self._column, self._bytes = column, 0
        self._kept: dict[int, Any] = {}

    def __call__(self, position: int) -> Callable[[], Any]:
        return partial(_kept_scores, self, position, self._column(position))

    def __reduce__(self) -> tuple[Any, ...]:
        return _KeptScores, (None,)  # A cluster's worker gets each frame's own function, and keeps nothing of ours.


def _kept_scores(store: _KeptScores, position: int, compute: Callable[[], Any]) -> Any:
    if (scores := store._kept.get(position)) is None:
        scores = compute()
        if store._bytes + scores.nbytes <= _KEPT_BYTES:
            store._kept[position], store._bytes = scores, store._bytes + scores.nbytes
    return scores


def _natural_order(name: str) -> list[Any]:
    """Sorts frame_2 before frame_10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name))]


def _picked(column: Column, rows: Sequence[int], index: int) -> Any:
    return column(rows[index])


def open_dataset(
    outputs: Any,
    labels: Any = None,
    images: Any = None,
    conventions: Conventions | InputSpec = NO_OPTIONS,
    heatmaps: Mapping[str, Any] | None = None,
) -> Dataset:
    """Pair outputs with their partners, and decide the spec from a few frames, unless `conventions` is one.

    With a decided spec, a frame that is damaged or lacks a partner fails only in its own `load`.
    """
    stored = conventions if isinstance(conventions, InputSpec) else None
    options = conventions.options if isinstance(conventions, InputSpec) else conventions
    expects_masks = bool(options.kind == MASKS or stored and stored.masks)
    network = outputs if hasattr(outputs, "_score_column") else None
    if network:
        names, image_column = named_images(network._require_images(images))
        frames = FrameNames(names, None, isinstance(images, str | os.PathLike))
        sampled = sample_positions(len(names)) if labels is not None or not stored else []
        scores = network._score_column([image_column(i) for i in range(len(names))], options, sampled)
    else:
        frames, scores = output_column(outputs, "masks" if expects_masks else "scores")
    if not frames.names:
        raise InputError("There are no frames: the outputs are empty.")
    if network and expects_masks:
        raise InputError("A network gives scores, not masks. Give its saved masks, or fit on the network itself.")

    of_masks, label_column, labelled = None, None, None
    if structures := _structures(frames, options, stored):
        cases, of_masks = structures
        frames, scores = case_column(cases)
        label_column = structure_labels(frames, labels, of_masks.class_names[1:])
    if is_tool_export(labels):
        drawn = drawn_labels(frames.names, labels)
        label_column, labelled = drawn.__getitem__, [i for i, each in enumerate(drawn) if each]
    partners = partial(partner_column, frames, strict=not stored)
    columns = scores, label_column or partners(labels, "labels"), image_column if network else partners(images, "image")
    maps = {name: column for name, given in (heatmaps or {}).items() if (column := partners(given, "heatmap"))}

    sampler = Sampler(frames.names, *columns, network, labelled or range(len(frames.names)))
    if stored is None:
        spec = sampler.decide(options, frames.files, of_masks)
    else:
        spec = stored if labels is None else sampler.for_these_labels(stored)
    return Dataset(frames.names, *columns, maps, spec, network, labelled=labelled)


def _structures(frames: FrameNames, options: Conventions, stored: InputSpec | None) -> tuple[Cases, InputSpec] | None:
    """If the outputs are a mask for each structure of each case: those files, and a spec that reads them."""
    may_be_masks = stored.masks if stored else not says_scores(options)
    if not (may_be_masks and frames.files and frames.from_folder):
        return None
    if not (cases := structure_cases(frames.files, stored.class_names[1:] if stored else ())):
        return None
    return cases, stored or structure_spec(
        [structure_name(path) for paths in cases.values() for path in paths], options
    )
