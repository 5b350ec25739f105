"""Inputs: all that a user gives for a set of frames, in one object."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any

from segtrust._runtime.errors import InputError
from segtrust._runtime.types import (
    Groups,
    Heatmaps,
    Outputs,
    PerFrame,
)
from segtrust.data.conventions import NO_OPTIONS, Conventions
from segtrust.data.dataset import Dataset, open_dataset
from segtrust.data.pairing import absolute
from segtrust.data.spec import InputSpec
from segtrust.networks.outputs import as_outputs
from segtrust.opinions.ensembles import Passes, with_disagreement
from segtrust.opinions.flips import FLIPS, Flips
from segtrust.opinions.video import VIDEO, Video


@dataclass(frozen=True, eq=False)
class Inputs:
    """A set of frames and how to read it. `QualityEstimator` and the commands' functions take it as their `outputs`.

    Parameters
    ----------
    outputs : folder, sequence or network
        Each frame's logits or probabilities, (classes, *spatial), or the network that makes them from `images`.
    labels, images : folder or sequence, optional
        Folders are paired with the outputs by name, and sequences by position. Labels may also be the file that CVAT
        or Label Studio exported.
    groups : str or sequence, optional
        Each frame's video or patient, or a pattern that finds it in the frame's name.
    heatmaps : mapping, optional
        Further pixel scores by name, each a folder or a sequence.
    ensemble : sequence, optional
        Other members' outputs for the same frames, or networks.
    passes : callable, optional
        From an image to the scores of dropout passes.
    flips : bool, optional
        Also run the network on each image flipped, smaller and larger, as a second opinion.
    video : bool, optional
        The frames of a group, or else of a subfolder, follow each other in the order of their names. The frame before
        is a second opinion, and segments get a `track`. Both are by default as in `fit`.
    conventions : Conventions, optional
        Options for reading the files.

    Examples
    --------
    >>> frames = segtrust.Inputs("new/outputs", images="new/images", conventions=segtrust.Conventions(kind="logits"))
    >>> segtrust.assess_folder("model.segtrust", frames, "tables", pictures=0).frames
    4
    """

    outputs: Outputs
    labels: PerFrame | None = None
    images: PerFrame | None = None
    _: KW_ONLY
    groups: Groups | None = None
    heatmaps: Heatmaps | None = None
    ensemble: Sequence[Outputs] = ()
    passes: Passes | None = None
    flips: bool | None = None
    video: bool | None = None
    conventions: Conventions = NO_OPTIONS
    _needs_labels: bool = field(default=False, repr=False)

    def _open(self, spec: InputSpec | None = None, network: Mapping[str, Any] | None = None) -> Dataset:
        """The frames, read by a model's `spec` and with its `network` settings, or else as a sample of them decides."""
        conventions = spec.amended(self.conventions) if spec else self.conventions
        dataset = open_dataset(as_outputs(self.outputs, network), self.labels, self.images, conventions, self.heatmaps)
        dataset = with_disagreement(dataset.with_checked_labels(), self.ensemble, self.passes)
        if self.flips:
            if dataset.network is None:
                raise InputError("--flips runs the network again, so give the network in place of its saved scores.")
            dataset = dataset.with_side_input(FLIPS, lambda _: Flips())
        if self.video:
            dataset = dataset.with_side_input(VIDEO, lambda _: Video())
        dataset = dataset.grouped(self.groups, bool(self.video))
        is_partial = dataset.labelled is not None and len(dataset.labelled) < len(dataset)
        return dataset.subset(dataset.labelled or ()) if is_partial and self._needs_labels else dataset

    def _require_labels(self, task: str) -> Inputs:
        """The same for a task that needs labels. Of a labelling tool's export, it takes the frames that are in it."""
        if self.labels is None:
            raise InputError(f"{task} needs labels. Give them as a folder or a sequence.")
        return replace(self, _needs_labels=True)

    def _locations(self) -> tuple[list[str], list[str]]:
        """The folders and files that were given, and the files that were given in lists."""
        given = (self.outputs, self.images, self.labels, *(self.heatmaps or {}).values(), *self.ensemble)
        listed = [item for each in given if isinstance(each, list | tuple) for item in each]
        return _paths(given), _paths(listed)


def gather_inputs(outputs: Any, labels: Any = None, images: Any = None, **others: Any) -> Inputs:
    """A public function's arguments as one object. `outputs` may be one already, to which the others then add."""
    defaults = {each.name: each.default for each in fields(Inputs)}
    others = {name: value for name, value in others.items() if value is not None and value is not defaults[name]}
    if not isinstance(outputs, Inputs):
        return Inputs(outputs, labels, images, **others)
    others |= {name: value for name, value in (("labels", labels), ("images", images)) if value is not None}
    conventions = outputs.conventions._amended(others.pop("conventions", NO_OPTIONS))
    for name in others:
        if getattr(outputs, name) is not defaults[name]:
            raise InputError(f"{name} is given twice: in the Inputs, and beside them. Keep one.")
    return replace(outputs, conventions=conventions, **others)


def _paths(given: Sequence[Any]) -> list[str]:
    return [absolute(each) for each in given if isinstance(each, str | os.PathLike)]
