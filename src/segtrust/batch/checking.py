"""`check`: from a folder of outputs to rankings and the review page, without labels or a model."""

from __future__ import annotations

from collections.abc import Sequence

from segtrust._runtime.errors import InputError
from segtrust._runtime.types import Outputs, PerFrame
from segtrust.batch.check_results import TABLES, CheckSummary, write_results
from segtrust.batch.exports import CHECK_KINDS, Exports
from segtrust.batch.journal import Journal
from segtrust.batch.raters import Checking
from segtrust.batch.run import open_run
from segtrust.data.conventions import Conventions
from segtrust.data.pairing import absolute
from segtrust.decisions.focus import EVERYTHING, Focus
from segtrust.inputs import Inputs, gather_inputs
from segtrust.io.files import Location
from segtrust.unlabelled.checker import Checker
from segtrust.unlabelled.learning import Lesson
from segtrust.unlabelled.opening import backbone_for


def check(
    outputs: Outputs | Inputs,
    destination: Location,
    images: PerFrame | None = None,
    *,
    backbone: Location | None = None,
    pictures: int = 200,
    exports: Sequence[str] = (),
    focus: Focus = EVERYTHING,
    round_size: int | None = None,
    label_next: int = 10,
    conventions: Conventions | None = None,
    scheduler: str | None = None,
) -> CheckSummary:
    """Rank a network's segments, pixels, classes and frames without labels, and write tables and a review page.

    A linear read-out of a frozen backbone learns to imitate the network's predictions. It cannot learn their
    accidents, so a segment is suspicious where the read-out dissents or the network is in doubt. The results are
    rankings: a higher `suspicion` is worse, a higher `score` is better, and neither is a probability or an IoU.
    Called again, it does only what is left or has changed.

    Parameters
    ----------
    outputs : folder, sequence, network or Inputs
        Each frame's scores or predicted mask, or the network that makes them from `images`.
    destination : path
        The folder for the results.
    images : folder or sequence, optional
        Without them there is no second opinion, and nothing is downloaded.
    backbone : str or path, optional
        "dinov2" (the default with images), a Hugging Face name, a folder, or "none".
    pictures : int
        So many of the worst frames get pictures on the review page.
    exports : sequence of str
        Any of "suspicion", "pixel_suspicion", "segment_map", "geojson", "coco", "cvat", "label-studio", "slicer" and
        "gpkg".
    focus, round_size : optional
        As for `assess_folder`.
    label_next : int
        List so many frames to label for `fit`.
    conventions : Conventions, optional
        How to read the files.
    scheduler : str, optional
        The address of a Dask cluster to run on.

    Returns
    -------
    CheckSummary
        A frame that cannot be read does not stop the others, and is listed in its `failed`.

    Examples
    --------
    >>> segtrust.check("new/outputs", "checked", pictures=0).frames
    4
    """
    if min(pictures, label_next) < 0:
        raise InputError(f"pictures and label_next count frames: give 0 or more, not {min(pictures, label_next)}.")
    inputs = gather_inputs(outputs, None, images, conventions=conventions)
    model, dataset = backbone_for(inputs, backbone, "check"), inputs._open()
    wanted = Exports.checked(exports, dataset, CHECK_KINDS, focus)
    tables = [*TABLES, "label_next.csv"] if label_next else list(TABLES)
    lesson = Lesson(dataset.keeping_scores(), model) if model else None
    dataset, fingerprint = (lesson.dataset, lesson.fingerprint()) if lesson else (dataset, "check")
    with open_run(inputs, dataset, absolute(destination), tables, wanted, pictures, round_size, scheduler) as run:
        checker = _learned(lesson, fingerprint, run.destination.journal, scheduler) if lesson else Checker(dataset.spec)
        reused = run.start(Checking(checker), fingerprint)
        run.finish()
        return write_results(run, checker, label_next, reused)


def _learned(lesson: Lesson, fingerprint: str, journal: Journal, scheduler: str | None) -> Checker:
    """The journal keeps the read-out, so that a run ends with the one that it began with, on whatever machine."""
    if journal.setting("lesson") != fingerprint:
        journal.set("checker", lesson.learn(scheduler).to_bytes())
        journal.set("lesson", fingerprint)
    return Checker.from_bytes(journal.setting("checker"), lesson.dataset.spec, lesson.backbone)
