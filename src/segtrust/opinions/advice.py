"""From a user's choice of backbone to its opinions on their labelled frames."""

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


def teaching_frames(unlabelled: Dataset) -> list[Source]:
    """The frames whose predictions the read-out learns from: a bounded number, spread over the set."""
    bare = replace(unlabelled, labels=None, side_inputs={}, heatmaps={}, predecessors=None)
    return [bare[position] for position in sorted(sample_positions(len(bare), _MOST_UNLABELLED))]


@dataclass(frozen=True)
class Advice:
    """A backbone, and further labelled images for its read-out."""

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
        if backbone in (None, NONE):
            if not patches is bank_images is bank_labels is unlabelled is None:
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
        """The advisor for new frames, and the dataset with opinions by read-outs that never saw each unit."""
        from segtrust.opinions.teaching import Sampler, bank_pictures, picture_of, teach

        bare = replace(dataset, side_inputs={}, heatmaps={}, predecessors=None, checks_labels=False)
        pictures: list[Any] = [partial(picture_of, source) for source in bare]
        if self.bank_images is not None:
            pictures += bank_pictures(self.bank_images, self.bank_labels, dataset.spec)
        patching = Patching.suiting(bare[0].load(), self.patches)
        sampler = Sampler(self.backbone, patching, dataset.spec.n_classes, len(pictures), seed)
        folds = frame_folds(units) if units.max() + 1 >= (FOLDS if dataset.groups is None else 2) else None
        others = []
        if self.unlabelled is not None:
            chosen = teaching_frames(self.unlabelled)
            others = replace(sampler, pictures=len(chosen)).samples(
                [partial(picture_of, each) for each in chosen], scheduler
            )
        advisors = teach(sampler, sampler.samples(pictures, scheduler), len(dataset), folds, others)
        return advisors.for_new_frames, dataset.with_side_input(BACKBONE, advisors.out_of_fold.__getitem__)
