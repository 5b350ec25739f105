"""One run over a folder's frames, whatever rates them: resuming, threads or a cluster, and failures."""

import hashlib
import logging
import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from itertools import chain, islice

from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import bounded_map
from segtrust._runtime.progress import track
from segtrust.batch.choosing import Round, draw_round, frames_in_focus
from segtrust.batch.destination import Destination, journal_path
from segtrust.batch.exports import CLEANED, PENDING, Exports, Extent
from segtrust.batch.job import Job, Outcome, Rater, Task
from segtrust.batch.journal import open_journal
from segtrust.batch.record import Layout
from segtrust.data.dataset import Dataset
from segtrust.data.stack import stack_length
from segtrust.decisions.rounds import ROUND_SIZE
from segtrust.inputs import Inputs
from segtrust.io.files import check_apart, is_url
from segtrust.io.names import printable, readable
from segtrust.report.review import PICTURES

ROUND = "round.json"
MOST_PRINTED = 10
_SMALL_FRAME = 100_000  # scores


@dataclass(eq=False)
class Run:
    given: Inputs
    dataset: Dataset
    destination: Destination
    exports: Exports
    pictures: int
    round_size: int
    scheduler: str | None
    round: Round | None = None

    def start(self, rater: Rater, fingerprint: str) -> int:
        """Rate every frame that is not finished under this `fingerprint` of the rater, and count those that are."""
        dataset, (inputs, listed) = self.dataset, self.given._locations()
        shared = (
            version("segtrust"),
            fingerprint,
            dataset.spec,
            dataset.network and dataset.network._fingerprint,
            inputs,
        )
        self._job = Job(
            rater, self.destination.folder, hashlib.sha256(repr(shared).encode()).hexdigest()[:16], self.exports
        )
        # Whether frames spend their time outside the interpreter whatever their size.
        self._waits = bool(dataset.network or rater.is_slow) or any(map(is_url, [self._job.folder, *inputs, *listed]))
        self.destination.journal.begin(
            self._job.run, repr(self.exports) if self.exports.subfolders or self.exports.kinds else None
        )
        self.destination.sweep(_subfolders(self.exports))
        return self.rate(range(len(dataset)))

    def finish(self) -> None:
        """Which frames are the worst is known only at the end, so those are rated again for pictures and exports."""
        journal, count = self.destination.journal, len(self.dataset)
        self.round = draw_round(journal, self.layout, self.exports.focus, self.round_size)
        journal.choose_shown(self.pictures, self.round.names if self.round else ())
        if self.exports.kinds:
            self._choose_exported()
        wanted = "name IN chosen AS is_chosen, name IN shown AS is_shown"
        lacking = journal.execute(
            f"SELECT position, {wanted} FROM wanted JOIN frames USING (name) "
            f"WHERE is_chosen AND exported < {Extent.ALL:d} OR is_shown AND NOT pictured ORDER BY position"
        )
        tasks = [(i, Extent.ALL if chosen else self.exports.extent, bool(shown)) for i, chosen, shown in lacking]
        self._rate(tasks, len(tasks), "Drawing and exporting")
        if not journal.value("SELECT 1 FROM frames"):
            self.destination.release()
            reason = journal.value("SELECT reason FROM failures ORDER BY name")
            raise InputError(reason + f" All {count:,} frames failed." * (count > 1))

    def _choose_exported(self) -> None:
        """Fill the journal's `chosen`, and take back the exports of frames that are no longer in focus."""
        journal = self.destination.journal
        journal.execute_many(
            "INSERT INTO chosen VALUES (?)", zip(frames_in_focus(journal, self.layout, self.exports.focus))
        )
        journal.execute(
            f"UPDATE frames SET exported = {Extent.MASK:d} WHERE exported = {Extent.ALL:d} AND name NOT IN chosen"
        )
        journal.commit()
        for kind in set(self.exports.subfolders) - {CLEANED}:
            query = "SELECT path, stamp FROM files WHERE path GLOB ? AND frame IS NOT NULL AND frame NOT IN chosen"
            self.destination.delete(query, (f"{kind}/*",))

    @property
    def layout(self) -> Layout:
        return self._job.rater.layout

    @property
    def title(self) -> str:
        outputs = self.given.outputs
        return readable(os.fspath(outputs)) if isinstance(outputs, str | os.PathLike) else "Frames"

    def rate(self, positions: Sequence[int]) -> int:
        """Bring these frames' records up to date, and count those that were so already."""
        extent, pictured = self.exports.extent, len(self.dataset) <= self.pictures
        description = "Rating, with pictures" if pictured else "Rating"
        return self._rate(((position, extent, pictured) for position in positions), len(positions), description)

    def _rate(self, wanted: Iterable[tuple[int, Extent, bool]], count: int, description: str) -> int:
        if not count:
            return 0
        journal, reused = self.destination.journal, 0
        sources = ((self.dataset[position], extent, pictured) for position, extent, pictured in wanted)
        tasks = (
            Task(source, extent, pictured, journal.finished(readable(source.name), extent, pictured))
            for source, extent, pictured in sources
        )
        with closing(self._outcomes(tasks)) as outcomes:
            for name, record, files, failure, _ in track(outcomes, description, count):
                if failure:
                    journal.fail(name, failure)
                elif record:
                    self.destination.wrote(files, name, record.fingerprint)
                    journal.add(record)
                else:
                    reused += 1
        journal.commit()
        return reused

    def _outcomes(self, tasks: Iterator[Task]) -> Generator[Outcome, None, None]:
        """Small frames go many at a time, to be stacked. Threads would only fight for the interpreter's lock there."""
        largest = 0

        def some_tasks() -> list[Task]:
            is_stacked = 0 < largest <= _SMALL_FRAME and not self._waits
            return list(islice(tasks, stack_length(largest) if is_stacked else 1))

        while self.scheduler is None and not self._waits and largest <= _SMALL_FRAME and (group := some_tasks()):
            for outcome in self._job.outcomes(group):
                largest = max(largest, outcome.values)
                yield outcome
        with closing(bounded_map(self._job, iter(some_tasks, []), self.scheduler)) as groups:
            for outcome in chain.from_iterable(groups):
                largest = max(largest, outcome.values)
                yield outcome


