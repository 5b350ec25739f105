"""Resting a fitted model's promises on fresh labelled frames."""

import logging
from dataclasses import replace

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.data.dataset import Dataset
from segtrust.decisions.drift import Drift
from segtrust.decisions.fingerprints import independent_units, seen_before
from segtrust.decisions.folder_drift import FolderDrift, too_many_flagged
from segtrust.estimator.examples import read_examples
from segtrust.estimator.fit import Fitted, fit_again
from segtrust.estimator.heads import Rated, recalibrated

ALL_SEEN = "All {:,} frames are those that the model was fitted on, or near copies of them, and would flatter it."
_log = logging.getLogger("segtrust")


def unseen_frames(fingerprints: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The positions of the frames that `fit` has not seen. It logs how many others there are, unless all are."""
    unseen = np.flatnonzero(~seen_before(fingerprints, known))
    if 0 < len(unseen) < len(fingerprints):
        seen = len(fingerprints) - len(unseen)
        _log.warning("Left out %d of %d frames: fit has seen them, or near copies of them.", seen, len(fingerprints))
    return unseen


def calibrated(fitted: Fitted, dataset: Dataset) -> Fitted:
    """The model with its promises resting on the dataset's unseen frames."""
    drift = fitted.heads.folder_drift
    if fitted.fingerprints is None or drift is None:
        raise fit_again("tell its fitting frames from fresh ones")
    examples = read_examples(dataset, fitted.extractor, qipf=fitted.qipf)
    fingerprints = np.stack([example.fingerprint for example in examples])
    unseen = unseen_frames(fingerprints, fitted.fingerprints)
    if not len(unseen):
        raise InputError(f"{ALL_SEEN.format(len(examples))} Calibrate on other frames.")
    examples = [examples[i] for i in unseen]
    units = independent_units(fingerprints[unseen], None if dataset.groups is None else dataset.groups[unseen])
    frames = Rated(examples, [fitted.ensemble.rate(example.view) for example in examples], units, fitted.spec)
    heads, (traits, blank) = recalibrated(fitted.heads, frames), frames.traits()

    # A promise holds for frames like those that it rests on, so drift is measured from them.
    descriptors = np.stack([example.descriptor for example in examples])
    shift = drift.test(zip(drift.offsets(traits, blank), blank, strict=True), (units.max() + 1) / len(units))
    if shift.score <= 1 and not too_many_flagged(int((fitted.drift.score(descriptors) > 1).sum()), len(units)):
        return replace(fitted, heads=heads)
    _log.warning(
        "These frames are unlike the fitting frames. Promises now hold, and drift is measured, for frames like these. "
        "The estimates themselves would gain from fitting on them."
    )
    heads = replace(heads, folder_drift=FolderDrift.fit(traits, blank, units))
    return replace(fitted, heads=heads, drift=Drift.fit(descriptors, units))
