"""Learning the backbone's read-outs from a bounded sample of a set's patches."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from segtrust._learn.folds import FOLDS
from segtrust._runtime.parallel import bounded_map
from segtrust._runtime.progress import track
from segtrust.data.source import Source
from segtrust.networks.backbone import Backbone
from segtrust.opinions import readout
from segtrust.opinions.advisor import OWN, TAUGHT, Advisor, block_folds, predicted_classes
from segtrust.opinions.patches import SUBCELLS, Patching
from segtrust.opinions.readout import Patches, ReadOut

_MOST_PATCHES, _MOST_SHARES = 160_000, 50_000_000
"""These bound the sample's memory: about 250 MB of DINOv2's features, and 100 MB for each read-out's targets."""
_RECIPES = {TAUGHT: readout.TAUGHT, OWN: readout.OWN}
_IN_NO_FOLD = -1


class Picture(NamedTuple):
    """An image, and the class maps that read-outs learn from it."""

    image: np.ndarray
    valid: np.ndarray | None
    targets: Mapping[str, np.ndarray]
    """Each pixel's class or -1, by the read-out's name."""


PictureLoader = Callable[[], Picture]


def picture_of(source: Source) -> Picture:
    """A frame's labels are the taught read-out's target, and its prediction is the own read-out's."""
    frame = source.load()
    assert frame.image is not None
    labels = {} if frame.labels is None else {TAUGHT: frame.labels}
    return Picture(frame.image, frame.valid, labels | {OWN: predicted_classes(frame)})


class Sample(NamedTuple):
    """Some patches of one picture or more. See `Patches` for the shapes."""

    features: np.ndarray
    weight: np.ndarray
    block_fold: np.ndarray
    shares: dict[str, np.ndarray]
    """By the read-out's name."""

    def patches(self, name: str) -> Patches:
        """What the read-out of this name learns from."""
        return Patches(self.features, self.shares[name], self.weight.astype(np.float32))


def concatenated(samples: Sequence[Sample]) -> Sample:
    """All in one. Where a sample lacks a read-out's target, its patches have no class for that one."""
    templates = {name: shares for sample in samples for name, shares in sample.shares.items()}

    def shares_of(sample: Sample, name: str) -> np.ndarray:
        if name in sample.shares:
            return sample.shares[name]
        return np.zeros((len(sample.weight), *templates[name].shape[1:]), templates[name].dtype)

    return Sample(
        np.concatenate([sample.features for sample in samples]),
        np.concatenate([sample.weight for sample in samples]),
        np.concatenate([sample.block_fold for sample in samples]),
        {name: np.concatenate([shares_of(sample, name) for sample in samples]) for name in templates},
    )


@dataclass(frozen=True)
class Sampler:
    """Embeds a picture, and keeps as many of its patches as are its share of the limit."""

    backbone: Backbone
    patching: Patching
    n_classes: int
    n_pictures: int
    seed: int

    def __call__(self, numbered: tuple[int, PictureLoader]) -> Sample:
        number, load = numbered
        picture, random = load(), np.random.default_rng((self.seed, number))
        depth, rows, columns = self.patching.grid(picture.image.shape[:-1])
        quota = min(_MOST_PATCHES, _MOST_SHARES // (SUBCELLS**2 * self.n_classes)) / self.n_pictures
        parts = []
        for piece in self.patching.pieces(self.backbone, picture.image, picture.valid):
            shares = {}
            for name, classes in picture.targets.items():
                by_cell = self.patching.class_shares(classes, piece, self.n_classes)
                shares[name] = by_cell.reshape(-1, *by_cell.shape[-2:])
            chance = _chance_to_keep(shares.values(), quota / (depth * rows * columns))
            kept = np.flatnonzero(random.random(len(chance)) < chance)
            features = piece.features.reshape(len(chance), -1)
            folds = np.broadcast_to(block_folds(piece, rows, columns), piece.features.shape[:3]).ravel()
            targets = {name: each[kept].astype(np.float16) for name, each in shares.items()}
            parts.append(Sample(features[kept], 1 / chance[kept], folds[kept], targets))
        return concatenated(parts)

    def samples(self, pictures: Iterable[PictureLoader], scheduler: str | None = None) -> list[Sample]:
        return list(track(bounded_map(self, enumerate(pictures), scheduler), "Embedding images", self.n_pictures))


def _chance_to_keep(targets: Iterable[np.ndarray], rate: float) -> np.ndarray:
    """For each patch: `rate` on average, more with a class that is rare in the picture, and 0 without any class."""
    class_shares = np.sum([shares.sum(1) for shares in targets], 0)
    rarity = class_shares @ (class_shares.sum(0) + 1) ** -0.5
    if rate >= 1:
        return np.sign(rarity)
    return (rarity * (rate * len(rarity) / max(rarity.sum(), 1e-9))).clip(max=1)


class Advisors(NamedTuple):
    for_new_frames: Advisor
    out_of_fold: list[Advisor]
    """For each fitting frame, an advisor that has not learned from it."""


def teach(
    sampler: Sampler,
    fitting: Sequence[Sample],
    folds: np.ndarray | None,
    bank: Sequence[Sample] = (),
    unlabelled: Sequence[Sample] = (),
) -> Advisors:
    """Train each read-out once for each fold, on the other folds.

    `folds` has one for each `fitting` frame. Without it, the folds are blocks within each frame. All folds learn
    from the `bank`, and those of the own read-out also from the `unlabelled` frames.
    """
    n_folds = FOLDS if folds is None else int(folds.max()) + 1
    fold_of_patch = np.concatenate(
        [each.block_fold if folds is None else np.full(len(each.weight), folds[i]) for i, each in enumerate(fitting)]
        + [np.full(len(each.weight), _IN_NO_FOLD) for each in bank]
    )
    sample = concatenated([*fitting, *bank, *unlabelled])
    unlabelled_rows = np.arange(len(fold_of_patch), len(sample.weight))

    def train(job: tuple[str, int]) -> ReadOut:
        name, fold = job
        rows = np.flatnonzero(fold_of_patch != fold)
        if name == OWN:
            rows = np.concatenate([rows, unlabelled_rows])
        return readout.train(sample.patches(name), rows, _RECIPES[name], (sampler.seed, fold))

    jobs = [(name, fold) for name in sample.shares for fold in range(n_folds)]
    trained = list(track(bounded_map(train, jobs), "Learning read-outs", len(jobs)))
    members = {name: trained[i * n_folds : (i + 1) * n_folds] for i, name in enumerate(sample.shares)}

    def advisor(readouts: Mapping[str, Sequence[ReadOut]]) -> Advisor:
        return Advisor(sampler.backbone, sampler.patching, readouts)

    averaged = advisor({name: [ReadOut.mean(each)] for name, each in members.items()})
    if folds is None:
        return Advisors(averaged, [advisor(members)] * len(fitting))
    by_fold = [advisor({name: [each[fold]] for name, each in members.items()}) for fold in range(n_folds)]
    return Advisors(averaged, [by_fold[fold] for fold in folds])
