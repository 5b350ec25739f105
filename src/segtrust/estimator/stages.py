"""Fitting once without second opinions and again with them, so that a frame can be rated with whatever it has."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

from segtrust.data.dataset import Dataset
from segtrust.estimator.fit import Fitted, fit_all
from segtrust.metrics.words import percent
from segtrust.opinions.advice import Advice
from segtrust.opinions.advisor import BACKBONE, BACKBONE_OPINIONS, Advisor
from segtrust.opinions.ensembles import ENSEMBLE
from segtrust.opinions.flips import FLIPS
from segtrust.opinions.video import PREVIOUS, VIDEO
from segtrust.pixels.qipf.method import QIPF

OPINIONS = {BACKBONE: BACKBONE_OPINIONS, FLIPS: (FLIPS,), ENSEMBLE: (ENSEMBLE,), VIDEO: (PREVIOUS,)}
"""The opinions that each source gives."""
_SCORES = {"auroc": "AUROC", "r2": "R²", "spearman": "Spearman"}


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
    others = [source for source in (FLIPS, VIDEO) if source in dataset.side_inputs]
    dataset = dataset.keeping_scores() if advice or others else dataset
    fit = partial(fit_all, model=model, seed=seed, qipf=qipf, device=device, scheduler=scheduler)
    plain, units = fit(dataset.without(others))
    stages, advisor, sources = [plain], None, []
    if advice:
        advisor, dataset = advice.teach(dataset, units, seed, scheduler)
        stages.append(fit(dataset.without(others), opinions=BACKBONE_OPINIONS)[0])
        sources.append(BACKBONE)
    if others or advice and ENSEMBLE in dataset.side_inputs:
        sources += [source for source in OPINIONS if source in dataset.side_inputs and source != BACKBONE]
        stages.append(fit(dataset, opinions=tuple(name for source in sources for name in OPINIONS[source]))[0])
    return stages, advisor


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
