"""From a network's channels to classes, where they are not the same: merged classes, and nested regions."""

from collections.abc import Sequence

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import library
from segtrust.data.scores.kinds import OVERSHOOT, Scores, as_floats
from segtrust.io.geometry import Raster

_LARGEST_LOGIT = 60
"""Its exponential still fits in float32."""


def merged(scores: Scores, classes_of_channels: Sequence[int]) -> Scores:
    """Each class's probability is the sum of its channels'."""
    xp, values = library(scores.values), scores.values
    sums = xp.zeros((max(classes_of_channels) + 1, *values.shape[1:]), dtype=xp.float32, device=values.device)
    top = xp.asarray(xp.amax(values, 0), dtype=xp.float32) if scores.kind == "logits" else None
    for channel, c in zip(values, classes_of_channels, strict=True):
        sums[c] += channel if top is None else xp.exp(channel - top)
    sums /= sums.sum(0)
    return Scores(sums, "probabilities", scores.valid)


def from_regions(raster: Raster, scale: float | None) -> Raster:
    """Probabilities of classes from a sigmoid for each region.

    nnU-Net paints the regions above 0.5 in their order, each over the last. So class i + 1 needs region i and none of
    the later ones, and is as likely as the weakest of these conditions. Its prediction is then nnU-Net's.
    """
    regions = as_floats(raster)
    xp = library(regions)
    if scale:
        regions /= scale
    if regions.min() < -OVERSHOOT:
        regions = 1 / (1 + xp.exp(-regions.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)))
    elif (high := float(regions.max())) > 1 + OVERSHOOT:
        raise InputError(
            f"{raster.origin}: the regions' scores are never negative and reach {high:.3g}, so it is unclear which "
            "number stands for 1. Say so with --scale (scale= in Python), such as 100 or 255."
        )
    classes = xp.ones((len(regions) + 1, *regions.shape[1:]), dtype=xp.float32, device=regions.device)
    for i in reversed(range(len(regions))):  # Class 0 holds the chance that no later region is there.
        classes[i + 1] = xp.minimum(classes[0], regions[i])
        classes[0] = xp.minimum(classes[0], 1 - regions[i])
    classes /= classes.sum(0)
    return raster._replace(values=classes)
