"""Binary tasks: two classes from one channel, and a threshold other than one half."""

import math
from typing import Any, NamedTuple

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import float_copy, is_float, library
from segtrust.data.conventions import Conventions
from segtrust.data.scores.kinds import FULL_SCALES, OVERSHOOT, SATURATED, SAY_KIND, Scores, unknown_factor
from segtrust.data.spec import Encoding
from segtrust.io.geometry import Raster
from segtrust.io.limits import check_size


class Range(NamedTuple):
    """What the values of one channel span, in one frame or in several."""

    low: float
    high: float
    floats: bool
    largest: float
    """What the values' type can hold, if they are whole numbers."""
    origin: str


def channel_range(channel: Any, raster: Raster) -> Range:
    """The range of the raster's one channel where it has data. `channel` is a float copy of it."""
    known = (channel if raster.valid is None else channel[raster.valid]).reshape(-1)
    if len(known) and math.isnan(known.min()):
        known = known[known == known]  # Without NaN, in NumPy and PyTorch alike.
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
    if math.isinf(low) or math.isinf(high):
        raise InputError(f"{raster.origin}: the scores hold NaN or infinite values. Export them again in float32.")
    return Range(low, high, is_float(raster.values), 256**raster.values.dtype.itemsize - 1, raster.origin)


def channel_encoding(span: Range, known: Encoding | None, options: Conventions) -> Encoding:
    """A single channel has no sums, so its signs and its largest value are the evidence."""
    low, high, floats, _, origin = span
    stated, scale = options.kind, options.scale
    if stated == "logits" or (not stated and low < -OVERSHOOT):
        if not (floats or scale) and max(-low, high) > 255:
            raise unknown_factor(origin, low, high)
        return Encoding("logits", scale or 1, floats)
    if known and not stated and known.kind == "logits" and (low == high or floats and low > 1):
        return known  # A blank frame, or one that is all object.
    if not scale and known and (known.kind, known.floats) == ("probabilities", floats) and known.scale != 1:
        is_in_unit_range = floats and SATURATED < high <= 1  # Such a frame proves a scale of its own.
        scale = known.scale if high <= known.scale and not is_in_unit_range else None
    scale = scale or _shown_scale(span)
    if scale and low > -OVERSHOOT * scale and high < (1 + OVERSHOOT) * scale:
        return Encoding("probabilities", scale, floats)
    if low < -OVERSHOOT or scale:
        raise InputError(f"{origin}: the scores run from {low:.3g} to {high:.3g}, so they are not probabilities.")
    if stated:
        raise InputError(
            f"{origin}: the probabilities reach only {high:.3g}, so it is unclear which number stands for 1. "
            "Say so with --scale (scale= in Python), such as 100 or 255."
        )
    raise InputError(
        f"{origin}: these numbers from {low:.3g} to {high:.3g} may be predicted classes or scores. Say "
        f"which with {SAY_KIND}: masks, logits, or probabilities with their --scale."
    )


def _shown_scale(span: Range) -> float | None:
    """The number that stands for 1: the only one that the type can hold, or one that the values nearly reach."""
    if span.floats and span.high < 1 + OVERSHOOT:
        return 1
    possible = [scale for scale in FULL_SCALES[1:] if span.high <= scale <= span.largest]
    if len(possible) == 1 and not span.floats:
        return possible[0]
    return next((scale for scale in possible if span.high >= SATURATED * scale), None)


def two_classes(raster: Raster, known: Encoding | None, options: Conventions) -> Scores:
    """Background and object from one sigmoid or logit channel."""
    xp, given = library(raster.values), raster.values
    check_size(given.shape, 4, raster.origin)
    both = xp.zeros((2, *given.shape[1:]), dtype=xp.float32, device=given.device)  # The one copy that is made.
    background, channel = both
    channel[...] = given[0]
    encoding = channel_encoding(channel_range(channel, raster), known, options)
    if encoding.scale != 1:
        channel /= encoding.scale
    if encoding.kind == "logits":
        return Scores(both, "logits")
    xp.clip(channel, 0, 1, out=channel)
    background[...] = 1
    background -= channel
    return Scores(both, "probabilities")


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
