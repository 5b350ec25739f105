"""segtrust assess"""

from typing import Annotated

import typer

from segtrust._runtime.errors import InputError
from segtrust.cli import network_options as network
from segtrust.cli import options
from segtrust.cli.frame_options import FramesWithSideInputs


def assess(
    model: options.ModelFile,
    outputs: network.OutputsOrNetwork,
    folder: Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="Where the results go.")],
    labels: Annotated[
        str | None, typer.Option(metavar="DIR", help="Label masks. They add the truth, and change no estimate.")
    ] = None,
    pictures: Annotated[
        int, typer.Option(min=0, metavar="N", help="The page gets pictures of the worst N frames; 0 for tables only.")
    ] = 200,
    export: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND", help="A file per frame: quality, p_error, segment_map, geojson or coco. Repeat it."
        ),
    ] = None,
    max_false_rate: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Write cleaned masks in which at most this share of the segments is false."),
    ] = None,
    confidence: Annotated[float, typer.Option(metavar="P", help="Cleaning: how sure that promise is.")] = 0.9,
    per_class: Annotated[bool, typer.Option("--per-class", help="Cleaning: keep the promise for each class.")] = False,
    min_iou: Annotated[
        float | None, typer.Option(metavar="IOU", help="Cleaning: count a segment as false below this IoU.")
    ] = None,
    fill: Annotated[
        str, typer.Option(metavar="unlabelled|runner_up", help="Cleaning: what a rejected segment becomes.")
    ] = "unlabelled",
    label_next: Annotated[
        int, typer.Option(min=0, metavar="N", help="List N frames that are most worth labelling.")
    ] = 0,
    device: network.Device = None,
    scheduler: options.Scheduler = None,
    *,
    frames: FramesWithSideInputs,
) -> None:
    """Rate frames without labels: write tables and a review page.

    Run it again to resume. Frames that cannot be read are listed in failed.csv, and make the exit status 2.
    """
    from segtrust._runtime.progress import showing
    from segtrust.batch.folder import assess_folder
    from segtrust.estimator.quality_estimator import load

    estimator, threshold = load(model), None
    if max_false_rate is not None:
        threshold = estimator.threshold(max_false_rate, confidence, per_class, min_iou)
    elif (confidence, per_class, min_iou) != (0.9, False, None):
        raise InputError("--confidence, --per-class and --min-iou are for cleaned masks. Give --max-false-rate too.")
    with showing():
        summary = assess_folder(
            estimator,
            frames.inputs(outputs, labels, device),
            folder,
            pictures=pictures,
            exports=export or (),
            threshold=threshold,
            fill=fill,
            label_next=label_next,
            scheduler=scheduler,
        )
    print(summary)
    if summary.failed:
        raise typer.Exit(2)
