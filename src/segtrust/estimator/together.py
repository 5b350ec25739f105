"""What many frames say together: each class's IoU over all their pixels, the mean of those, and drift."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from segtrust.decisions.folder_drift import too_many_flagged
from segtrust.decisions.folder_miou import hidden_classes, miou_interval
from segtrust.decisions.traits import trait_name
from segtrust.estimator.fit import Fitted

if TYPE_CHECKING:
    import pandas as pd


class Pooled(NamedTuple):
    classes: "pd.DataFrame"
    means: dict[str, Any]
    """The fields of `FolderSummary` that hold the mIoU and Dice."""


def pool_frames(classes: "pd.DataFrame", fitted: Fitted, frames: int, groups: int, mean_frame_miou: float) -> Pooled:
    """`classes` is what `pool_classes` gave for so many frames, which fall into so many groups.

    Where nothing is predicted at all, no class can be pooled, and the means are those of the frames.
    """
    spec, history = fitted.spec, fitted.heads.history
    classes = classes[classes["size"] > 0].set_index("class")
    predicted = classes.index.to_numpy()
    if (is_predicted := len(classes) > 0) and history:
        hidden = np.flatnonzero(hidden_classes(history, frames, spec.n_classes))
        classes = classes.reindex(np.union1d(classes.index, hidden), fill_value=0)
    classes = classes.reset_index(names="class")
    classes.insert(1, "class_name", [spec.class_names[index] for index in classes["class"]])
    miou, dice = classes[["iou_estimate", "dice_estimate"]].mean().tolist() if is_predicted else [mean_frame_miou] * 2
    low, high = miou_interval(history, miou, frames, groups, predicted) if history else (None, None)
    means = {"miou": miou, "miou_low": low, "miou_high": high, "dice": dice, "mean_frame_miou": mean_frame_miou}
    return Pooled(classes, means)


def reasons_for_drift(fitted: Fitted, frames: int, groups: int, flagged: float, trait_totals: Any) -> list[str]:
    """Why frames are, as a whole, unlike the fitting data. `trait_totals` are those of the model's `FolderDrift`."""
    reasons, independent = [], groups / max(frames, 1)  # The share of the frames that counts as evidence.
    if frames and too_many_flagged(round(flagged * independent), groups):
        reasons.append(f"{flagged / frames:.0%} of the frames are flagged")
    if (test := fitted.heads.folder_drift) and (shift := test.test_totals(trait_totals, independent)).score > 1:
        reasons.append(f"it differs in {trait_name(shift.column, fitted.spec.class_names)}")
    return reasons
