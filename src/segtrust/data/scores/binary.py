"""Binary tasks: two classes from one channel, and a threshold other than one half."""

import math

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import float_copy, is_float, library
from segtrust.data.conventions import Conventions
from segtrust.data.scores.kinds import OVERSHOOT, Scores
from segtrust.io.geometry import Raster
from segtrust.io.limits import check_size


def two_classes(raster: Raster, conventions: Conventions) -> Scores:
    """Background and object from one sigmoid or logit channel."""
    xp, given, options = library(raster.values), raster.values, conventions.kind
    check_size(given.shape, 4, raster.origin)
    both = xp.zeros((2, *given.shape[1:]), dtype=xp.float32, device=given.device)  # The one copy that is made.
    background, channel = both
    channel[...] = given[0]
    known = (channel if raster.valid is None else channel[raster.valid]).reshape(-1)
    if len(known) and math.isnan(known.min()):
        known = known[known == known]
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
    unscaled = is_float(raster.values) or low < 0 or options == "logits" and not conventions.settled
    scale = 1 if unscaled else 256**raster.values.dtype.itemsize - 1
    if scale == 1:
        classes = (
            options is None and low >= 0 and 1 < high < np.inf and low < high and bool((known == known.round()).all())
        )
    else:
        faint = high <= scale / 2 and not (options or conventions.resolution)
        classes = faint or scale > 65535 or raster.values.dtype == xp.bool
        channel /= scale
    if classes:
        raise InputError(
            f"{raster.origin}: these whole numbers up to {high:.0f} look like predicted classes, not scores. Save "
            "the network's logits or probabilities. (If they are quantised, use --kind probabilities.)"
        )
    in_range = low > -OVERSHOOT and high < (1 + OVERSHOOT) * scale
    if options not in (None, "logits") and not in_range and not conventions.settled:
        raise InputError(f"{raster.origin}: the scores run from {low:.3g} to {high:.3g}, so they are not {options}.")
    if not in_range or options == "logits" and not (conventions.settled and low < high):
        return Scores(both, "logits")
    xp.clip(channel, 0, 1, out=channel)
    background[...] = 1
    background -= channel
    return Scores(both, "probabilities", 1 / scale if scale > 1 else 0.0)


def with_threshold(scores: Scores, threshold: float, origin: str) -> Scores:
    """Shift the odds so that the two classes tie where the object's probability equals the threshold."""
    if len(scores.values) != 2:
        raise InputError(f"{origin}: a threshold is for binary tasks, but there are {len(scores.values)} classes.")
    values = float_copy(scores.values)
    if scores.kind == "logits":
        values[1] -= math.log(threshold / (1 - threshold))
    else:
        values[0] *= threshold
        values[1] *= 1 - threshold
        with np.errstate(invalid="ignore"):
            values /= values.sum(0)
    return scores._replace(values=values)