@contextmanager
def open_run(
    given: Inputs,
    dataset: Dataset,
    folder: str,
    tables: Sequence[str],
    exports: Exports,
    pictures: int,
    round_size: int | None,
    scheduler: str | None,
) -> Iterator[Run]:
    """Hold the folder for a run that writes these `tables` in the block, and then delete what no longer holds."""
    if round_size is None:  # Its frames need pictures, so whoever wants few of those gets no round.
        round_size = ROUND_SIZE if pictures >= min(ROUND_SIZE, len(dataset)) else 0
    if round_size < 0:
        raise InputError(f"round_size counts segments: give 0 or more, not {round_size}.")
    tables = [*tables, *exports.joined_files, *[ROUND] * bool(round_size)]
    inputs, listed = given._locations()
    check_apart(folder, [*tables, *_subfolders(exports)], inputs + listed)
    with open_journal(journal_path(folder)) as journal:
        destination = Destination(folder, journal)
        groups = range(len(dataset)) if dataset.groups is None else dataset.groups.tolist()
        journal.want(map(readable, dataset.names), groups)
        destination.claim(tables, exports.subfolders)
        yield (run := Run(given, dataset, destination, exports, pictures, round_size, scheduler))
        failed = journal.failures()
        unwritten = ["failed.csv"] * (not failed) + [ROUND] * (run.round is None)
        destination.tidy([name for name in tables if name not in unwritten])
    if failed:
        logging.getLogger("segtrust").warning("%s", failure_notice(failed, len(dataset)))


def failure_notice(failed: Mapping[str, str], frames: int) -> str:
    reasons = [f"  {printable(reason)}" for reason in list(failed.values())[:MOST_PRINTED]]
    return "\n".join([f"{len(failed):,} of {frames:,} frames could not be assessed; see failed.csv.", *reasons])


def _subfolders(exports: Exports) -> list[str]:
    return [*exports.subfolders, PICTURES, PENDING]
