"""The folder's classes and its mIoU, from the rows of all frames."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from segtrust.batch.journal import Journal
from segtrust.decisions.folder_miou import hidden_classes, miou_interval
from segtrust.estimator.fit import Fitted
from segtrust.estimator.heads import rated_classes
from segtrust.models.heads.evidence import true_iou
from segtrust.models.heads.means import dice_of


class Pooled(NamedTuple):
    classes: pd.DataFrame
    means: dict[str, Any]
    """The fields of `FolderSummary` that hold the folder's mIoU and Dice."""


def pool_folder(classes: pd.DataFrame, journal: Journal, fitted: Fitted) -> Pooled:
    """`classes` is what `pool_classes` gave for all frames.

    Where nothing is predicted at all, no class can be pooled, and the folder's means are those of its frames.
    """
    spec, history = fitted.spec, fitted.heads.history
    frames, of_frames, true_of_frames = journal.execute(
        "SELECT count(*), avg(miou), avg(true_miou) FROM frames"
    ).fetchone()
    classes = classes[classes["size"] > 0].set_index("class")
    if (is_predicted := len(classes) > 0) and history:
        hidden = np.flatnonzero(hidden_classes(history, frames, spec.n_classes))
        classes = classes.reindex(np.union1d(classes.index, hidden), fill_value=0)
    classes = classes.reset_index(names="class")
    class_ids = classes["class"].to_numpy()
    classes.insert(1, "class_name", [spec.class_names[index] for index in class_ids])
    miou, dice = classes[["iou_estimate", "dice_estimate"]].mean().tolist() if is_predicted else [of_frames] * 2
    low, high = miou_interval(history, miou, frames, journal.groups(), class_ids) if history else (None, None)
    true_miou = true_dice = true_of_frames
    if true_of_frames is not None and is_predicted:
        rows = journal.execute("SELECT true_counts FROM frames WHERE true_counts IS NOT NULL")
        iou = true_iou(
            sum((np.frombuffer(each, "<f8").reshape(3, -1) for (each,) in rows), np.zeros((3, spec.n_classes)))
        )
        classes["iou"], classes["dice"] = iou[class_ids], dice_of(iou[class_ids])
        if len(there := iou[rated_classes(spec) & ~np.isnan(iou)]):
            true_miou, true_dice = float(there.mean()), float(dice_of(there).mean())
    means = {"miou": miou, "miou_low": low, "miou_high": high, "dice": dice, "mean_frame_miou": of_frames}
    return Pooled(classes, means | {"true_miou": true_miou, "true_dice": true_dice})
