"""Whether an output is a mask of classes or scores, by its values."""

from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import is_float, on_host, spread
from segtrust.data.conventions import MASKS, Conventions
from segtrust.data.scores.kinds import SAY_KIND, sums_to_one
from segtrust.data.spec import InputSpec
from segtrust.io.geometry import Raster

_FEW_VALUES = 16
"""Quantised scores take more values than this, unless their frame is blank."""
_FEWEST_VOXELS = 256
"""Fewer whole numbers with three axes are taken for scores, since they can be flat by chance."""
_MOST_VALUES_READ = 2**22


def says_scores(options: Conventions) -> bool:
    """Whether an option is given that only scores can have."""
    return bool(options.kind not in (None, MASKS) or options.layout or options.scale or options.threshold)


def shows_mask(output: Raster) -> bool | None:
    """Masks hold whole numbers in flat areas, where scores have fractions or ramps. None if it is one value."""
    if not _is_whole(output):
        return False
    if output.palette is not None or output.producer == "picture" and output.layout == "last":
        return True
    values = on_host(output.values).squeeze()
    if output.layout == "last" or values.ndim == 3 and values.shape[-1] in (3, 4):  # Colours, perhaps.
        lines = np.moveaxis(values, -1, 0)
    else:
        lines = values
    if (
        lines.ndim == 3
        and (sums_to_one(lines) or sums_to_one(np.moveaxis(values, -1, 0)))
        and values.min() < values.max()
    ):
        return False
    flat = lines[:: lines.size // _MOST_VALUES_READ + 1].ravel()
    runs = flat[np.append(True, flat[1:] != flat[:-1])].astype(float)
    if len(runs) < 2:
        return None if (runs % 1 == 0).all() else False
    if (
        (runs % 1).any()
        or runs.min() < (0 if is_float(values) else -1)
        or output.values.ndim > 2
        and flat.size < _FEWEST_VOXELS
    ):
        return False
    is_flat, steps = len(runs) < flat.size / 2, np.sign(np.diff(runs))
    if len(np.unique(runs)) <= _FEW_VALUES:
        return is_flat or output.values.shape[:-2] in ((), (1,))
    return is_flat and bool(np.mean(steps[1:] == steps[:-1]) < 0.5)


def _is_whole(output: Raster) -> bool:
    """The quick look that ordinary scores fail."""
    values: Any = output.values
    if output.producer in ("nnunet", "metaseg") or not 2 <= sum(length > 1 for length in values.shape) <= 3:
        return False
    with np.errstate(invalid="ignore"):
        return not (is_float(values) and (spread(values, 6, skip=0) % 1).any())


def refuse_mask(output: Raster, spec: InputSpec) -> None:
    """Raise if a set of scores holds a mask."""
    if output.producer != "picture" and sum(length > 1 for length in output.values.shape) > spec.dimensions:
        return
    if not shows_mask(output):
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
    axes = sum(length > 1 for length in output.values.shape)
    has_bands = axes > dimensions or output.layout in ("first", "last")
    if (has_bands or is_float(output.values) or dimensions == 2) and shows_mask(output) is False:
        if axes < 2 or _is_whole(output) and not has_bands and len(np.unique(on_host(output.values))) <= 64:
            return  # A mask of noise, or of a single line.
        raise InputError(
            f"{output.origin}: these are scores, but the other frames, or the fitting ones, are masks of predicted "
            f"classes. Give masks, or fit again on scores. ({SAY_KIND} can say what a set holds.)"
        )
