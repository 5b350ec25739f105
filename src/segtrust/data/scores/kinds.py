"""What the numbers in the scores are. Signs and sums show it, and clean scores are neither copied nor read in full."""

from typing import Any, Literal, NamedTuple

import numpy as np

from segtrust._kernels.jit import kernel
from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import float_copy, is_float, library, on_host, spread
from segtrust.data.conventions import Conventions
from segtrust.data.spec import Encoding
from segtrust.io.geometry import Raster
from segtrust.io.limits import check_size

OVERSHOOT = 0.15
"""How far cubic resampling takes probabilities out of 0..1."""
FULL_SCALES = (1, 100, 255, 1000, 10_000, 32_767, 65_535)
"""The numbers that tools store for a probability of 1."""
SAY_KIND = "--kind (kind= in Python)"
SATURATED = 0.9
"""A trained network is somewhere this sure, so its largest value shows the scale."""
_SUM_TOLERANCE = 0.01
"""Probabilities whose sums are this close to one, as float16's are, are used as they are."""
_LOOSE_SUM_TOLERANCE = 0.1
"""Those within this share of a full scale are still probabilities, and are divided by their sum."""
_LOWEST_PLAIN_LOGIT = -999
"""A lower value may be a filler for no data, such as -9999, or the logarithm of zero."""
_HIGHEST_LOG_PROBABILITY = 1e-3
"""Zero, but for rounding."""
_LOG_OF_ZERO = -100.0
"""What -inf becomes among log-probabilities: finite, with a probability that is as good as zero."""
_QUICK_SIDE_2D, _QUICK_SIDE_3D = 6, 4
"""Points along each axis for the quick look that every frame gets: some dozens of pixels."""
_SIDE_2D, _SIDE_3D = 48, 14
"""The same where that is not enough: a few thousand pixels."""
_FEWEST_VALUES = 24
"""No more values than this show nothing by their sums or their spread."""
_FAINT = 0.01
"""A value is faint if it is above zero, and under this share of its pixel's largest."""
_FAINT_AMONG_LOGITS, _FAINT_AMONG_WEIGHTS = 0.03, 0.1
"""Logits have fewer faint values than the first share, and weights more than the second. Between them it is unclear."""
_MOST_UNCOVERED, _MOST_OVERLAP = 0.01, 0.002
"""Weights leave at most this share of the pixels to no class, and give at most that share to several."""
_LARGEST_WHOLE_LOGIT = 128
"""Whole numbers beyond a byte's range are logits times something."""


class Scores(NamedTuple):
    values: Any
    kind: Literal["logits", "probabilities"]
    valid: np.ndarray | None = None
    """False where all the probabilities are zero."""


def plain_kind(raster: Raster) -> Literal["logits", "probabilities"] | None:
    """The quick answer for ordinary float logits and probabilities, from a few pixels."""
    values = raster.values
    if not is_float(values) or raster.valid is not None or raster.producer == "nnunet":
        return None
    return plain_kinds(values[None])[0]


def plain_kinds(frames: Any) -> list[Literal["logits", "probabilities"] | None]:
    """`plain_kind` for each of (frames, classes, *spatial) floats."""
    samples = spread(frames, _QUICK_SIDE_2D if frames.ndim == 4 else _QUICK_SIDE_3D, skip=2).astype(
        np.float32, order="C"
    )
    return [_kind_by_extremes(*_extremes(sample)) for sample in samples.reshape(*samples.shape[:2], -1)]


def _kind_by_extremes(low: float, high: float, furthest: float) -> Literal["logits", "probabilities"] | None:
    if low < 0:
        return "logits" if _LOWEST_PLAIN_LOGIT < low < -OVERSHOOT and high > 0 else None
    return "probabilities" if furthest < _SUM_TOLERANCE else None


def shown_encoding(raster: Raster, options: Conventions) -> Encoding | None:
    """What one frame shows of its numbers, or None if it is blank. Refuses what neither it nor the user explains."""
    if kind := plain_kind(raster):
        return Encoding(kind)
    sample, floats = _sample(raster), is_float(raster.values)
    if not sample.size:
        return None
    if shown := _by_signs_and_sums(raster, sample, options):
        return shown
    if likely := options.kind or _by_faint_values(sample, floats):
        return Encoding(likely, 1, floats)
    raise _unexplained(raster, sample)


