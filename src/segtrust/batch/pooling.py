"""The folder's classes and its mIoU, from the rows of all frames."""

import numpy as np
import pandas as pd

from segtrust.batch.journal import Journal
from segtrust.estimator.fit import Fitted
from segtrust.estimator.heads import rated_classes
from segtrust.estimator.together import Pooled, pool_frames
from segtrust.models.heads.evidence import true_iou
from segtrust.models.heads.means import dice_of


def pool_folder(classes: pd.DataFrame, journal: Journal, fitted: Fitted) -> Pooled:
    """`pool_frames` for the journal's frames, with the truth where they have labels."""
    query = "SELECT count(*), avg(miou), avg(true_miou) FROM frames"
    frames, of_frames, true_of_frames = journal.execute(query).fetchone()
    classes, means = pool_frames(classes, fitted, frames, journal.groups(), of_frames)
    spec, class_ids = fitted.spec, classes["class"].to_numpy()
    true_miou = true_dice = true_of_frames
    if true_of_frames is not None and len(classes):
        rows = journal.execute("SELECT true_counts FROM frames WHERE true_counts IS NOT NULL")
        iou = true_iou(
            sum((np.frombuffer(each, "<f8").reshape(3, -1) for (each,) in rows), np.zeros((3, spec.n_classes)))
        )
        classes["iou"], classes["dice"] = iou[class_ids], dice_of(iou[class_ids])
        if len(there := iou[rated_classes(spec) & ~np.isnan(iou)]):
            true_miou, true_dice = float(there.mean()), float(dice_of(there).mean())
    return Pooled(classes, means | {"true_miou": true_miou, "true_dice": true_dice})
