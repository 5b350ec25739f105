"""The journal: an SQLite file with each finished frame, so that a run resumes and the driver holds no results."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from segtrust._runtime.errors import InputError
from segtrust.batch.record import Record

COMMIT_SECONDS = 0.25

_FRAMES = f"CREATE TABLE IF NOT EXISTS frames ({', '.join(Record._fields)}, PRIMARY KEY (name))"
_SCHEMA = f"""
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS settings (name PRIMARY KEY, value);
{_FRAMES};
CREATE TABLE IF NOT EXISTS files (path PRIMARY KEY, stamp, frame, fingerprint);
CREATE TABLE IF NOT EXISTS claims (stem PRIMARY KEY);
CREATE TEMP TABLE wanted (name PRIMARY KEY, position, group_number);
CREATE TEMP TABLE failures (name PRIMARY KEY, reason);
CREATE TEMP TABLE shown (name PRIMARY KEY);
CREATE TEMP TABLE chosen (name PRIMARY KEY);
COMMIT;
"""
_INSERT = f"INSERT OR REPLACE INTO frames VALUES ({', '.join('?' * len(Record._fields))})"
WORST_FIRST = "ORDER BY score, name"


class Journal:
    """`frames` holds the Records, `files` and `claims` serve `Destination`, and the other tables last for one run."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.execute, self.execute_many, self.commit = connection.execute, connection.executemany, connection.commit
        self._committed = time.monotonic()

    def value(self, query: str, *parameters: Any) -> Any:
        """The first column of the first row, or None."""
        return (self.execute(query, parameters).fetchone() or (None,))[0]

    def want(self, names: Iterable[str], groups: Sequence[int]) -> None:
        """Name the frames of this run, and number the group of each."""
        try:
            self.execute_many(
                "INSERT INTO wanted VALUES (?, ?, ?)", ((name, i, int(groups[i])) for i, name in enumerate(names))
            )
        except sqlite3.IntegrityError:
            raise InputError("Two frames have the same name. Give each file once, in one format.") from None

    def groups(self) -> int:
        """How many groups the finished frames fall into."""
        return self.value("SELECT count(DISTINCT group_number) FROM wanted JOIN frames USING (name)")

    def begin(self, run: str, exports: str | None) -> None:
        """Forget what this run cannot use, before it overwrites a file that a record vouches for."""
        self.execute("DELETE FROM frames WHERE name NOT IN (SELECT name FROM wanted)")
        if self._changed("run", run):
            self.execute("DELETE FROM frames")
        if exports and self._changed("exports", exports):
            self.execute("UPDATE frames SET exported = 0")
        self.commit()

    def _changed(self, name: str, value: str) -> bool:
        before = self.setting(name)
        self.set(name, value)
        return before != value

    def setting(self, name: str) -> Any:
        """What `set` kept under this name, in this run or an earlier one."""
        return self.value("SELECT value FROM settings WHERE name = ?", name)

    def set(self, name: str, value: str | bytes) -> None:
        self.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, value))

    def failures(self) -> dict[str, str]:
        return dict(self.execute("SELECT name, reason FROM failures ORDER BY name"))

    def finished(self, name: str, exported: int, pictured: bool) -> str | None:
        """The fingerprint under which the frame was assessed, if that was with all that is asked for now."""
        query = "SELECT fingerprint FROM frames WHERE name = ? AND exported >= ? AND pictured >= ?"
        return self.value(query, name, int(exported), pictured)

    def add(self, record: Record) -> None:
        self.execute(_INSERT, record)
        if time.monotonic() > self._committed + COMMIT_SECONDS:
            self.commit()
            self._committed = time.monotonic()

    def fail(self, name: str, reason: str) -> None:
        self.execute("DELETE FROM frames WHERE name = ?", (name,))
        self.execute("INSERT OR REPLACE INTO failures VALUES (?, ?)", (name, reason))

    def choose_shown(self, count: int, drawn: Iterable[str]) -> None:
        """Fill `shown` with the frames that get pictures: so many of the worst, and those `drawn` for the round.

        Drifted ones get up to a quarter of the places, as their rank means little.
        """
        self.execute(
            "INSERT INTO shown SELECT name FROM frames WHERE drifted ORDER BY drift DESC, name LIMIT ?", (count // 4,)
        )
        self.execute(
            f"INSERT INTO shown SELECT name FROM frames WHERE name NOT IN shown {WORST_FIRST} LIMIT ?",
            (count - self.value("SELECT count(*) FROM shown"),),
        )
        self.execute_many("INSERT OR IGNORE INTO shown VALUES (?)", zip(drawn))
        self.execute("UPDATE frames SET pictured = 0 WHERE pictured AND name NOT IN shown")


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    """Hold the journal, and with it the folder, for this process alone. A run that wrote nothing leaves no journal."""
    path.parent.mkdir(parents=True, exist_ok=True)
    is_empty = False
    try:
        with closing(sqlite3.connect(path, timeout=0)) as connection:
            connection.executescript(_SCHEMA)
            # Another release kept other things of a frame. Its frames are done again, and its files stay known as ours.
            if tuple(row[1] for row in connection.execute("PRAGMA table_info(frames)")) != Record._fields:
                connection.executescript(f"BEGIN; DROP TABLE frames; {_FRAMES}; COMMIT;")
            journal = Journal(connection)
            try:
                yield journal
            finally:
                journal.commit()
                is_empty = not journal.value(
                    "SELECT 1 FROM frames UNION ALL SELECT 1 FROM files UNION ALL SELECT 1 FROM claims"
                )
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname == "SQLITE_BUSY":
            raise InputError(
                f"{path.parent}: another run is writing here. Let it finish, or choose another folder."
            ) from None
        if error.sqlite_errorname.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")):
            raise OSError(
                f"{path}: {error}. Make room or allow writing, then run the same command to resume."
            ) from None
        raise InputError(f"{path}: the journal is damaged ({error}). Choose a new folder for the results.") from None
    finally:
        if is_empty:
            path.unlink()