def verified_encoding(raster: Raster, known: Encoding | None, options: Conventions) -> Encoding:
    """How to read this frame: as the user says, or else as decided, unless its signs or sums prove another form."""
    stated, floats = options.kind, is_float(raster.values)
    sample = _sample(raster)
    if not sample.size:  # Nothing but zeros or gaps.
        return Encoding(stated or (known.kind if known else "logits"), options.scale or 1, floats)
    shown = _by_signs_and_sums(raster, sample, options)
    if stated == "logits":
        if shown and known and (shown.kind, known.kind) == ("probabilities", "logits"):
            raise InputError(
                f"{raster.origin}: the scores sum to one, unlike the others, which were said to be logits. "
                f"Say what these are with {SAY_KIND}."
            )
        return Encoding("logits", options.scale or 1, floats)
    if shown and shown.kind == "logits" and stated:
        raise InputError(f"{raster.origin}: there are negative scores, so they cannot be {stated}. Use --kind logits.")
    if stated == "weights" or (not (shown or stated) and known and known.kind == "weights"):
        return Encoding("weights", 1, floats)
    if shown:
        return shown
    if not stated and known and known.kind == _by_faint_values(sample, floats) == "logits":
        return Encoding("logits", options.scale or 1, floats)
    raise _unexplained(raster, sample)


def decoded(raster: Raster, encoding: Encoding) -> Scores:
    """Float logits or probabilities, from scores in this encoding. Those that need no change are not copied."""
    values = raster.values
    if encoding.kind != "logits":
        sample = _sample(raster)
        is_clean = sample.size and sample.min() >= 0 and np.abs(sample.sum(0) - 1).max() < _SUM_TOLERANCE
        has_zeros = raster.producer == "nnunet" or not spread(values, _side(values)).any(0).all()
        if is_clean and is_float(values) and not has_zeros:
            return Scores(values, "probabilities")
        return _normalised(raster, overshoots=bool(sample.size and sample.min() < 0))
    if not is_float(values) or encoding.scale != 1:
        values = as_floats(raster)
        values /= encoding.scale
    if (
        spread(values, _side(values)).max() <= _HIGHEST_LOG_PROBABILITY and (values == -np.inf).any()
    ):  # Logarithms of exact zeros.
        xp = library(values)
        # A pixel that is -inf in every class stays so, and is refused with the other values that are not finite.
        values = xp.where((values == -np.inf) & (xp.amax(values, 0) > _LOG_OF_ZERO / 2), _LOG_OF_ZERO, values)
    return Scores(values, "logits")


def sums_to_one(values: Any) -> bool:
    """Whether (channels, *spatial) values are probabilities, perhaps quantised, or their logarithms."""
    sample = _pixels(values, None, _QUICK_SIDE_3D)
    if sample.size and sample.max() <= 0:
        sample = np.exp(sample)
    return bool(sample.size and sample.min() >= 0 and _full_scale(sample, is_float(values)))


def unknown_factor(origin: str, low: float, high: float) -> InputError:
    """The error for quantised logits, whose scale nothing shows."""
    return InputError(
        f"{origin}: whole numbers from {low:.0f} to {high:.0f} are logits times some factor. "
        "Give that factor with --scale (scale= in Python)."
    )


def as_floats(raster: Raster) -> Any:
    """A float32 copy of the values, if it is within the limits."""
    check_size(raster.values.shape, 4, raster.origin)
    return float_copy(raster.values)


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


def _side(values: Any) -> int:
    return _SIDE_2D if values.ndim == 3 else _SIDE_3D


def _sample(raster: Raster) -> np.ndarray:
    return _pixels(raster.values, raster.valid, _side(raster.values))


