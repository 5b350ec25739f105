"""Learning the backbone's read-out from a network's own predictions, and how far it can reproduce them."""

import hashlib
from collections.abc import Callable, Sequence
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
    from segtrust.opinions.teaching import Picture, Sample, Sampler

_FEWEST_IN_SAMPLE = 30_000
"""From fewer patches even a linear map learns the network's accidents by heart, so it then rates other blocks."""
_MOST_JUDGED = 20_000


@dataclass(frozen=True)
class Lesson:
    """The frames that a read-out is to learn from."""

    dataset: Dataset
    backbone: Backbone

    @property
    def sources(self) -> list[Source]:
        return teaching_frames(self.dataset)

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
        advisor = Advisor(self.backbone, sampler.patching, {OWN: members})
        return Checker(spec, advisor, trust_in_backbone(*kappas(whole, members)), len(whole.weight))


def kappas(sample: "Sample", members: Sequence["ReadOut"]) -> tuple[float, float]:
    """How well the best map on the read-out's grid agrees with the prediction, and how well the read-out does."""
    rows = np.arange(0, len(sample.weight), len(sample.weight) // _MOST_JUDGED + 1)
    shares = sample.shares[OWN][rows] * sample.weight[rows, None, None]
    chosen = np.stack([each.logits(sample.features[rows, None, None]).argmax(-1) for each in members])
    chosen = chosen[sample.block_fold[rows] % len(members), np.arange(len(rows))].reshape(*shares.shape[:2], 1)
    shares /= shares.sum() or 1

    def kappa(classes: np.ndarray) -> float:
        chance = np.bincount(classes.ravel(), shares.sum(2).ravel(), shares.shape[2]) @ shares.sum((0, 1))
        return float((np.take_along_axis(shares, classes, 2).sum() - chance) / max(1 - chance, 1e-9))

    return kappa(shares.argmax(2)[..., None]), kappa(chosen)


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
