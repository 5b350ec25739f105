"""Learning the backbone's read-outs from a bounded sample of a set's patches."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from segtrust._learn.folds import FOLDS
from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import bounded_map
from segtrust._runtime.progress import track
from segtrust.data.columns import Frames, named_images, partner_column
from segtrust.data.images import as_image, read_image
from segtrust.data.labels.masks import as_classes, mask_shapes
from segtrust.data.scores.volumes import reversed_axes
from segtrust.data.source import Source
from segtrust.data.spec import InputSpec
from segtrust.io.geometry import Raster
from segtrust.io.limits import dimensions
from segtrust.io.rasters import as_raster
from segtrust.networks.backbone import Backbone
from segtrust.opinions import readout
from segtrust.opinions.advisor import OWN, TAUGHT, Advisor, block_folds, predicted_classes
from segtrust.opinions.patches import SUBCELLS, Patching
from segtrust.opinions.readout import Patches, ReadOut

_MOST_PATCHES, _MOST_SHARES = 160_000, 50_000_000
_RECIPES = {TAUGHT: readout.TAUGHT, OWN: readout.OWN}
_IN_NO_FOLD = -1


class Picture(NamedTuple):
    """An image, and the maps that read-outs learn from it."""

    image: np.ndarray
    valid: np.ndarray | None
    targets: Mapping[str, np.ndarray]
    """Each pixel's class or -1, by the read-out's name."""


class Sample(NamedTuple):
    """Some patches of one picture."""

    features: np.ndarray
    weight: np.ndarray
    block_fold: np.ndarray
    shares: dict[str, np.ndarray]


def picture_of(source: Source) -> Picture:
    """A frame's labels teach one read-out, and its prediction the other."""
    frame = source.load()
    assert frame.image is not None
    labels = {} if frame.labels is None else {TAUGHT: frame.labels}
    return Picture(frame.image, frame.valid, labels | {OWN: predicted_classes(frame)})


def bank_pictures(images: Any, labels: Any, spec: InputSpec) -> list[Callable[[], Picture]]:
    """Labelled images without scores, such as the network's own training set."""
    names, image_of = named_images(images)
    label_of = partner_column(Frames(names, None, isinstance(images, str | os.PathLike)), labels, "labels", strict=True)
    assert label_of is not None
    return [partial(_bank_picture, image_of(i), label_of(i), spec) for i in range(len(names))]


def _bank_picture(image: Any, labels: Any, spec: InputSpec) -> Picture:
    image, labels = (part() if callable(part) else part for part in (image, labels))
    pixels, mask = read_image(image, spec.options), as_raster(labels, "labels", "a label of the bank", host=True)
    mask = reversed_axes(mask) if mask.is_nifti else mask
    if (shape := pixels.shape[:-1]) not in mask_shapes(mask):
        raise InputError(f"{mask.origin} is {dimensions(mask.values.shape)}, but its image is {dimensions(shape)}.")
    classes = as_classes(mask, shape, spec)
    if mask.is_nifti and spec.nifti_reversed is False:
        pixels, classes = pixels.swapaxes(0, 2), classes.T
    if spec.dimensions < classes.ndim:  # nnU-Net's 2D cases.
        pixels, classes = pixels.reshape(*classes.squeeze().shape, -1), classes.squeeze()
    return Picture(as_image(Raster(pixels, f"the image of {mask.origin}"), None, spec), None, {TAUGHT: classes})