def _pixels(values: Any, valid: np.ndarray | None, side: int) -> np.ndarray:
    """(channels, pixels), without pixels that have no data. -inf stays."""
    sample = spread(values, side).astype(np.float64).reshape(len(values), -1)
    keep = (sample < np.inf).all(0) & (sample != sample[0].clip(max=0)).any(0)  # Fillers, such as 0 or -9999.
    if valid is not None:
        keep &= spread(valid, side, skip=0).ravel()
        if keep.sum() < side and isinstance(values, np.ndarray):  # The grid missed a narrow strip of data.
            where = np.flatnonzero(valid)
            points = np.unravel_index(where[:: len(where) // side**2 + 1], valid.shape)
            return _pixels(np.moveaxis(values, 0, -1)[points].T, None, side**2)
    return sample[:, keep]


def _by_signs_and_sums(raster: Raster, sample: np.ndarray, options: Conventions) -> Encoding | None:
    """Logits if a value is negative, and probabilities if the sums are steady. None if neither holds."""
    floats, low = is_float(raster.values), sample.min()
    if -OVERSHOOT < low < 0 and np.abs(sample.sum(0) - 1).max() < _SUM_TOLERANCE:
        return Encoding("probabilities")
    if low >= 0:
        is_stated = options.kind == "probabilities" or (options.scale and not options.kind)
        steady = options.scale or float(np.median(sample.sum(0)))
        scale = _full_scale(sample, floats, (steady,) if is_stated and steady > 1 else ())
        return Encoding("probabilities", scale, floats) if scale else None
    if sample.max() <= _HIGHEST_LOG_PROBABILITY and not options.kind and not _full_scale(np.exp(sample), floats=True):
        _check_softmax_axis(raster, logarithms=True)
    if not (floats or options.scale) and np.abs(sample).max() > _LARGEST_WHOLE_LOGIT:
        raise unknown_factor(raster.origin, low, sample.max())
    return Encoding("logits", options.scale or 1, floats)


def _full_scale(sample: np.ndarray, floats: bool, others: tuple[float, ...] = ()) -> float | None:
    """The value that stands for certainty, if every pixel's sum is close to one such value."""
    sums = sample.sum(0)
    for scale in (*FULL_SCALES, *others):
        # Rounding down loses up to one step in each class.
        slack = _LOOSE_SUM_TOLERANCE * scale if floats or scale == 1 else min(len(sample), scale / 2)
        if np.abs(sums - scale).max() <= slack and sample.max() <= 1.001 * scale:
            # Sums of logits can be steady too, but then no class comes near zero.
            nears_zero = sample.min() < _FAINT / 2 * scale
            return scale if scale == 1 or not floats or nears_zero or others else None
    return None


def _by_faint_values(sample: np.ndarray, floats: bool) -> str | None:
    """For scores without a negative value or a steady sum: weights have many values just above 0, and logits none."""
    top, sums = sample.max(0), sample.sum(0)
    faint = ((sample > 0) & (sample < _FAINT * top)).mean()
    if sample.size <= _FEWEST_VALUES or not np.ptp(sample, axis=0).any():  # Too few to tell, or all tied.
        return "logits"
    if top.max() > 1 and faint < _FAINT_AMONG_LOGITS and (floats or top.max() < _LARGEST_WHOLE_LOGIT):
        return "logits"
    # Sigmoids without a background channel leave many pixels to no class.
    is_uncovered = sums < 0.1 * np.median(sums) + 0.02  # Next to no weight, be the usual sum large or tiny.
    are_weights = floats and faint > _FAINT_AMONG_WEIGHTS and is_uncovered.mean() < _MOST_UNCOVERED
    return "weights" if are_weights and not _overlaps(sample, floats) else None


def _overlaps(sample: np.ndarray, floats: bool) -> bool:
    """Whether several classes exceed one half at the same pixels, as the sigmoids of nested regions do."""
    scale = 1 if floats or sample.max() <= 1 else 255
    return bool(sample.max() <= scale and ((sample > scale / 2).sum(0) > 1).mean() > _MOST_OVERLAP)


def _unexplained(raster: Raster, sample: np.ndarray) -> InputError:
    _check_softmax_axis(raster, logarithms=False)
    if _overlaps(sample, is_float(raster.values)):
        return InputError(
            f"{raster.origin}: several classes exceed 0.5 at the same pixel, as overlapping sigmoid regions do. For "
            "nnU-Net's nested regions, give its dataset.json with --classes; assess others one channel at a time. "
            f"(If the classes do exclude each other, {SAY_KIND} can say weights or logits.)"
        )
    sums = sample.sum(0)
    return InputError(
        f"{raster.origin}: the scores are never negative, yet do not sum to one (their sums run from {sums.min():.3g} "
        f"to {sums.max():.3g}). Say what they are with {SAY_KIND}: weights, which are divided by their sum as "
        "Mask2Former's should be, or logits."
    )


def _check_softmax_axis(raster: Raster, logarithms: bool) -> None:
    """Refuse scores that sum to one along a spatial axis, or over all pixels."""
    values, spatial = raster.values, range(1, raster.values.ndim)
    names = ("depth", "height", "width")[-len(spatial) :]
    for name, axes in [*((name, (axis,)) for name, axis in zip(names, spatial, strict=True)), ("pixels", (*spatial,))]:
        few = [slice(None, None, 1 if axis in axes else length // 3 + 1) for axis, length in enumerate(values.shape)]
        lines = on_host(values[tuple(few)]).astype(np.float64)
        sums = (np.exp(lines.clip(max=1)) if logarithms else lines).sum(axes)
        if lines.size > max(_FEWEST_VALUES, sums.size) and (np.abs(sums - 1) < 2 * _SUM_TOLERANCE).all():
            raise InputError(
                f"{raster.origin}: the scores sum to one over the {name}, not over the {len(values)} classes: softmax "
                "was taken over the wrong axis. Export them again, or name the class axis with --layout."
            )


def _normalised(raster: Raster, overshoots: bool) -> Scores:
    """Probabilities from values that are divided by their sum. A pixel of zeros has no data."""
    values = as_floats(raster)
    if overshoots:
        library(values).clip(values, 0, None, out=values)
    sums = values.sum(0)
    empty = sums == 0
    sums[empty] = 1
    with np.errstate(invalid="ignore"):  # What is not finite is refused later.
        values /= sums
    if raster.producer == "nnunet":  # Some of its versions leave zeros outside the box that they cropped to.
        values[0][empty] = 1
    elif empty.any():
        values[:, empty] = 1 / len(values)
        return Scores(values, "probabilities", ~on_host(empty))
    return Scores(values, "probabilities")
