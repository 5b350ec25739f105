"""One run over a folder's frames, whatever rates them: resuming, threads or a cluster, and failures."""

import hashlib
import logging
import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.metadata import version

from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import bounded_map
from segtrust._runtime.progress import track
from segtrust.batch.destination import Destination, journal_path
from segtrust.batch.exports import PENDING, Exports
from segtrust.batch.job import Job, Outcome, Rater, Task
from segtrust.batch.journal import open_journal
from segtrust.data.dataset import Dataset
from segtrust.inputs import Inputs
from segtrust.io.files import check_apart, is_url
from segtrust.io.names import printable, readable
from segtrust.report.review import PICTURES

MOST_PRINTED = 10
_SMALL_FRAME = 100_000  # scores


@dataclass(eq=False)
class Run:
    given: Inputs
    dataset: Dataset
    destination: Destination
    exports: Exports
    pictures: int
    scheduler: str | None

    def start(self, rater: Rater, fingerprint: str) -> int:
        """Rate every frame that is not finished under this `fingerprint` of the rater, and count those that are."""
        dataset, (inputs, listed) = self.dataset, self.given.locations()
        shared = (
            version("segtrust"),
            fingerprint,
            dataset.spec,
            dataset.network and dataset.network.fingerprint,
            inputs,
        )
        self._job = Job(
            rater, self.destination.folder, hashlib.sha256(repr(shared).encode()).hexdigest()[:16], self.exports
        )
        # Whether frames spend their time outside the interpreter whatever their size.
        self._waits = bool(dataset.network or rater.is_slow) or any(map(is_url, [self._job.folder, *inputs, *listed]))
        self.destination.journal.begin(self._job.run, repr(self.exports) if self.exports.kinds else None)
        self.destination.sweep(_subfolders(self.exports))
        return self.rate(range(len(dataset)))

    def finish(self) -> None:
        """Which frames are the worst is known only at the end, so those are rated once more for their pictures."""
        journal, count = self.destination.journal, len(self.dataset)
        self.rate(journal.choose_shown(self.pictures), pictured=True)
        if not journal.value("SELECT 1 FROM frames"):
            self.destination.release()
            reason = journal.value("SELECT reason FROM failures ORDER BY name")
            raise InputError(reason + f" All {count:,} frames failed." * (count > 1))

    @property
    def title(self) -> str:
        outputs = self.given.outputs
        return readable(os.fspath(outputs)) if isinstance(outputs, str | os.PathLike) else "Frames"

    def rate(self, positions: Sequence[int], pictured: bool = False) -> int:
        """Bring these frames' records up to date, and count those that were so already."""
        if not positions:
            return 0
        journal, exported, reused = self.destination.journal, bool(self.exports.kinds), 0
        pictured, sources = pictured or len(self.dataset) <= self.pictures, map(self.dataset.__getitem__, positions)
        tasks = (Task(each, pictured, journal.finished(readable(each.name), exported, pictured)) for each in sources)
        description = "Rating, with pictures" if pictured else "Rating"
        with closing(self._outcomes(tasks)) as outcomes:
            for name, record, files, failure, _ in track(outcomes, description, len(positions)):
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
        """Threads start at the first large frame. On small ones they would only fight for the interpreter's lock."""
        if self.scheduler is None and not self._waits:
            for outcome in map(self._job, tasks):
                yield outcome
                if outcome.values > _SMALL_FRAME:
                    break
        yield from bounded_map(self._job, tasks, self.scheduler)


@contextmanager
def open_run(
    given: Inputs,
    dataset: Dataset,
    folder: str,
    tables: Sequence[str],
    exports: Exports,
    pictures: int,
    scheduler: str | None,
) -> Iterator[Run]:
    """Hold the folder for a run that writes these `tables` in the block, and then delete what no longer holds."""
    inputs, listed = given.locations()
    check_apart(folder, [*tables, *_subfolders(exports)], inputs + listed)
    with open_journal(journal_path(folder)) as journal:
        destination = Destination(folder, journal)
        groups = range(len(dataset)) if dataset.groups is None else dataset.groups.tolist()
        journal.want(map(readable, dataset.names), groups)
        destination.claim(tables, exports.kinds)
        yield Run(given, dataset, destination, exports, pictures, scheduler)
        failed = journal.failures()
        destination.tidy([name for name in tables if failed or name != "failed.csv"])
    if failed:
        logging.getLogger("segtrust").warning("%s", failure_notice(failed, len(dataset)))


def failure_notice(failed: Mapping[str, str], frames: int) -> str:
    reasons = [f"  {printable(reason)}" for reason in list(failed.values())[:MOST_PRINTED]]
    return "\n".join([f"{len(failed):,} of {frames:,} frames could not be assessed; see failed.csv.", *reasons])


def _subfolders(exports: Exports) -> list[str]:
    return [*exports.kinds, PICTURES, PENDING]
