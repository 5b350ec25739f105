"""`assess_folder`: from a folder of outputs to tables, exports and the review page."""

import hashlib
import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from importlib.metadata import version
from typing import Any

from segtrust.batch.destination import Destination, check_apart, journal_path, readable
from segtrust.batch.job import EXPORTS, Job, Task
from segtrust.batch.journal import WORST_FIRST, open_journal
from segtrust.batch.record import LIKELY_FALSE
from segtrust.batch.results import TABLES, Results
from segtrust.batch.summary import FolderSummary
from segtrust.decisions.cleaning import FILLS, Threshold
from segtrust.errors import InputError
from segtrust.estimator import QualityEstimator, load
from segtrust.io.conventions import Conventions
from segtrust.io.dataset import Dataset
from segtrust.io.files import Location, join
from segtrust.io.pairing import absolute
from segtrust.io.tables import write_csv
from segtrust.parallel import bounded_map
from segtrust.progress import track
from segtrust.report.review import PICTURES


def assess_folder(
    model: QualityEstimator | Location,
    outputs: Any,
    folder: Location,
    *,
    images: Any = None,
    labels: Any = None,
    heatmaps: Mapping[str, Any] | None = None,
    pictures: int = 200,
    exports: Sequence[str] = (),
    threshold: Threshold | None = None,
    fill: str = "unlabelled",
    label_next: int = 0,
    conventions: Conventions | None = None,
    scheduler: str | None = None,
) -> FolderSummary:
    """Assess many frames and write the results to `folder`. Called again, it does only what is left or has changed.

    model: a fitted estimator, or its file.
    outputs, images, labels, heatmaps: as for `fit`. Labels change no estimate; they add the truth beside it.
    pictures: at most so many frames get pictures on the review page.
    exports: files for each frame, any of "quality", "p_error", "segment_map", "geojson" and "coco".
    threshold, fill: write cleaned masks, as `Assessment.cleaned` makes them from what `estimator.threshold` gave.
    label_next: list so many frames that are most worth labelling.
    conventions: how to read these files, where that differs from the fitting data.
    scheduler: the address of a Dask cluster to run on.

    A frame that cannot be read does not stop the others: it is logged, and listed in the summary's `failed`.
    """
    estimator = load(model) if isinstance(model, str | os.PathLike) else model
    folder, exports = absolute(folder), tuple(sorted({exports} if isinstance(exports, str) else set(exports)))
    _check_options(pictures, exports, estimator.conventions)
    exports += ("cleaned",) * (threshold is not None)
    tables = [*TABLES, "failed.csv"]
    inputs = _locations(outputs, images, labels, *(heatmaps or {}).values())
    check_apart(folder, [*tables, *exports, PICTURES], inputs + _locations(model))
    dataset = estimator.open(outputs, labels, images, conventions, heatmaps)
    job = Job(estimator, folder, _fingerprint(estimator, dataset, inputs), exports, threshold, fill)

    with open_journal(journal_path(folder)) as journal:
        destination = Destination(folder, journal)
        journal.want(map(readable, dataset.names))
        destination.claim(tables, exports)
        journal.begin(job.run, repr((exports, job.threshold, job.fill)) if exports else "")
        destination.sweep([*exports, PICTURES])
        reused = _assess(job, dataset, range(len(dataset)), len(dataset) <= pictures, destination, scheduler)
        # Which frames are the worst is known only now, so those are assessed once more for their pictures.
        _assess(job, dataset, journal.choose_shown(pictures), True, destination, scheduler)
        failed = dict(journal.execute("SELECT name, reason FROM failures ORDER BY name"))
        if len(failed) == len(dataset):
            destination.release()
            others = f" All {len(failed):,} frames failed." * (len(failed) > 1)
            raise InputError(next(iter(failed.values())) + others)
        title = os.fspath(outputs) if isinstance(outputs, str | os.PathLike) else "Assessed frames"
        facts = {
            "title": readable(title),
            "validation": estimator.validation,
            "threshold": LIKELY_FALSE,
            "labelNext": [],
        }
        summary = _write_results(Results(folder, journal, dataset.conventions, threshold), failed, reused, facts)
        destination.tidy([name for name in tables if failed or name != "failed.csv"])
    if failed:
        logging.getLogger("segtrust").warning("%s", summary.failures())
    return summary


def _check_options(pictures: int, exports: Sequence[str], conventions: Conventions) -> None:
    if pictures < 0:
        raise InputError(f"pictures is a number of frames, 0 or more, not {pictures}.")
    for export in exports:
        if export not in EXPORTS:
            raise InputError(f"There is no export {export!r}. Choose from {', '.join(EXPORTS)}.")
        if export in ("geojson", "coco") and conventions.dimensions == 3:
            raise InputError(f"{export} describes 2D frames, and these are volumes. Export segment_map instead.")


def _locations(*given: Any) -> list[str]:
    return [absolute(each) for each in given if isinstance(each, str | os.PathLike)]


def _fingerprint(estimator: QualityEstimator, dataset: Dataset, inputs: Sequence[str]) -> str:
    network = dataset.network and dataset.network.fingerprint
    shared = (version("segtrust"), estimator.fingerprint, dataset.conventions, network, inputs)
    return hashlib.sha256(repr(shared).encode()).hexdigest()[:16]


def _assess(
    job: Job,
    dataset: Dataset,
    positions: Sequence[int],
    pictured: bool,
    destination: Destination,
    scheduler: str | None,
) -> int:
    """Bring these frames' records up to date, and count those that were so already."""
    if not positions:
        return 0
    journal, reused = destination.journal, 0
    sources = map(dataset.__getitem__, positions)
    tasks = (
        Task(each, pictured, journal.finished(readable(each.name), bool(job.exports), pictured)) for each in sources
    )
    with closing(bounded_map(job, tasks, scheduler)) as outcomes:
        for name, record, files, failure in track(
            outcomes, "Assessing and drawing" if pictured else "Assessing", len(positions)
        ):
            if failure:
                journal.fail(name, failure)
            elif record:
                destination.wrote(files, name, record.fingerprint)
                journal.add(record)
            else:
                reused += 1
    journal.commit()
    return reused


def _write_results(results: Results, failed: dict[str, str], reused: int, facts: dict[str, Any]) -> FolderSummary:
    doubt, classes = results.write_segments(), results.write_classes()
    miou = float(classes["iou_estimate"].mean())
    results.write_frames()
    if failed:
        write_csv(join(results.folder, "failed.csv"), ["frame", "reason"], failed.items())
    results.write_page(classes, failed, facts | {"doubt": doubt, "miou": miou})
    totals = results.journal.execute("SELECT count(*), sum(drifted), sum(segments), sum(likely_false) FROM frames")
    frames, drifted, segments, likely_false = totals.fetchone()
    worst = results.journal.execute(
        f"SELECT name, miou FROM frames WHERE miou NOT NULL {WORST_FIRST} LIMIT 3"
    ).fetchall()
    report = join(results.folder, "report.html")
    return FolderSummary(report, frames, reused, drifted, miou, classes, segments, likely_false, worst, [], failed)
