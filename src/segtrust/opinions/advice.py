"""The backbone's options in `fit` and `audit`: checking them, and training the read-outs that they ask for."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from segtrust._learn.folds import FOLDS, frame_folds
from segtrust._runtime.errors import InputError
from segtrust.data.dataset import Dataset, sample_positions
from segtrust.data.source import Source
from segtrust.networks.backbone import NONE, Backbone
from segtrust.opinions.advisor import BACKBONE, Advisor
from segtrust.opinions.patches import PATCH_LIMITS, PATCHES, Patching

_MOST_UNLABELLED = 256
"""Frames that the own read-out learns from. Each costs a pass of the backbone, and these already fill its sample."""


def teaching_frames(unlabelled: Dataset) -> list[Source]:
    """The frames whose predictions the read-out learns from: a bounded number, spread over the set."""
    frames = replace(unlabelled, labels=None, side_inputs={}, heatmaps={}, predecessors=None)
    return [frames[position] for position in sorted(sample_positions(len(frames), _MOST_UNLABELLED))]


@dataclass(frozen=True)
class Advice:
    """A user's choice of backbone, and the further frames that its read-outs learn from."""

    backbone: Backbone
    patches: int
    bank_images: Any
    bank_labels: Any
    unlabelled: Dataset | None
    """Frames whose predictions teach the read-out that needs no labels."""

    @classmethod
    def checked(
        cls,
        dataset: Dataset,
        backbone: Any,
        patches: int | None = None,
        bank_images: Any = None,
        bank_labels: Any = None,
        unlabelled: Dataset | None = None,
    ) -> "Advice | None":
        """The options once they are known to be valid, or None if they ask for no backbone."""
        if backbone in (None, NONE):
            if any(option is not None for option in (patches, bank_images, bank_labels, unlabelled)):
                raise InputError(
                    "--patches, --bank-images and --unlabelled-outputs are for the backbone. Give --backbone too."
                )
            return None
        if dataset.images is None:
            raise InputError("The backbone looks at the images. Give them with --images.")
        if (bank_images is None) != (bank_labels is None):
            raise InputError("Give both --bank-images and --bank-labels.")
        fewest, most = PATCH_LIMITS
        if patches is not None and not fewest <= patches <= most:
            raise InputError(f"patches must be from {fewest} to {most}, not {patches}.")
        backbone = backbone if isinstance(backbone, Backbone) else Backbone(backbone)
        backbone.check()
        return cls(backbone, patches or PATCHES, bank_images, bank_labels, unlabelled)

    def teach(
        self, dataset: Dataset, units: np.ndarray, seed: int, scheduler: str | None = None
    ) -> tuple[Advisor, Dataset]:
        """Train the read-outs. `units` numbers each frame's independent unit, and folds keep those whole.

        Returns the advisor for new frames, and the dataset with out-of-fold opinions.
        """
        from segtrust.opinions.bank import bank_pictures, without_copies
        from segtrust.opinions.teaching import Sampler, picture_of, teach

        frames = replace(dataset, side_inputs={}, heatmaps={}, predecessors=None, checks_labels=False)
        pictures: list[Any] = [partial(picture_of, source) for source in frames]
        if self.bank_images is not None:
            bank = bank_pictures(self.bank_images, self.bank_labels, dataset.spec)
            pictures += without_copies(bank, pictures, scheduler)
        patching = Patching.for_frame(frames[0].load(), self.patches)
        sampler = Sampler(self.backbone, patching, dataset.spec.n_classes, len(pictures), seed)
        unlabelled = []
        if self.unlabelled is not None:
            others = [partial(picture_of, source) for source in teaching_frames(self.unlabelled)]
            unlabelled = replace(sampler, n_pictures=len(others)).samples(others, scheduler)
        samples = sampler.samples(pictures, scheduler)
        fewest_units = FOLDS if dataset.groups is None else 2
        folds = frame_folds(units) if units.max() + 1 >= fewest_units else None
        advisors = teach(sampler, samples[: len(frames)], folds, samples[len(frames) :], unlabelled)
        return advisors.for_new_frames, dataset.with_side_input(BACKBONE, advisors.out_of_fold.__getitem__)
