"""What the numbers in the scores are. A small sample decides, and clean scores are neither copied nor read in full."""

from typing import Any, Literal, NamedTuple

import numpy as np

from segtrust._kernels.jit import kernel
from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import float_copy, is_float, library, on_host, spread
from segtrust.data.conventions import Conventions
from segtrust.io.geometry import Raster
from segtrust.io.limits import check_size

_SUM_TOLERANCE = 0.01
# How far cubic resampling takes probabilities out of 0..1.
OVERSHOOT = 0.15
_FULL_SCALES = (1, 255, 65535)
_SAY_KIND = "--kind (kind= in Python)"


class Scores(NamedTuple):
    values: Any
    kind: Literal["logits", "probabilities"]
    resolution: float = 0.0
    valid: np.ndarray | None = None
    """False where all the probabilities are zero."""
    weights: bool = False
    """Whether the probabilities are weights divided by their sum."""


def as_scores(raster: Raster, conventions: Conventions) -> Scores:
    """Float logits or probabilities, from (classes, *spatial) values of any kind."""
    return _plain(raster, conventions) or _unusual(raster, conventions)


def sums_to_one(values: Any) -> bool:
    """Whether (channels, *spatial) values are probabilities, perhaps quantised, or their logarithms."""
    sample = _sample(values, None, 4)
    if sample.size and sample.max() <= 0:
        sample = np.exp(sample)
    return bool(sample.size and sample.min() >= 0 and _full_scale(sample, is_float(values)))


def _plain(raster: Raster, conventions: Conventions) -> Scores | None:
    """The quick answer for ordinary logits and probabilities."""
    values = raster.values
    if not is_float(values) or raster.valid is not None or raster.producer == "nnunet":
        return None
    sample = spread(values, 6 if values.ndim == 3 else 4).astype(np.float32, order="C")
    low, high, furthest = _extremes(sample.reshape(len(sample), -1))
    if low < 0:
        ordinary = -999 < low < -OVERSHOOT and high > 0 and conventions.kind in (None, "logits")
        return Scores(values, "logits") if ordinary else None
    if conventions.kind in (None, "probabilities") and furthest < _SUM_TOLERANCE:
        return Scores(values, "probabilities")
    return None


@kernel
def _extremes(sample: np.ndarray) -> tuple[float, float, float]:
    """The least and the largest value, and how far a pixel's sum is from one at most. All are NaN if a value is."""
    low, high, furthest = np.inf, -np.inf, 0.0
    for pixel in range(sample.shape[1]):
        total = 0.0
        for value in sample[:, pixel]:
            low, high, total = min(low, value), max(high, value), total + value
        if np.isnan(total):
            return np.nan, np.nan, np.nan
        furthest = max(furthest, abs(total - 1))
    return low, high, furthest


