"""`assess_folder`: from a folder of outputs to tables, exports and the review page."""

import hashlib
import logging
import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import bounded_map
from segtrust._runtime.progress import track
from segtrust.batch.destination import Destination, journal_path
from segtrust.batch.drift import drift_reasons
from segtrust.batch.exports import PENDING, Exports
from segtrust.batch.job import Job, Outcome, Task
from segtrust.batch.journal import open_journal
from segtrust.batch.masks import Masks
from segtrust.batch.results import Results
from segtrust.batch.summary import FolderSummary
from segtrust.batch.tracks import number_tracks
from segtrust.data.conventions import Conventions
from segtrust.data.dataset import Dataset
from segtrust.data.pairing import absolute
from segtrust.decisions.guarantee import Threshold
from segtrust.decisions.verdicts import PassMark
from segtrust.estimator.assessment import check_promise
from segtrust.estimator.quality_estimator import QualityEstimator, load
from segtrust.inputs import gather_inputs
from segtrust.io.files import Location, check_apart, is_url
from segtrust.io.names import readable
from segtrust.opinions.ensembles import Passes
from segtrust.report.review import PICTURES

_SMALL_FRAME = 100_000  # scores


def assess_folder(
    model: QualityEstimator | Location,
    outputs: Any,
    folder: Location,
    *,
    images: Any = None,
    labels: Any = None,
    heatmaps: Mapping[str, Any] | None = None,
    ensemble: Sequence[Any] = (),
    passes: Passes | None = None,
    pictures: int = 200,
    exports: Sequence[str] = (),
    threshold: Threshold | None = None,
    fill: str = "unlabelled",
    pass_mark: PassMark | None = None,
    despite_drift: bool = False,
    groups: Any = None,
    label_next: int = 0,
    conventions: Conventions | None = None,
    scheduler: str | None = None,
) -> FolderSummary:
    """Assess many frames and write the results to `folder`. Called again, it does only what is left or has changed.

    A frame that cannot be read does not stop the others: it is logged, and listed in the summary's `failed`.

    Parameters
    ----------
    model : QualityEstimator or path
        A fitted estimator, or its file.
    outputs, images, labels, heatmaps, ensemble, passes, scheduler
        As for `QualityEstimator.fit`. Labels only add the truth beside the estimates.
    folder : path
        Where the results go.
    pictures : int
        At most so many frames get pictures on the review page.
    exports : sequence of str
        Files for each frame: any of "quality", "p_error", "segment_map", "repaired", "geojson" and "coco".
    threshold, fill
        Write cleaned masks, as `Assessment.cleaned` makes them from what `QualityEstimator.threshold` gave.
    pass_mark : PassMark, optional
        Give verdicts, by what `QualityEstimator.pass_mark` gave.
    despite_drift : bool
        Give a drifted frame or folder its cleaned masks and verdicts too, without their promise.
    groups : str or sequence, optional
        Each frame's video or patient. The folder's interval and drift test count a group as one.
    label_next : int
        List so many frames that are most worth labelling.
    conventions : Conventions, optional
        How to read these files, where that differs from the fitting data.

    Returns
    -------
    FolderSummary
    """
    is_promised = threshold is not None or pass_mark is not None
    if despite_drift and not is_promised:
        raise InputError("--despite-drift is for cleaned masks and verdicts. Give --max-false-rate or --min-dice too.")
    if min(pictures, label_next) < 0:
        raise InputError(f"pictures and label_next count frames: give 0 or more, not {min(pictures, label_next)}.")
    estimator, folder = load(model) if isinstance(model, str | os.PathLike) else model, absolute(folder)
    given = gather_inputs(
        outputs,
        labels,
        images,
        groups=groups,
        heatmaps=heatmaps,
        ensemble=ensemble,
        passes=passes,
        conventions=conventions,
    )
    wanted = Exports.checked(exports, threshold, fill, despite_drift, estimator.conventions)
    tables, subfolders = Results.files(wanted, label_next, estimator.fitted), [*wanted.kinds, PICTURES, PENDING]
    dataset, (inputs, listed) = estimator.open(given), given.locations()
    if is_promised and dataset.spec.background != estimator.conventions.background:
        raise InputError("The promise counts another background. Leave that out, or fit again with it.")
    served = estimator.serving(given)
    lacks = [source for source in estimator.opinions if source not in served.opinions]
    if is_promised:
        check_promise(lacks)
    estimator = served.reading(dataset)
    check_apart(folder, tables + subfolders, inputs + listed)
    job = Job(estimator, folder, _fingerprint(estimator, dataset, inputs), wanted)

    with open_journal(journal_path(folder)) as journal:
        destination = Destination(folder, journal)
        journal.want(
            map(readable, dataset.names), range(len(dataset)) if dataset.groups is None else dataset.groups.tolist()
        )
        destination.claim(tables, wanted.kinds)
        journal.begin(job.run, repr(wanted) if wanted.kinds else None)
        destination.sweep(subfolders)
        run = _Run(
            job,
            dataset,
            destination,
            scheduler,
            bool(dataset.network or estimator.advisor) or any(map(is_url, [folder, *inputs, *listed])),
        )
        reused = run.assess(range(len(dataset)), pictured=len(dataset) <= pictures)
        masks, reasons = (
            Masks(destination),
            drift_reasons(journal, estimator.fitted, estimator.has_other_weights(dataset)),
        )
        if threshold is not None and (despite_drift or not reasons):
            reused -= len(lacking := masks.lacking(despite_drift))
            run.assess(lacking, pictured=len(dataset) <= pictures)
        # Which frames are the worst is known only now, so those are assessed once more for their pictures.
        run.assess(journal.choose_shown(pictures), pictured=True)
        if not journal.value("SELECT 1 FROM frames"):
            destination.release()
            reason = journal.value("SELECT reason FROM failures ORDER BY name")
            raise InputError(reason + f" All {len(dataset):,} frames failed." * (len(dataset) > 1))
        title = os.fspath(given.outputs) if isinstance(given.outputs, str | os.PathLike) else "Assessed frames"
        if threshold is not None and not despite_drift:
            masks.withdraw(everywhere=bool(reasons))
        if threshold is not None:
            masks.publish()
        masks.discard_waiting()
        number_tracks(journal, dataset)
        results = Results(
            folder, journal, estimator.fitted, wanted, pass_mark, reasons, dataset.predecessors is not None
        )
        summary = results.write(readable(title), label_next, reused)
        destination.tidy([name for name in tables if summary.failed or name != "failed.csv"])
    if summary.failed:
        logging.getLogger("segtrust").warning("%s", summary.failures())
    if summary.withheld:
        logging.getLogger("segtrust").warning(
            "Drift voids the promise for %d frames: they get no cleaned mask or verdict.", summary.withheld
        )
    return summary


def _fingerprint(estimator: QualityEstimator, dataset: Dataset, inputs: Sequence[str]) -> str:
    network = dataset.network and dataset.network.fingerprint
    shared = (version("segtrust"), estimator.fingerprint, dataset.spec, network, inputs)
    return hashlib.sha256(repr(shared).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class _Run:
    job: Job
    dataset: Dataset
    destination: Destination
    scheduler: str | None
    waits: bool
    """Whether frames spend their time outside the interpreter whatever their size: behind URLs, or in a network."""

    def assess(self, positions: Sequence[int], pictured: bool) -> int:
        """Bring these frames' records up to date, and count those that were so already."""
        if not positions:
            return 0
        journal, exported, reused = self.destination.journal, bool(self.job.exports.kinds), 0
        sources = map(self.dataset.__getitem__, positions)
        tasks = (Task(each, pictured, journal.finished(readable(each.name), exported, pictured)) for each in sources)
        description = "Assessing, with pictures" if pictured else "Assessing"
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
        if self.scheduler is None and not self.waits:
            for outcome in map(self.job, tasks):
                yield outcome
                if outcome.values > _SMALL_FRAME:
                    break
        yield from bounded_map(self.job, tasks, self.scheduler)
