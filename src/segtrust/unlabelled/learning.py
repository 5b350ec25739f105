"""Learning the backbone's read-out from a network's own predictions, and how far it can reproduce them."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from segtrust._learn.folds import FOLDS
from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import bounded_map
from segtrust._runtime.progress import track
from segtrust.data.dataset import Dataset, sample_positions
from segtrust.data.source import Source
from segtrust.networks.backbone import Backbone
from segtrust.opinions.advisor import OWN, Advisor
from segtrust.opinions.patches import Patching
from segtrust.unlabelled.checker import Checker

if TYPE_CHECKING:
    from segtrust.opinions.teaching import Picture, Sample, Sampler

MOST_FRAMES = 256
"""The read-out learns from so many, which are spread over the set."""
_FEWEST_IN_SAMPLE = 8000
"""From fewer patches even a linear map learns the network's accidents by heart, so it then rates other blocks."""


@dataclass(frozen=True)
class Lesson:
    """The frames that a read-out is to learn from."""

    dataset: Dataset
    backbone: Backbone

    @property
    def sources(self) -> list[Source]:
        bare = replace(self.dataset, labels=None, side_inputs={}, heatmaps={}, predecessors=None)
        return [bare[position] for position in sorted(sample_positions(len(bare), MOST_FRAMES))]

    def fingerprint(self) -> str:
        """Changes when what would be learned does."""
        parts = [self.backbone.weights, *(source.fingerprint() for source in self.sources)]
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def learn(self, scheduler: str | None = None) -> Checker:
        from segtrust.opinions import readout
        from segtrust.opinions.teaching import Sampler, joined, picture_of

        sources, spec = self.sources, self.dataset.spec
        sampler = Sampler(self.backbone, first_patching(sources), spec.n_classes, len(sources), seed=0)
        whole = joined(readable_samples(sampler, [partial(picture_of, source) for source in sources], scheduler))
        patches = readout.Patches(whole.features, whole.shares[OWN], whole.weight.astype(np.float32))
        folds = range(FOLDS) if len(whole.weight) < _FEWEST_IN_SAMPLE else [-1]
        members = [
            readout.train(patches, np.flatnonzero(whole.block_fold != k), readout.OWN, (0, k + 1)) for k in folds
        ]
        return Checker(spec, Advisor(self.backbone, sampler.patching, {OWN: members}), 1.0)


def first_patching(sources: Sequence[Source]) -> Patching:
    """What suits the first frame that can be read."""
    errors = []
    for source in sources:
        try:
            return Patching.suiting(source.load())
        except InputError as error:
            errors.append(error)
    raise errors[0]


def readable_samples(
    sampler: "Sampler", pictures: Sequence[Callable[[], "Picture"]], scheduler: str | None
) -> list["Sample"]:
    """A frame that cannot be read is left out here, and says so itself when it is rated."""
    results = bounded_map(partial(_attempt, sampler), enumerate(pictures), scheduler)
    found = list(track(results, "Looking through the backbone", len(pictures)))
    if samples := [each for each in found if not isinstance(each, str)]:
        return samples
    raise InputError(found[0])


def _attempt(sampler: "Sampler", numbered: tuple[int, Callable[[], "Picture"]]) -> "Sample | str":
    try:
        return sampler(numbered)
    except InputError as error:
        return str(error)
