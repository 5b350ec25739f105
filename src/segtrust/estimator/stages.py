"""Fitting once without second opinions and again with them, so that a frame can be rated with whatever it has."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from segtrust._learn.folds import FOLDS, frame_folds
from segtrust._runtime.errors import InputError
from segtrust.data.dataset import Dataset
from segtrust.estimator.fit import Fitted, fit_all
from segtrust.metrics.words import percent
from segtrust.networks.backbone import NONE, Backbone
from segtrust.opinions.advisor import BACKBONE, BACKBONE_OPINIONS, Advisor
from segtrust.opinions.ensembles import ENSEMBLE
from segtrust.opinions.flips import FLIPS
from segtrust.opinions.patches import PATCHES, Patching
from segtrust.opinions.video import PREVIOUS, VIDEO
from segtrust.pixels.qipf.method import QIPF

OPINIONS = {BACKBONE: BACKBONE_OPINIONS, FLIPS: (FLIPS,), ENSEMBLE: (ENSEMBLE,), VIDEO: (PREVIOUS,)}
"""The opinions that each source gives."""
_SCORES = {"auroc": "AUROC", "r2": "R²", "spearman": "Spearman"}


@dataclass(frozen=True)
class Advice:
    """The backbone that `fit` is to use, and further labelled images for its read-out."""

    backbone: Backbone
    patches: int
    bank_images: Any
    bank_labels: Any

    @classmethod
    def checked(cls, backbone: Any, patches: int | None, bank_images: Any, bank_labels: Any) -> "Advice | None":
        if backbone in (None, NONE):
            if not patches is bank_images is bank_labels is None:
                raise InputError(
                    "--patches, --bank-images and --bank-labels are for the backbone. Give --backbone too."
                )
            return None
        if (bank_images is None) != (bank_labels is None):
            raise InputError("Give both --bank-images and --bank-labels.")
        if patches is not None and not 16 <= patches <= 4096:
            raise InputError(f"patches must be from 16 to 4096, not {patches}.")
        backbone = backbone if isinstance(backbone, Backbone) else Backbone(backbone)
        backbone.check()
        return cls(backbone, patches or PATCHES, bank_images, bank_labels)


def sources_of(stage: Fitted) -> list[str]:
    return [source for source, names in OPINIONS.items() if names[0] in stage.extractor.opinions]


def richest(stages: Sequence[Fitted], opinions: Collection[str]) -> Fitted:
    """The last stage that needs no other opinions than these."""
    return next(stage for stage in reversed(stages) if all(name in opinions for name in stage.extractor.opinions))


def fit_stages(
    dataset: Dataset,
    model: Any,
    seed: int,
    advice: Advice | None,
    qipf: QIPF | None,
    device: str | None,
    scheduler: str | None,
) -> tuple[list[Fitted], Advisor | None]:
    """A stage without opinions; one with the backbone's alone; and one with all. Each has its own calibration.

    An ensemble's disagreement reaches every stage as heatmaps, so by itself it needs no stage of its own.
    """
    if advice and dataset.images is None:
        raise InputError("The backbone looks at the images. Give them with --images.")
    others = [source for source in (FLIPS, VIDEO) if source in dataset.side_inputs]
    dataset = dataset.keeping_scores() if advice or others else dataset
    fit = partial(fit_all, model=model, seed=seed, qipf=qipf, device=device, scheduler=scheduler)
    plain, units = fit(dataset.without(others))
    stages, advisor, sources = [plain], None, []
    if advice:
        advisor, dataset = _with_backbone(dataset, advice, units, seed, scheduler)
        stages.append(fit(dataset.without(others), opinions=BACKBONE_OPINIONS)[0])
        sources.append(BACKBONE)
    if others or advice and ENSEMBLE in dataset.side_inputs:
        sources += [source for source in OPINIONS if source in dataset.side_inputs and source != BACKBONE]
        stages.append(fit(dataset, opinions=tuple(name for source in sources for name in OPINIONS[source]))[0])
    return stages, advisor


def _with_backbone(
    dataset: Dataset, advice: Advice, units: np.ndarray, seed: int, scheduler: str | None
) -> tuple[Advisor, Dataset]:
    """The advisor for new frames, and the dataset with the opinions of read-outs that never saw each frame."""
    from segtrust.opinions.teaching import Sampler, bank_pictures, picture_of, teach

    bare = replace(dataset, side_inputs={}, heatmaps={}, predecessors=None, checks_labels=False)
    pictures: list[Any] = [partial(picture_of, source) for source in bare]
    if advice.bank_images is not None:
        pictures += bank_pictures(advice.bank_images, advice.bank_labels, dataset.spec)
    patching = Patching.suiting(bare[0].load(), advice.patches)
    sampler = Sampler(advice.backbone, patching, dataset.spec.n_classes, len(pictures), seed)
    has_folds = units.max() + 1 >= (FOLDS if dataset.groups is None else 2)
    advisors = teach(
        sampler, sampler.samples(pictures, scheduler), len(dataset), frame_folds(units) if has_folds else None
    )
    return advisors.for_new_frames, dataset.with_side_input(BACKBONE, advisors.out_of_fold.__getitem__)


def restore_stages(states: Sequence[Mapping[str, Any]], has_backbone: bool) -> list[Fitted]:
    """Take back the stages' `state()`, which may be hostile."""
    if not 0 < len(states) <= 3:
        raise ValueError("bad stages")
    stages = list(map(Fitted.restore, states))
    for stage in stages:
        opinions = tuple(name for source in sources_of(stage) for name in OPINIONS[source])
        is_alike = (stage.spec, stage.heatmaps) == (stages[0].spec, stages[0].heatmaps)
        if opinions != stage.extractor.opinions or not is_alike or bool(opinions) == (stage is stages[0]):
            raise ValueError("the stages do not fit together")
    if has_backbone != (BACKBONE in sources_of(stages[-1])):
        raise ValueError("the backbone's read-outs are missing")
    return stages


def summarise_stages(stages: Sequence[Fitted]) -> str:
    """What each set of opinions gave in validation, and what repairing gains."""
    lines, repair = [], stages[-1].repair
    for stage in stages if len(stages) > 1 else ():
        scores = ", ".join(f"{title} {percent(stage.heads.validation[name])}" for name, title in _SCORES.items())
        lines.append(f"With {' and '.join(sources_of(stage)) or 'no second opinion'}: {scores}.")
    gain = (
        f"gain {100 * repair.gain:.1f} points of mIoU, out of fold"
        if repair.gain
        else "are the network's own: no repair gained"
    )
    return "\n".join([*lines, f"Repaired masks {gain}."])
