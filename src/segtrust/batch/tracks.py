"""Numbering the tracks of a folder's videos. Frames are assessed in any order, so this comes last."""

import numpy as np

from segtrust.batch.journal import Journal
from segtrust.batch.record import SEGMENT
from segtrust.data.dataset import Dataset
from segtrust.io.names import readable
from segtrust.opinions.video import Tracks


def number_tracks(journal: Journal, dataset: Dataset) -> None:
    """Fill in `track` and `age` from the segment that each segment continues."""
    predecessors = dataset.predecessors or ()
    following, tracks = {before: position for position, before in enumerate(predecessors)}, Tracks()
    for first in np.flatnonzero(np.less(predecessors, 0)).tolist():
        position = first
        while position >= 0:
            name = readable(dataset.names[position])
            # A frame that failed has no segments, which ends every track.
            packed = journal.value("SELECT segment_rows FROM frames WHERE name = ?", name) or b""
            rows = np.frombuffer(packed, SEGMENT).copy()
            for column, values in tracks.follow(rows["continues"]).items():
                rows[column] = values
            journal.execute("UPDATE frames SET segment_rows = ? WHERE name = ?", (rows.tobytes(), name))
            position = following.get(position, -1)
