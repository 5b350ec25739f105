"""The class estimates as rows: for the user, and beside the truth for calibration."""

import numpy as np

from segtrust.models.heads.classes import ClassEstimates
from segtrust.models.heads.evidence import true_iou, true_size
from segtrust.models.heads.intervals import ClassIntervals
from segtrust.models.heads.means import dice_of, estimated_mean, is_empty, true_mean

_LIKELY = 0.5


def listed(estimates: ClassEstimates, rated: np.ndarray) -> np.ndarray:
    """Which classes have a row: those that are predicted, or likelier missed than absent."""
    return rated & (estimates.presence >= _LIKELY)


def class_columns(
    estimates: ClassEstimates, intervals: ClassIntervals | None, pixels: np.ndarray
) -> dict[str, np.ndarray]:
    """The columns of `Assessment.classes`, as (frames, classes). A model file of format 1 has no `intervals`."""
    size, iou, predicted = estimates.size, estimates.iou.astype(np.float32), estimates.size > 0
    columns = {"iou_estimate": iou, "dice_estimate": dice_of(iou), "union_estimate": estimates.union}
    if intervals:
        ends, true = intervals.of_iou(iou, predicted), estimates.true_size
        columns |= zip(("iou_low", "iou_high", "dice_low", "dice_high"), (*ends, *dice_of(ends)), strict=True)
        # Dice times the mean of the two sizes is the hits.
        columns["recall_estimate"] = (columns["dice_estimate"] * (size + true) / (2 * true + 1e-9)).clip(0, 1)
        columns["size_estimate"] = true
        columns["size_low"], columns["size_high"] = intervals.of_size(true, iou, predicted, pixels[:, None])
    floats = np.array(list(columns.values()), np.float32)
    classes = np.indices(size.shape)[1]
    return {"class": classes, "size": size.astype(np.int64), **dict(zip(columns, floats, strict=True))}


def true_columns(estimates: ClassEstimates, counts: np.ndarray) -> dict[str, np.ndarray]:
    """What the labels add to `class_columns`. IoU and Dice are NaN for a class that is neither predicted nor there."""
    iou = true_iou(counts)
    return {"iou": iou, "dice": dice_of(iou), "true_size": true_size(counts, estimates.size)}


def history_rows(
    estimates: ClassEstimates, counts: np.ndarray, rated: np.ndarray
) -> tuple[dict[str, np.ndarray], list[dict[str, np.ndarray]]]:
    """The frames' columns for a `History`, but for their units, and each frame's class rows."""
    truth, predicted, shown = true_columns(estimates, counts), estimates.size > 0, listed(estimates, rated)
    frames = {
        "empty": is_empty(estimates, rated),
        "miou_estimate": estimated_mean(estimates.iou, estimates, rated),
        "dice_estimate": estimated_mean(dice_of(estimates.iou), estimates, rated),
        "miou": true_mean(truth["iou"], estimates, rated),
        "dice": true_mean(truth["dice"], estimates, rated),
    }
    classes = {
        "class": np.indices(shown.shape)[1],
        "predicted": predicted,
        "listed": shown,
        "iou_estimate": estimates.iou,
        "iou": np.nan_to_num(truth["iou"]),
        "union_estimate": estimates.union,
        "union": counts[:, 1] + counts[:, 2] - counts[:, 0],
        "size_estimate": estimates.true_size,
        "true_size": truth["true_size"],
    }
    kept = rated & (~np.isnan(truth["iou"]) | (shown & ~predicted))
    return frames, [{name: column[i, rows] for name, column in classes.items()} for i, rows in enumerate(kept)]
