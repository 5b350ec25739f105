"""Learning the backbone's read-out from a network's own predictions, and how far it can reproduce them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from segtrust._learn.folds import FOLDS
from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import bounded_map
from segtrust._runtime.progress import track
from segtrust.data.dataset import Dataset
from segtrust.data.source import Source
from segtrust.networks.backbone import Backbone
from segtrust.opinions.advice import teaching_frames
from segtrust.opinions.advisor import OWN, Advisor
from segtrust.opinions.patches import Patching
from segtrust.unlabelled.checker import Checker
from segtrust.unlabelled.formula import trust_in_backbone

if TYPE_CHECKING:
    from segtrust.opinions.readout import ReadOut
    from segtrust.opinions.teaching import PictureLoader, Sample, Sampler

_FEWEST_WITHOUT_FOLDS = 30_000
"""From fewer patches even a linear map learns the network's accidents by heart, so it must rate them out of fold."""
_PATCHES_FOR_KAPPA = 20_000
"""So many settle a kappa to about 0.01."""
_NO_FOLD = -1


@dataclass(frozen=True)
class Lesson:
    """The unlabelled frames that a `Checker` learns its read-out from."""

    dataset: Dataset
    backbone: Backbone

    @property
    def sources(self) -> list[Source]:
        return teaching_frames(self.dataset)

    def fingerprint(self) -> str:
        """A hash that changes whenever `learn` would give another result."""
        parts = [self.backbone.weights, *(source.fingerprint() for source in self.sources)]
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def learn(self, scheduler: str | None = None) -> Checker:
        """Train the read-out to imitate the network, and measure how far it deserves trust."""
        from segtrust.opinions import readout
        from segtrust.opinions.teaching import Sampler, concatenated, picture_of

        sources, spec = self.sources, self.dataset.spec
        sampler = Sampler(self.backbone, _first_patching(sources), spec.n_classes, len(sources), seed=0)
        pictures = [partial(picture_of, source) for source in sources]
        sample = concatenated(_readable_samples(sampler, pictures, scheduler))

        def train_without(fold: int) -> "ReadOut":
            rows = np.flatnonzero(sample.block_fold != fold)
            return readout.train(sample.patches(OWN), rows, readout.OWN, seed=(0, fold + 1))

        folds = range(FOLDS) if len(sample.weight) < _FEWEST_WITHOUT_FOLDS else [_NO_FOLD]
        members = list(bounded_map(train_without, folds))
        advisor = Advisor(self.backbone, sampler.patching, {OWN: members})
        return Checker(spec, advisor, trust_in_backbone(*kappas(sample, members)), len(sample.weight))


def kappas(sample: "Sample", members: Sequence["ReadOut"]) -> tuple[float, float]:
    """Cohen's kappa with the network's prediction: of the best map on the read-out's grid, and of the read-out."""
    rows = np.arange(0, len(sample.weight), len(sample.weight) // _PATCHES_FOR_KAPPA + 1)
    shares = sample.shares[OWN][rows] * sample.weight[rows, None, None]  # (patches, cells, classes)
    shares /= shares.sum() or 1
    by_member = np.stack([member.logits(sample.features[rows, None, None]).argmax(-1) for member in members])
    read_out = by_member[sample.block_fold[rows] % len(members), np.arange(len(rows))].reshape(shares.shape[:2])

    def kappa(cell_classes: np.ndarray) -> float:
        observed = np.take_along_axis(shares, cell_classes[..., None], 2).sum()
        by_chance = np.bincount(cell_classes.ravel(), shares.sum(2).ravel(), shares.shape[2]) @ shares.sum((0, 1))
        return float((observed - by_chance) / max(1 - by_chance, 1e-9))

    return kappa(shares.argmax(2)), kappa(read_out)


def _first_patching(sources: Sequence[Source]) -> Patching:
    """The patching for the first frame that can be read."""
    errors = []
    for source in sources:
        try:
            return Patching.for_frame(source.load())
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _readable_samples(sampler: "Sampler", pictures: Sequence["PictureLoader"], scheduler: str | None) -> list["Sample"]:
    """A frame that cannot be read is left out here. Its error is reported when it is rated."""
    results = bounded_map(partial(_sample_or_error, sampler), enumerate(pictures), scheduler)
    found = list(track(results, "Embedding images", len(pictures)))
    if samples := [each for each in found if not isinstance(each, str)]:
        return samples
    raise InputError(found[0])


def _sample_or_error(sampler: "Sampler", numbered: tuple[int, "PictureLoader"]) -> "Sample | str":
    try:
        return sampler(numbered)
    except InputError as error:
        return str(error)
