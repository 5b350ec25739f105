"""segtrust assess"""

import sys
from typing import Annotated

import typer

from segtrust._runtime.errors import InputError
from segtrust.cli import network_options as network
from segtrust.cli import options
from segtrust.cli.focus_options import TOOLS, Focusing, RoundSize
from segtrust.cli.frame_options import SideInputOptions
from segtrust.cli.printing import print_json

_RISK, _CONFIDENCE = 0.05, 0.9
"""The defaults of `QualityEstimator.pass_mark` and `threshold`, which are not imported for `--help`."""


def assess(
    model: options.ModelFile,
    outputs: network.OutputsOrNetwork,
    folder: options.Destination,
    labels: Annotated[
        str | None, typer.Option(metavar="DIR", help="Label masks. They add the truth, and change no estimate.")
    ] = None,
    pictures: options.Pictures = 200,
    export: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND",
            help=f"quality, p_error, segment_map, repaired, geojson, coco, {TOOLS}. Repeat it.",
        ),
    ] = None,
    round_size: RoundSize = None,
    max_false_rate: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Write cleaned masks in which at most this share of the segments is false."),
    ] = None,
    confidence: Annotated[
        float, typer.Option(metavar="P", help="Cleaning and verdicts: how sure the promise is.")
    ] = _CONFIDENCE,
    per_class: Annotated[bool, typer.Option("--per-class", help="Cleaning: keep the promise for each class.")] = False,
    min_iou: Annotated[
        float | None, typer.Option(metavar="IOU", help="Cleaning: count a segment as false below this IoU.")
    ] = None,
    fill: Annotated[
        str, typer.Option(metavar="unlabelled|runner_up", help="Cleaning: what a rejected segment becomes.")
    ] = "unlabelled",
    min_dice: Annotated[
        float | None, typer.Option(metavar="DICE", help="Give each structure and case a verdict: pass or review.")
    ] = None,
    risk: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE", help=f"Verdicts: the share of passes that may be below --min-dice.  [default: {_RISK}]"
        ),
    ] = None,
    despite_drift: Annotated[
        bool, typer.Option("--despite-drift", help="Give drifted frames masks and verdicts too, without the promise.")
    ] = False,
    fail_under: Annotated[
        float | None,
        typer.Option(
            metavar="MIOU", help="Exit with 1 unless the folder's whole mIoU interval reaches this, without drift."
        ),
    ] = None,
    fail_on_drift: Annotated[
        bool, typer.Option("--fail-on-drift", help="Exit with 1 if the folder has drifted.")
    ] = False,
    as_json: options.Json = False,
    label_next: Annotated[
        int, typer.Option(min=0, metavar="N", help="List N frames that are most worth labelling.")
    ] = 0,
    backbone: options.StoredBackbone = None,
    device: network.Device = None,
    scheduler: options.Scheduler = None,
    *,
    focusing: Focusing,
    frames: SideInputOptions,
) -> None:
    """Rate frames without labels: write tables and a review page.

    Run it again to resume. Frames that cannot be read are listed in failed.csv, and make the exit status 2.
    A gate that fails makes it 1.
    """
    from segtrust._runtime.progress import showing
    from segtrust.batch.folder import assess_folder
    from segtrust.batch.promise import Guarantee
    from segtrust.estimator.fit import fit_again
    from segtrust.estimator.quality_estimator import load

    if max_false_rate is None and (
        per_class or min_iou is not None or (confidence != _CONFIDENCE and min_dice is None)
    ):
        raise InputError("--confidence, --per-class and --min-iou are for cleaned masks. Give --max-false-rate too.")
    if risk is not None and min_dice is None:
        raise InputError("--risk is for verdicts. Give --min-dice too.")
    if fail_under is not None and not 0 <= fail_under <= 1:
        raise InputError(f"--fail-under is an mIoU between 0 and 1, not {fail_under:g}.")
    inputs = frames.inputs(outputs, labels, device)
    estimator, is_gate = load(model, backbone)._serving(inputs), fail_on_drift or fail_under is not None
    if is_gate and estimator._fitted.heads.folder_drift is None:
        raise fit_again("test a whole folder for a gate")
    threshold = None if max_false_rate is None else Guarantee(max_false_rate, confidence, per_class, min_iou)
    mark = None if min_dice is None else estimator.pass_mark(min_dice, _RISK if risk is None else risk, confidence)
    with showing():
        summary = assess_folder(
            estimator,
            inputs,
            folder,
            pictures=pictures,
            exports=export or (),
            focus=focusing.focus(),
            round_size=round_size,
            threshold=threshold,
            fill=fill,
            pass_mark=mark,
            despite_drift=despite_drift,
            label_next=label_next,
            scheduler=scheduler,
        )
    reasons = summary.gate(fail_under, fail_on_drift)
    if as_json:
        gate = {"passed": not reasons and not summary.failed, "reasons": reasons} if is_gate else None
        print_json(summary.as_dict() | {"gate": gate})
    else:
        print(summary)
    for reason in reasons:
        print(f"segtrust: the gate fails: {reason}.", file=sys.stderr)
    if summary.failed or reasons:
        raise typer.Exit(2 if summary.failed else 1)
