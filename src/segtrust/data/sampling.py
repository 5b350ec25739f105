"""Which frames are read to decide the InputSpec, and when it is decided."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.data.arranging import arrange
from segtrust.data.columns import Column
from segtrust.data.conventions import NO_OPTIONS, Conventions
from segtrust.data.inference import Evidence, evidence_of, for_other_labels, infer_spec, is_enough
from segtrust.data.pairing import Listing, Unpaired
from segtrust.data.predicted.survey import are_masks, mask_spec
from segtrust.data.producers import nnunet_classes
from segtrust.data.source import Source
from segtrust.data.spec import InputSpec
from segtrust.io.geometry import Raster
from segtrust.io.rasters import as_raster

_MOST_SAMPLED = 24
"""Frames that are read while a question is open. `inference.is_enough` usually stops at three."""
_MOST_UNREADABLE = 6
"""If more frames fail before one is read, the fault is the set's, and its first error is raised."""
_MOST_SURVEYED = 1000
"""Masks that are read to find their classes, of which a rare one may be in few frames."""
_GOLDEN_RATIO = 0.618
"""Its multiples, modulo 1, fill the unit interval evenly at every length."""


def sample_positions(frames: int, most: int = _MOST_SAMPLED) -> list[int]:
    """A few positions, the first among them, in an order whose every beginning is spread over all frames."""
    places = np.linspace(0, frames - 1, min(most, frames)).round().astype(int)
    return places[np.argsort(np.arange(len(places)) * _GOLDEN_RATIO % 1)].tolist()


def sample_of(positions: Sequence[int]) -> list[int]:
    """A few of these positions, as `sample_positions` spreads them."""
    return [positions[each] for each in sample_positions(len(positions))]


@dataclass(frozen=True)
class Sampler:
    """Paired frames whose spec is not decided yet."""

    names: Sequence[str]
    scores: Column
    labels: Column | None
    images: Column | None
    network: Any
    positions: Sequence[int]
    """The frames to sample from."""

    def decide(self, options: Conventions, files: Listing | None, of_masks: InputSpec | None) -> InputSpec:
        """The spec of a new set. `of_masks` is given if the layout of the `files` shows that they are masks."""
        if not (self.network or of_masks) and are_masks(self._rasters(self.scores, "scores", _MOST_SAMPLED), options):
            masks = self._rasters(self.scores, "masks", _MOST_SURVEYED)
            of_masks = mask_spec(masks, self._rasters(self.labels, "labels", _MOST_SURVEYED), options)
        if of_masks:
            return replace(self._inferred(of_masks.options, of_masks), masks=of_masks.masks)
        if files and not options.classes and (table := nnunet_classes(files)):
            try:
                return replace(self._inferred(replace(options, classes=table)), options=options)
            except InputError:  # The user did not ask for this table, so it need not fit. Regions are read only by it.
                if table.regions:
                    raise
        return self._inferred(options)

    def for_these_labels(self, stored: InputSpec) -> InputSpec:
        """A model's spec, with what this set's labels show."""
        return for_other_labels(stored, self._evidence(stored.options, stored if stored.masks else None, stored))

    def _inferred(self, options: Conventions, of_masks: InputSpec | None = None) -> InputSpec:
        return infer_spec(self._evidence(options, of_masks, None), options)

    def _evidence(self, options: Conventions, of_masks: InputSpec | None, stored: InputSpec | None) -> list[Evidence]:
        """Read a few frames, and more while a question is open."""
        sample: list[Evidence] = []
        errors = []
        for i in sample_of(self.positions):
            scores, labels, image = (column and column(i) for column in (self.scores, self.labels, self.images))
            source = Source(self.names[i], scores, labels, image, spec=of_masks or NO_OPTIONS, network=self.network)
            try:
                sample.append(evidence_of(arrange(source.parts(), options, stored), options, stored))
            except InputError as error:  # A frame that is unclear alone may be clear beside others.
                errors.append(error)
            if is_enough(sample) if sample else len(errors) > _MOST_UNREADABLE:
                break
        if not sample and not stored:
            raise errors[0]
        return sample

    def _rasters(self, column: Column | None, role: str, most: int) -> Iterator[Raster]:
        """One part of some frames. A damaged file will say so when its frame is read, unless all are."""
        if column is None:
            return
        errors, positions = [], sample_positions(len(self.names), most)
        for i in positions:
            try:
                if not isinstance(part := column(i), Unpaired | None):
                    given = part() if callable(part) else part
                    yield as_raster(given, role, f"frame {self.names[i]}", host=role == "labels")
            except InputError as error:
                errors.append(error)
        if len(errors) == len(positions):
            raise errors[0]
