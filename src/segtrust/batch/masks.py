"""Cleaned masks carry a promise that only the whole folder can confirm, so they wait in a hidden folder until then."""

from segtrust.batch.destination import Destination
from segtrust.batch.exports import CLEANED, PENDING
from segtrust.io.files import delete_folder, join, move, stamp

_PUBLISHED, _WAITING = f"{CLEANED}/*", f"{PENDING}/*"


class Masks:
    """The cleaned masks in a folder of results: those that wait, and those that are published."""

    def __init__(self, destination: Destination) -> None:
        self._destination, self._journal = destination, destination.journal

    def lacking(self, despite_drift: bool) -> list[int]:
        """The positions of the frames that should have a mask and have none, as after a run that withheld them."""
        self._journal.execute(
            "UPDATE frames SET exported = 0 WHERE (? OR NOT drifted) AND (name, fingerprint) NOT IN "
            "(SELECT frame, fingerprint FROM files WHERE path GLOB ? OR path GLOB ?)",
            (despite_drift, _PUBLISHED, _WAITING),
        )
        rows = self._journal.execute("SELECT position FROM wanted JOIN frames USING (name) WHERE NOT exported")
        return sorted(position for (position,) in rows)

    def withdraw(self, everywhere: bool) -> None:
        """Delete the masks of the drifted frames, or of all: also those of earlier runs, unless they were edited."""
        self._destination.delete_unrecorded(CLEANED)
        self._destination.delete(
            "SELECT path, stamp FROM files WHERE (path GLOB ? OR path GLOB ?) "
            "AND (? OR frame IN (SELECT name FROM frames WHERE drifted))",
            (_PUBLISHED, _WAITING, everywhere),
        )

    def publish(self) -> None:
        """Move the waiting masks that still hold to their place."""
        query = (
            "SELECT path, frame, files.fingerprint FROM files JOIN frames "
            "ON name = frame AND frames.fingerprint = files.fingerprint WHERE path GLOB ?"
        )
        folder = self._destination.folder
        for waiting, frame, fingerprint in self._journal.execute(query, (_WAITING,)).fetchall():
            path = CLEANED + waiting.removeprefix(PENDING)
            move(join(folder, waiting), join(folder, path))
            self._journal.execute("DELETE FROM files WHERE path = ?", (waiting,))
            self._destination.wrote([(path, stamp(join(folder, path)))], frame, fingerprint)

    def discard_waiting(self) -> None:
        """Delete the waiting masks. Their frames count as not exported, so that no older mask passes for theirs."""
        self._journal.execute(
            "UPDATE frames SET exported = 0 WHERE name IN (SELECT frame FROM files WHERE path GLOB ?)", (_WAITING,)
        )
        self._journal.execute("DELETE FROM files WHERE path GLOB ?", (_WAITING,))
        self._journal.commit()
        delete_folder(join(self._destination.folder, PENDING))