def _sample(values: Any, valid: np.ndarray | None, side: int) -> np.ndarray:
    """(channels, pixels), without pixels that have no data. -inf stays."""
    sample = spread(values, side).astype(np.float64).reshape(len(values), -1)
    keep = (sample < np.inf).all(0) & (sample != sample[0].clip(max=0)).any(0)  # Fillers, such as 0 or -9999.
    if valid is not None:
        keep &= spread(valid, side, skip=0).ravel()
        if keep.sum() < side and isinstance(values, np.ndarray):  # The grid missed a narrow strip of data.
            where = np.flatnonzero(valid)
            points = np.unravel_index(where[:: len(where) // side**2 + 1], valid.shape)
            return _sample(np.moveaxis(values, 0, -1)[points].T, None, side**2)
    return sample[:, keep]


def _full_scale(sample: np.ndarray, floats: bool) -> int | None:
    """The value that stands for certainty, if every pixel's sum is close to one such value."""
    sums = sample.sum(0)
    for scale in _FULL_SCALES:
        # Rounding down loses up to one step in each class.
        slack = 0.1 * scale if floats or scale == 1 else min(len(sample), scale / 2)
        if np.abs(sums - scale).max() <= slack and sample.max() <= 1.001 * scale:
            # Sums of logits can be steady too, but then no class comes near zero.
            return scale if scale == 1 or not floats or sample.min() < 1 else None
    return None


def _unusual(raster: Raster, conventions: Conventions) -> Scores:
    values, options = raster.values, conventions.kind
    sample = _sample(values, raster.valid, 48 if values.ndim == 3 else 14)
    if not sample.size:  # Nothing but zeros or gaps.
        if (options or conventions.seen_kind or "logits") == "logits":
            return _logits(raster)
        return normalised(raster, 1)
    if -OVERSHOOT < sample.min() < 0 and options != "logits" and np.abs(sample.sum(0) - 1).max() < _SUM_TOLERANCE:
        return normalised(raster._replace(values=values.clip(min=0)), 1)
    if sample.min() < 0:
        if options not in (None, "logits") and not conventions.settled:
            raise InputError(
                f"{raster.origin}: there are negative scores, so they cannot be {options}. Use --kind logits."
            )
        logarithms = bool(sample.max() <= 1e-3)
        if logarithms and options is None and not _full_scale(np.exp(sample), floats=True):
            _check_softmax_axis(raster, logarithms)
        return _logits(raster, logarithms)
    scale = _full_scale(sample, is_float(values))
    if options == "logits" and not (conventions.settled and scale):
        return _logits(raster)
    if scale or options == "weights":
        zeros = raster.producer == "nnunet" or not spread(values, 48 if values.ndim == 3 else 14).any(0).all()
        if is_float(values) and np.abs(sample.sum(0) - 1).max() < _SUM_TOLERANCE and not zeros:
            return Scores(values, "probabilities")
        return normalised(raster, scale)
    if (options is None or conventions.settled) and _looks_like_logits(sample, is_float(values)):
        return _logits(raster)
    _check_softmax_axis(raster, logarithms=False)
    if conventions.seen_kind != "weights" and (problem := _why_not_weights(values, sample, options)):
        raise InputError(f"{raster.origin}: {problem}")
    return normalised(raster, None)


def _looks_like_logits(sample: np.ndarray, floats: bool) -> bool:
    """For scores that are neither negative anywhere nor sum to one."""
    top = sample.max(0)
    if not floats:
        return bool(np.ptp(sample.sum(0)) > len(sample) and 1 < sample.max() < 128)
    if sample.size <= 24 or not np.ptp(sample, axis=0).any() or (top == sample.sum(0)).all() and top.max() > 1:
        return True  # Too few to tell, all tied, or a multiple of one-hot.
    if sample.max() > 1 and (sample == sample.round()).all():
        return True
    return bool(top.mean() > 3 and _faint_share(sample) < 0.03 and np.ptp(sample.sum(0)) > 0.01 * top.mean())


def _faint_share(sample: np.ndarray) -> float:
    """Unlike logits, anything that is proportional to a probability has many values just above zero."""
    return float(((sample > 0) & (sample < 0.01 * sample.max(0))).mean())


def _check_softmax_axis(raster: Raster, logarithms: bool) -> None:
    values, spatial = raster.values, range(1, raster.values.ndim)
    names = ("depth", "height", "width")[-len(spatial) :]
    for name, axes in [*((name, (axis,)) for name, axis in zip(names, spatial, strict=True)), ("pixels", (*spatial,))]:
        few = [slice(None, None, 1 if axis in axes else length // 3 + 1) for axis, length in enumerate(values.shape)]
        lines = on_host(values[tuple(few)]).astype(np.float64)
        sums = (np.exp(lines.clip(max=1)) if logarithms else lines).sum(axes)
        if lines.size > 24 and lines.size > sums.size and (np.abs(sums - 1) < 0.02).all():
            raise InputError(
                f"{raster.origin}: the scores sum to one over the {name}, not over the {len(values)} classes: softmax "
                "was taken over the wrong axis. Export them again, or name the class axis with --layout."
            )


def _why_not_weights(values: Any, sample: np.ndarray, options: str | None) -> str | None:
    """None if the scores are clearly in proportion to probabilities, as Mask2Former's are."""
    sums, scale = sample.sum(0), 1 if is_float(values) or sample.max() <= 1 else 255
    if sample.max() <= scale and ((sample > scale / 2).sum(0) > 1).mean() > 0.002:
        return (
            "several classes exceed 0.5 at the same pixel, as overlapping sigmoid regions do, but segtrust needs one "
            "class per pixel. Give it each region's channel as a binary task. "
            f"(If the classes do exclude each other, {_SAY_KIND} can say weights or logits.)"
        )
    # Sigmoids without a background channel leave many pixels to no class.
    if (
        options is None
        and _faint_share(sample) > 0.1
        and (sums < 0.1 * np.median(sums) + 0.02).mean() < 0.01
        and is_float(values)
    ):
        return None
    return (
        f"the scores are never negative, yet do not sum to one (their sums run from {sums.min():.3g} to "
        f"{sums.max():.3g}). Say what they are with {_SAY_KIND}: weights, which are divided by their sum as "
        "Mask2Former's should be, or logits."
    )


def _logits(raster: Raster, logarithms: bool = False) -> Scores:
    values = raster.values
    if not is_float(values):
        return Scores(_as_floats(raster), "logits")
    if logarithms and (values == -np.inf).any():
        xp = library(values)
        # A pixel that is -inf in every class stays so, and is refused with the other values that are not finite.
        values = xp.where((values == -np.inf) & (xp.amax(values, 0) > -50), -100.0, values)
    return Scores(values, "logits")


def _as_floats(raster: Raster) -> Any:
    check_size(raster.values.shape, 4, raster.origin)
    return float_copy(raster.values)


def normalised(raster: Raster, scale: int | None) -> Scores:
    """Divided by their sums, which are close to `scale` unless the values are weights."""
    values = _as_floats(raster)
    sums = values.sum(0)
    empty = sums == 0
    sums[empty] = 1
    with np.errstate(invalid="ignore"):  # What is not finite is refused later.
        values /= sums
    scores = Scores(values, "probabilities", 1 / scale if scale and scale > 1 else 0.0, None, scale is None)
    if raster.producer == "nnunet":  # Some of its versions leave zeros outside the box that they cropped to.
        values[0][empty] = 1
    elif empty.any():
        values[:, empty] = 1 / len(values)
        return scores._replace(valid=~on_host(empty))
    return scores
