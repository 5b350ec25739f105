"""Whether a run's frames have drifted as a whole, and what that withholds."""

import numpy as np

from segtrust.batch.journal import Journal
from segtrust.decisions.folder_drift import too_many_flagged
from segtrust.decisions.traits import trait_name
from segtrust.estimator.fit import Fitted


def drift_reasons(journal: Journal, fitted: Fitted, other_weights: bool) -> list[str]:
    """Why the journal's frames, as a folder, are unlike the fitting data. There is no reason if they are like it."""
    frames, flagged = journal.execute("SELECT count(*), total(drifted) FROM frames").fetchone()
    independent = journal.groups() / max(frames, 1)  # The share of the frames that counts as evidence.
    reasons = ["the network has other weights than in fit"] if other_weights else []
    if frames and too_many_flagged(round(flagged * independent), journal.groups()):
        reasons.append(f"{flagged / frames:.0%} of the frames are flagged")
    if test := fitted.heads.folder_drift:
        rows = journal.execute("SELECT trait_offsets, blank FROM frames ORDER BY name")
        shift = test.test(((np.frombuffer(offsets, "<f4"), blank) for offsets, blank in rows), independent)
        if shift.score > 1:
            reasons.append(f"it differs in {trait_name(shift.column, fitted.spec.class_names)}")
    return reasons
