"""`rank`: which of several networks is best on the same unlabelled frames."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import bounded_map
from segtrust._runtime.progress import track
from segtrust._runtime.types import (
    Groups,
    Location,
    Outputs,
    PerFrame,
)
from segtrust.data.conventions import Conventions
from segtrust.data.dataset import Dataset, sample_positions
from segtrust.inputs import Inputs, gather_inputs
from segtrust.io.names import printable
from segtrust.metrics.bootstrap import Bootstrap
from segtrust.unlabelled.learning import Lesson
from segtrust.unlabelled.opening import backbone_for
from segtrust.unlabelled.scoring import OverlapCounter, Scores

MOST_FRAMES = 2000
"""More frames would narrow the intervals only below the error of the method itself."""
_RESAMPLES = 1000
_LISTED_FRAMES, _PRINTED = 10, 3
"""Of the frames on which two networks differ most: so many are returned, and so many frames and classes printed."""


class Ranking(list[dict[str, Any]]):
    """What `rank` returns: a dict for each network, best first. Printing it gives what `segtrust rank` prints."""

    def __repr__(self) -> str:
        width = max((len(_name(entry)) for entry in self), default=0)
        lines = [f"{'':3}{'outputs':{width}}  score  95% interval"]
        for place, entry in enumerate(self, 1):
            lines.append(f"{place:<3}{_name(entry):{width}}  {entry['score']:.3f}  {_interval(entry)}")
        for ahead, behind in pairwise(self):
            lines += ["", *_describe_lead(ahead, behind)]
        lines += ["", "Scores rank these networks and are no IoU. Confirm a lead of under 0.02 with labels."]
        return "\n".join(map(printable, lines))


def rank(
    outputs: Sequence[Outputs | Inputs],
    images: PerFrame | None = None,
    *,
    backbone: Location | None = None,
    groups: Groups | None = None,
    conventions: Conventions | None = None,
    scheduler: str | None = None,
) -> Ranking:
    """Rank several networks or checkpoints on the same frames, without labels.

    A network's score is the overlap of its predicted classes with what a frozen backbone makes of them: a linear
    read-out that imitates the network, and the vote of the patches that look alike. Neither can follow a network's
    accidents. Only the predicted classes count, so a network's confidence cannot change its place.

    Parameters
    ----------
    outputs : sequence
        For each network, its scores or masks for the same frames, the network itself, or `Inputs`.
    images : folder or sequence
        The frames' images. Of more than 2,000, so many are taken.
    backbone : str or path, optional
        "dinov2" (the default), a Hugging Face name or a folder.
    groups : str or sequence, optional
        Each frame's video or patient. Intervals resample whole groups.
    conventions : Conventions, optional
        How to read the files.
    scheduler : str, optional
        The address of a Dask cluster to run on.

    Returns
    -------
    list of dict
        Best first. Each has `outputs` as it was given and its `position` among them, a `score` (higher is better)
        with its 95% interval from `low` to `high`, and its `differences` to each network behind it. A difference
        has that one's `position`, `difference`, `low`, `high` and `within_noise`; the same for each of its
        `classes`; and the `frames` on which the two differ most. One frame or group gives no interval.

    Examples
    --------
    >>> ranking = segtrust.rank(["new/outputs", "new-labels"], "new/images")  # one gave scores, and one masks
    >>> best = ranking[0]["outputs"]
    """
    if not isinstance(outputs, list | tuple) or len(outputs) < 2:
        raise InputError("rank compares networks. Give the outputs of two or more, in a list.")
    given = [gather_inputs(each, None, images, groups=groups, conventions=conventions) for each in outputs]
    backbones = [backbone_for(each, backbone, "rank") for each in given]
    if None in backbones or not (shared := backbones[0]):
        raise InputError("rank needs the backbone, which looks at the images. Give them with --images.")
    datasets = [each.keeping_scores() for each in _same_frames(given)]
    first = datasets[0]
    widest = max((each.spec for each in datasets), key=lambda spec: spec.n_classes)  # Masks may lack the last classes.
    advisors = [Lesson(each, shared).learn(scheduler).advisor for each in datasets]
    counter = OverlapCounter([each for each in advisors if each], widest.n_classes)
    counts = track(bounded_map(counter, zip(*datasets, strict=True), scheduler), "Judging", len(first))
    scores = Scores(np.stack(list(counts)), np.arange(widest.n_classes) != first.spec.background)
    return _ranking(outputs, scores, first, widest.class_names)


def _same_frames(given: Sequence[Inputs]) -> list[Dataset]:
    """Each network's frames in one order. Their names may differ, so their images tell which belong together."""
    datasets = [each._open() for each in given]
    places = [{_image_of(each, i): i for i in range(len(each))} for each in datasets]
    first = datasets[0]
    for number, (dataset, found) in enumerate(zip(datasets, places, strict=True), 1):
        if unmatched := places[0].keys() ^ found.keys():
            raise InputError(
                f"Only one of the outputs 1 and {number} has the frame {min(map(str, unmatched))}. "
                "Give all the same frames."
            )
        ours, theirs = first.spec, dataset.spec
        may_lack_classes = any(spec.masks and not spec.table for spec in (ours, theirs))
        if not may_lack_classes and ours.class_names != theirs.class_names:
            raise InputError(
                f"The outputs 1 and {number} have different classes ({ours.n_classes} and {theirs.n_classes}). "
                "Give networks for the same task, and for masks list their classes with --classes."
            )
    images = [_image_of(first, i) for i in sorted(sample_positions(len(first), MOST_FRAMES))]
    return [each.subset([found[image] for image in images]) for each, found in zip(datasets, places, strict=True)]