@dataclass(frozen=True)
class Sampler:
    backbone: Backbone
    patching: Patching
    n_classes: int
    pictures: int
    """How many share the limit on patches."""
    seed: int

    def __call__(self, numbered: tuple[int, Callable[[], Picture]]) -> Sample:
        picture, random = numbered[1](), np.random.default_rng((self.seed, numbered[0]))
        depth, rows, columns = self.patching.grid(picture.image.shape[:-1])
        room = min(_MOST_PATCHES, _MOST_SHARES // (SUBCELLS**2 * self.n_classes)) / self.pictures
        parts = []
        for piece in self.patching.pieces(self.backbone, picture.image, picture.valid):
            shares = {
                name: self.patching.class_shares(classes, piece, self.n_classes).reshape(
                    -1, SUBCELLS**2, self.n_classes
                )
                for name, classes in picture.targets.items()
            }
            # Patches of a picture's rare classes are kept more often.
            totals = sum(each.sum(1) for each in shares.values())
            chance = totals @ (totals.sum(0) + 1) ** -0.5  # type: ignore[union-attr]
            chance = (chance * room * len(chance) / (depth * rows * columns * max(chance.sum(), 1e-9))).clip(max=1)
            chance = chance if room < depth * rows * columns else np.sign(chance)
            kept = np.flatnonzero(random.random(len(chance)) < chance)
            folds = np.broadcast_to(block_folds(piece, rows, columns), piece.features.shape[:3]).ravel()
            features = piece.features.reshape(len(chance), -1)[kept]
            parts.append(
                Sample(
                    features,
                    1 / chance[kept],
                    folds[kept],
                    {name: each[kept].astype(np.float16) for name, each in shares.items()},
                )
            )
        return joined(parts)

    def samples(self, pictures: Iterable[Callable[[], Picture]], scheduler: str | None = None) -> list[Sample]:
        return list(
            track(bounded_map(self, enumerate(pictures), scheduler), "Looking through the backbone", self.pictures)
        )


def joined(samples: Sequence[Sample]) -> Sample:
    """A map that a sample lacks gives its patches no class."""
    like = {name: each for sample in samples for name, each in sample.shares.items()}
    shares = {
        name: np.concatenate(
            [s.shares.get(name, np.zeros((len(s.weight), *form.shape[1:]), form.dtype)) for s in samples]
        )
        for name, form in like.items()
    }
    features, weight, folds = (np.concatenate(column) for column in zip(*(each[:3] for each in samples), strict=True))
    return Sample(features, weight, folds, shares)


class Advisors(NamedTuple):
    for_new_frames: Advisor
    out_of_fold: list[Advisor]
    """For each frame that was sampled, an advisor that has not learned from it."""


def teach(
    sampler: Sampler,
    samples: Sequence[Sample],
    frames: int,
    folds: np.ndarray | None,
    unlabelled: Sequence[Sample] = (),
) -> Advisors:
    """A read-out for each of the samples' maps and each fold, which learns from the other folds.

    The first samples are those of so many `frames`; any further ones are a bank, which all folds learn from, as they do
    from the predictions on `unlabelled` frames. Without the frames' `folds`, they are blocks of each frame.
    """
    fold_of = np.concatenate(
        [
            np.broadcast_to(
                _IN_NO_FOLD if i >= frames else each.block_fold if folds is None else folds[i], len(each.weight)
            )
            for i, each in enumerate(samples)
        ]
    )
    count, whole = FOLDS if folds is None else int(folds.max()) + 1, joined([*samples, *unlabelled])

    def train(job: tuple[str, int]) -> ReadOut:
        name, fold = job
        patches = Patches(whole.features, whole.shares[name], whole.weight.astype(np.float32))
        further = np.arange(len(fold_of), len(whole.weight) if name == OWN else 0)
        rows = np.concatenate([np.flatnonzero(fold_of != fold), further])
        return readout.train(patches, rows, _RECIPES[name], (sampler.seed, fold))

    jobs = [(name, fold) for name in whole.shares for fold in range(count)]
    trained = list(track(bounded_map(train, jobs), "Learning read-outs", len(jobs)))
    members = {name: trained[i * count : (i + 1) * count] for i, name in enumerate(whole.shares)}

    def advisor(choose: Callable[[list[ReadOut]], list[ReadOut]]) -> Advisor:
        return Advisor(sampler.backbone, sampler.patching, {name: choose(each) for name, each in members.items()})

    by_fold = [advisor(lambda each, k=k: each if folds is None else [each[k]]) for k in range(count)]  # type: ignore[misc]
    out_of_fold = [by_fold[0 if folds is None else folds[i]] for i in range(frames)]
    return Advisors(advisor(lambda each: [ReadOut.mean(each)]), out_of_fold)
