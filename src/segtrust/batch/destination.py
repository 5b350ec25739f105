"""The folder of results. segtrust replaces and deletes only what the journal says it wrote there."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from segtrust.batch.exports import PENDING
from segtrust.batch.journal import Journal
from segtrust.io.atomic import remove_partial_files
from segtrust.io.exports.slicer import SUFFIX as SLICER_SUFFIX
from segtrust.io.files import delete, exists, files_below, is_folder, is_url, join, not_ours, split_suffix, stamp
from segtrust.io.names import readable
from segtrust.report.review import PICTURES

JOURNAL = ".segtrust-journal.sqlite"
_EXPORT_SUFFIXES = (".png", ".tif", ".nii.gz", ".json", ".geojson")


def journal_path(folder: str) -> Path:
    """In the folder. SQLite cannot live behind a URL, so the journal of one lies in the user's cache."""
    if not is_url(folder):
        return Path(folder, JOURNAL)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "segtrust")
    return cache / f"{hashlib.sha256(folder.rstrip('/').encode()).hexdigest()[:32]}.sqlite"


class Destination:
    """A run claims names before it writes to them, so that what a killed run left is known to be ours."""

    def __init__(self, folder: str, journal: Journal) -> None:
        self.folder, self.journal = folder, journal

    def claim(self, tables: Sequence[str], exports: Sequence[str]) -> None:
        """Claim these files, and a file for each frame in these subfolders, unless somebody else's is in the way."""
        journal, subfolders = self.journal, [*exports, PICTURES, PENDING]
        # A stem is a path without the suffix that a frame's geometry decides. Fresh ones were never claimed before.
        journal.execute("CREATE TEMP TABLE present (path PRIMARY KEY, stem)")
        journal.execute_many("INSERT OR IGNORE INTO present VALUES (?, ?)", self._present(tables, subfolders))
        journal.execute("CREATE TEMP TABLE needed (stem PRIMARY KEY)")
        journal.execute_many("INSERT INTO needed VALUES (?)", zip(tables))
        journal.execute_many("INSERT INTO needed SELECT ? || '/' || name FROM wanted", zip(exports))
        journal.execute("CREATE TEMP TABLE fresh AS SELECT stem FROM needed WHERE stem NOT IN claims")
        if path := journal.value("SELECT path FROM present WHERE stem IN fresh EXCEPT SELECT path FROM files"):
            raise not_ours(join(self.folder, path))
        journal.execute("INSERT INTO claims SELECT stem FROM fresh")
        # A frame whose files are gone is done again.
        journal.execute_many(
            "DELETE FROM frames WHERE name IN "
            "(SELECT frame FROM files WHERE path GLOB ? || '/*' AND path NOT IN (SELECT path FROM present))",
            zip(subfolders),
        )

    def release(self) -> None:
        """Give this run's claims back, as it wrote nothing."""
        self.journal.execute("DELETE FROM claims WHERE stem IN fresh")

    def _present(self, tables: Sequence[str], subfolders: Sequence[str]) -> Iterable[tuple[str, str | None]]:
        """(path, stem) of the files that are there. One that no export could replace has no stem."""
        yield from ((name, name) for name in tables if exists(join(self.folder, name)))
        for subfolder in subfolders:
            if is_folder(join(self.folder, subfolder)):
                for file in files_below(join(self.folder, subfolder)):
                    stem, suffix = split_suffix(path := f"{subfolder}/{readable(file)}")
                    if path.endswith(SLICER_SUFFIX):
                        yield path, path.removesuffix(SLICER_SUFFIX)
                    else:
                        yield path, stem if suffix in _EXPORT_SUFFIXES else None

    def wrote(self, files: Iterable[tuple[str, str]], frame: str | None = None, fingerprint: str | None = None) -> None:
        """Note (path below the folder, stamp) of a frame's files, or of the folder's tables."""
        for path, its_stamp in files:
            self.journal.execute(
                "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", (path, its_stamp, frame, fingerprint)
            )

    def tidy(self, tables: Sequence[str]) -> None:
        """End a run that wrote these tables: delete our files that no longer hold, unless they were changed since."""
        self.wrote((name, stamp(join(self.folder, name))) for name in tables)
        stale = (
            "SELECT path, stamp FROM files LEFT JOIN frames ON name = frame AND frames.fingerprint = files.fingerprint "
            "WHERE name IS NULL OR path GLOB ? AND NOT pictured"
        )
        self.delete(stale, (f"{PICTURES}/*",), spared=tables)
        self.journal.execute("DELETE FROM claims WHERE stem IN needed")

    def delete(self, query: str, parameters: Sequence[Any], spared: Sequence[str] = ()) -> None:
        """Forget the files whose (path, stamp) the query gives, and delete those that were not changed since."""
        for path, its_stamp in self.journal.execute(query, parameters).fetchall():
            if path not in spared:
                delete(join(self.folder, path), its_stamp)
                self.journal.execute("DELETE FROM files WHERE path = ?", (path,))

    def delete_unrecorded(self, subfolder: str) -> None:
        """Delete what a killed run had claimed and written there, and had not yet noted."""
        query = (
            "SELECT path FROM present WHERE path GLOB ? || '/*' AND stem IN claims AND stem NOT IN fresh "
            "EXCEPT SELECT path FROM files"
        )
        for (path,) in self.journal.execute(query, (subfolder,)).fetchall():
            delete(join(self.folder, path), None)

    def sweep(self, subfolders: Sequence[str]) -> None:
        """Delete the temporary files of a run that was killed."""
        remove_partial_files(self.folder, subfolders)
