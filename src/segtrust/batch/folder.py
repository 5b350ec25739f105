"""`assess_folder`: from a folder of outputs to tables, exports and the review page."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence

from segtrust._runtime.errors import InputError
from segtrust._runtime.types import Groups, Heatmaps, Outputs, PerFrame
from segtrust.batch.drift import drift_reasons
from segtrust.batch.exports import KINDS, Exports
from segtrust.batch.masks import Masks
from segtrust.batch.promise import Guarantee
from segtrust.batch.raters import Assessing
from segtrust.batch.results import Results
from segtrust.batch.run import open_run
from segtrust.batch.summary import FolderSummary
from segtrust.batch.tracks import number_tracks
from segtrust.data.conventions import Conventions
from segtrust.data.pairing import absolute
from segtrust.decisions.focus import EVERYTHING, Focus
from segtrust.decisions.guarantee import Threshold
from segtrust.decisions.verdicts import PassMark
from segtrust.estimator.assessment import check_promise
from segtrust.estimator.quality_estimator import QualityEstimator, load
from segtrust.inputs import Inputs, gather_inputs
from segtrust.io.files import Location
from segtrust.opinions.ensembles import Passes


def assess_folder(
    model: QualityEstimator | Location,
    outputs: Outputs | Inputs,
    folder: Location,
    *,
    images: PerFrame | None = None,
    labels: PerFrame | None = None,
    heatmaps: Heatmaps | None = None,
    ensemble: Sequence[Outputs] = (),
    passes: Passes | None = None,
    pictures: int = 200,
    exports: Sequence[str] = (),
    focus: Focus = EVERYTHING,
    round_size: int | None = None,
    threshold: Guarantee | Threshold | None = None,
    fill: str = "unlabelled",
    pass_mark: PassMark | None = None,
    despite_drift: bool = False,
    groups: Groups | None = None,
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
    outputs : folder, sequence, network or Inputs
        Each frame's scores, (classes, *spatial), or the network that makes them from `images`.
    folder : path
        Where the results go.
    images, labels : folder or sequence, optional
        Labels only add the truth beside the estimates.
    heatmaps, ensemble, passes : optional
        The same side inputs as `QualityEstimator.fit` had.
    pictures : int
        So many of the worst frames get pictures on the review page.
    exports : sequence of str
        Any of "quality", "p_error", "segment_map", "repaired", "geojson", "coco", "cvat", "label-studio", "slicer"
        and "gpkg".
    focus : Focus, optional
        Export only the worst frames, some classes or large segments. It also narrows the round and `label_next`.
    round_size : int, optional
        The segments in the page's round of marks. Their frames get pictures too. By default 100, or none if
        `pictures` is below both that and the number of frames.
    threshold : float, IouAtLeast, dict or Guarantee, optional
        Write cleaned masks, as `Assessment.cleaned` makes them from what `QualityEstimator.threshold` gave.
        With a `Guarantee` in its place, the page also states the rate and the confidence.
    fill : {"unlabelled", "runner_up"}
        What a rejected segment becomes in them.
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
    scheduler : str, optional
        The address of a Dask cluster to run on.

    Returns
    -------
    FolderSummary
        With the folder's estimated `miou`, where higher is better, and its interval from `miou_low` to `miou_high`;
        the table `classes`; `folder_drifted`; the path of the `report`; and `gate(fail_under)`, the reasons to fail.

    Examples
    --------
    >>> summary = segtrust.assess_folder("model.segtrust", "new/outputs", "tables", pictures=0)
    >>> summary.frames, summary.failed
    (4, {})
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
    tables, dataset = Results.files(label_next, estimator._fitted), estimator._open(given)
    if is_promised and dataset.spec.background != estimator.conventions.background:
        raise InputError("The promise counts another background. Leave that out, or fit again with it.")
    served = estimator._serving(given)
    lacks = [source for source in estimator.opinions if source not in served.opinions]
    guarantee = threshold if isinstance(threshold, Guarantee) else None
    if is_promised and (pass_mark is not None or not guarantee):  # A guarantee is worked out for what is served.
        check_promise(lacks)
    limit = served.threshold(**vars(threshold)) if isinstance(threshold, Guarantee) else threshold
    wanted = Exports.checked(exports, dataset, KINDS, focus, limit, fill, despite_drift)
    estimator = served._reading(dataset)

    with open_run(given, dataset, folder, tables, wanted, pictures, round_size, scheduler) as run:
        destination, journal = run.destination, run.destination.journal
        reused = run.start(Assessing(estimator), estimator.fingerprint)
        masks, reasons = (
            Masks(destination),
            drift_reasons(journal, estimator._fitted, estimator._has_other_weights(dataset)),
        )
        if threshold is not None and (despite_drift or not reasons):
            reused -= len(lacking := masks.lacking(despite_drift))
            run.rate(lacking)
        run.finish()
        if threshold is not None and not despite_drift:
            masks.withdraw(everywhere=bool(reasons))
        if threshold is not None:
            masks.publish()
        masks.discard_waiting()
        number_tracks(journal, dataset)
        results = Results(run, estimator._fitted, guarantee, pass_mark, reasons, dataset.predecessors is not None)
        summary = results.write(label_next, reused)
    if summary.withheld:
        logging.getLogger("segtrust").warning(
            "Drift voids the promise for %d frames: they get no cleaned mask or verdict.", summary.withheld
        )
    return summary
