"""Whether an output is a mask of classes or scores, by its values."""

from enum import Enum, auto
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import is_float, on_host, spread
from segtrust.data.conventions import MASKS, Conventions
from segtrust.data.labels.masks import run_starts
from segtrust.data.scores.kinds import FULL_SCALES, SATURATED, SAY_KIND, sums_to_one
from segtrust.data.spec import InputSpec
from segtrust.io.geometry import Raster

_FEW_VALUES = 16
"""Quantised scores take more values than this, unless their frame is blank."""
_FEWEST_VOXELS = 256
"""Fewer whole numbers with three axes are taken for scores, since they can be flat by chance."""
_MOST_VALUES_READ = 2**22
"""Of a larger output, only every n-th line is looked at."""
_NOISY_MASK_VALUES = 64
"""Among masks, whole numbers with no flat areas pass for one more if they take no more values than this."""
_THIN_RUNS = 0.25
"""Masks have at most this share of runs that are one pixel long. Where scores rise, most runs are."""
_SHORTEST_AXIS = 8
"""An axis that is shorter has no runs to judge by."""
_PROBED_SIDE = 6
"""Points along each axis for the quick look."""


class Shown(Enum):
    """What an output's values show it to be."""

    SCORES = auto()
    MASK = auto()
    BLANK = auto()
    """One whole number everywhere, which either can be."""
    TERRACES = auto()
    """Many whole numbers that rise in flat steps: classes in their order, or coarsely enlarged scores."""


def says_scores(options: Conventions) -> bool:
    """Whether an option is given that only scores can have."""
    return bool(options.kind not in (None, MASKS) or options.layout or options.scale or options.threshold)


def what_it_shows(output: Raster) -> Shown:
    """Masks hold whole numbers in flat areas, where scores have fractions, ramps or steady sums."""
    if not _may_be_mask(output):
        return Shown.SCORES
    if output.palette is not None or (output.producer == "picture" and output.layout == "last"):
        return Shown.MASK
    values = on_host(output.values).squeeze()
    may_be_colours = output.layout == "last" or (values.ndim == 3 and values.shape[-1] in (3, 4))
    planes = np.moveaxis(values, -1, 0) if may_be_colours else values
    has_steady_sums = planes.ndim == 3 and (sums_to_one(planes) or sums_to_one(np.moveaxis(values, -1, 0)))
    if has_steady_sums and values.min() < values.max():
        return Shown.SCORES
    planes = planes[:: planes.size // _MOST_VALUES_READ + 1]
    flat = planes.ravel()
    runs = flat[run_starts(flat)].astype(float)
    if (runs % 1 != 0).any():
        return Shown.SCORES
    if len(runs) < 2:
        return Shown.BLANK
    lowest_class = 0 if is_float(values) else -1
    if runs.min() < lowest_class or (output.values.ndim > 2 and flat.size < _FEWEST_VOXELS):
        return Shown.SCORES
    is_flat = len(runs) < flat.size / 2
    if len(np.unique(runs)) <= _FEW_VALUES:
        is_one_plane = output.values.shape[:-2] in ((), (1,))
        return Shown.MASK if is_flat or is_one_plane else Shown.SCORES
    steps = np.sign(np.diff(runs))
    has_ramps = np.mean(steps[1:] == steps[:-1]) >= 0.5  # Most steps go the way of the one before.
    if is_flat and not has_ramps:
        return Shown.MASK
    return Shown.TERRACES if not _is_saturated(flat) and _has_long_runs(planes) else Shown.SCORES


def _is_saturated(values: np.ndarray) -> bool:
    """Whether these could be a trained network's quantised probabilities: sure somewhere, and nearly so mostly."""
    high = values.max()
    is_sure = (values >= SATURATED * high) | (values <= (1 - SATURATED) * high)
    return any(SATURATED * scale <= high <= scale for scale in FULL_SCALES) and is_sure.mean() > 0.5


def _has_long_runs(values: np.ndarray) -> bool:
    """Whether along some axis, a change of value is seldom followed by another at once."""
    for lines in (np.moveaxis(values, axis, 0) for axis in range(values.ndim) if values.shape[axis] >= _SHORTEST_AXIS):
        changes = lines[1:] != lines[:-1]
        if np.count_nonzero(changes[1:] & changes[:-1]) <= _THIN_RUNS * np.count_nonzero(changes):
            return True
    return False


def _may_be_mask(output: Raster) -> bool:
    """The quick look that ordinary scores fail: by their producer, their axes, or a fraction among a few values."""
    values: Any = output.values
    if output.producer in ("nnunet", "metaseg") or _long_axes(output) not in (2, 3):
        return False
    with np.errstate(invalid="ignore"):
        return not (is_float(values) and (spread(values, _PROBED_SIDE, skip=0) % 1).any())


def _long_axes(output: Raster) -> int:
    return sum(length > 1 for length in output.values.shape)


def refuse_mask(output: Raster, spec: InputSpec) -> None:
    """Raise if a set of scores holds a mask."""
    if output.producer != "picture" and _long_axes(output) > spec.dimensions:
        return
    if what_it_shows(output) is not Shown.MASK:
        return
    if spec.layout == "single":  # A faint frame of quantised scores has few values too, but no leap to certainty.
        values, seen = np.unique(on_host(output.values)), spec.encoding
        is_faint = seen is not None and not seen.floats and values[-1] < seen.scale
        if len(values) > 2 or is_faint or spec.options.kind:
            return
    raise InputError(
        f"{output.origin}: this is a mask of predicted classes, but the fitting frames had scores. "
        "Give the network's logits or probabilities, or fit again on masks."
    )


def refuse_scores(output: Raster, dimensions: int) -> None:
    """Raise if a set of masks holds scores."""
    axes = _long_axes(output)
    has_bands = axes > dimensions or output.layout in ("first", "last")
    is_whole_volume = dimensions == 3 and not has_bands and not is_float(output.values)
    if is_whole_volume or axes < 2:  # Too large to look at in every frame; or a single line, which shows nothing.
        return
    shown = what_it_shows(output)
    if shown is Shown.SCORES or (shown is Shown.TERRACES and has_bands):
        if _may_be_mask(output) and not has_bands and len(np.unique(on_host(output.values))) <= _NOISY_MASK_VALUES:
            return
        raise InputError(
            f"{output.origin}: these are scores, but the other frames, or the fitting ones, are masks of predicted "
            f"classes. Give masks, or fit again on scores. ({SAY_KIND} can say what a set holds.)"
        )