def _image_of(dataset: Dataset, position: int) -> Any:
    """What identifies a frame: its image's path or paths, or else its position."""
    image = dataset[position].image
    return image if isinstance(image, str) or type(image) is tuple else position


def _ranking(outputs: Sequence[Any], scores: Scores, frames: Dataset, class_names: Sequence[str]) -> Ranking:
    """The scores, and each pair's differences, with intervals from resampling the frames or their groups."""
    order = np.argsort(-scores.networks(np.ones(len(frames))), kind="stable").tolist()
    pairs = list(combinations(order, 2))

    def measure(weights: np.ndarray) -> dict[str, float]:
        """By key: "a" is a network's score, "a-b" its lead over another, and "a-b c" that lead in one class."""
        whole, classes = scores.networks(weights), scores.classes(weights)
        values = {f"{a}": whole[a] for a in order} | {f"{a}-{b}": whole[a] - whole[b] for a, b in pairs}
        for a, b in pairs:
            values |= {f"{a}-{b} {c}": gap for c, gap in zip(scores.present, classes[a] - classes[b], strict=True)}
        return values

    units = np.arange(len(frames)) if frames.groups is None else frames.groups
    found = Bootstrap(int(units.max()) + 1, _RESAMPLES, seed=0)(measure, units)

    def estimate(key: str, name: str) -> dict[str, Any]:
        low, high = found["intervals"][key] or (None, None)
        return {name: float(found[key]), "low": low, "high": high}

    def difference(key: str) -> dict[str, Any]:
        gap = estimate(key, "difference")
        return gap | {"within_noise": gap["low"] is None or gap["low"] <= 0 <= gap["high"]}

    def compared(a: int, b: int) -> dict[str, Any]:
        gaps = scores.frames[:, a] - scores.frames[:, b]
        furthest = np.argsort(-np.abs(gaps), kind="stable")[:_LISTED_FRAMES]
        classes = [
            {"class": c, "class_name": class_names[c], **difference(f"{a}-{b} {c}")} for c in scores.present.tolist()
        ]
        listed = [{"frame": frames.names[i], "difference": float(gaps[i])} for i in furthest if gaps[i]]
        return {"position": b, **difference(f"{a}-{b}"), "classes": classes, "frames": listed}

    return Ranking(
        {"outputs": outputs[a], **estimate(f"{a}", "score"), "position": a}
        | {"differences": [compared(a, b) for b in order[place + 1 :]]}
        for place, a in enumerate(order)
    )


def _describe_lead(ahead: dict[str, Any], behind: dict[str, Any]) -> list[str]:
    lead = next(each for each in ahead["differences"] if each["position"] == behind["position"])
    size = f"{lead['difference']:.3f} ({_interval(lead)})"
    verdict = f"{_name(ahead)} is ahead of {_name(behind)} by {size}."
    if lead["within_noise"]:
        verdict = f"{_name(ahead)} and {_name(behind)} cannot be told apart: {size} is within noise."
    beyond_noise = sorted((each for each in lead["classes"] if not each["within_noise"]), key=_largest_first)
    classes = ", ".join(f"{each['class_name']} ({each['difference']:+.2f})" for each in beyond_noise[:_PRINTED])
    frames = ", ".join(f"{each['frame']} ({each['difference']:+.2f})" for each in lead["frames"][:_PRINTED])
    return [
        verdict,
        f"  Classes that differ most: {classes or 'none beyond noise'}",
        f"  Frames that differ most:  {frames or 'none'}",
    ]


def _name(entry: dict[str, Any]) -> str:
    given = entry["outputs"]
    return os.fspath(given) if isinstance(given, str | os.PathLike) else f"outputs[{entry['position']}]"


def _interval(estimate: dict[str, Any]) -> str:
    return "no interval" if estimate["low"] is None else f"{estimate['low']:.3f} to {estimate['high']:.3f}"


def _largest_first(gap: dict[str, Any]) -> float:
    return -abs(gap["difference"])
