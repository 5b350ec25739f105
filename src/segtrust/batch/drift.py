"""Whether a run's frames have drifted as a whole, and what that withholds."""

import numpy as np

from segtrust.batch.journal import Journal
from segtrust.estimator.fit import Fitted
from segtrust.estimator.together import reasons_for_drift


def drift_reasons(journal: Journal, fitted: Fitted, other_weights: bool) -> list[str]:
    """Why the journal's frames, as a folder, are unlike the fitting data. There is no reason if they are like it."""
    frames, flagged = journal.execute("SELECT count(*), total(drifted) FROM frames").fetchone()
    rows, test = journal.execute("SELECT trait_offsets, blank FROM frames ORDER BY name"), fitted.heads.folder_drift
    totals = test and test.totals((np.frombuffer(offsets, "<f4"), blank) for offsets, blank in rows)
    reasons = reasons_for_drift(fitted, frames, journal.groups(), flagged, totals)
    rows.close()
    return ["the network has other weights than in fit", *reasons] if other_weights else reasons
