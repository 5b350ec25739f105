"""segtrust check"""

from typing import Annotated

import typer

from segtrust.cli import network_options as network
from segtrust.cli import options
from segtrust.cli.focus_options import TOOLS, Focusing, RoundSize
from segtrust.cli.frame_options import FrameOptions
from segtrust.cli.printing import print_json


def check(
    outputs: network.OutputsOrNetwork,
    folder: options.Destination,
    backbone: options.DefaultBackbone = None,
    pictures: options.Pictures = 200,
    export: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND",
            help=f"suspicion, pixel_suspicion, segment_map, geojson, coco, {TOOLS}. Repeat it.",
        ),
    ] = None,
    round_size: RoundSize = None,
    label_next: Annotated[int, typer.Option(min=0, metavar="N", help="List N frames to label for `fit`.")] = 10,
    as_json: options.Json = False,
    device: network.Device = None,
    scheduler: options.Scheduler = None,
    *,
    focusing: Focusing,
    frames: FrameOptions,
) -> None:
    """Rank segments and frames, with no labels and no model.

    It writes tables and a review page. OUTPUTS may be plain masks. Run it again to resume. Frames that cannot be
    read are listed in failed.csv, and make the exit status 2.
    """
    from segtrust._runtime.progress import showing
    from segtrust.batch.checking import check as check_folder

    with showing():
        summary = check_folder(
            frames.inputs(outputs, None, device),
            folder,
            backbone=backbone,
            pictures=pictures,
            exports=export or (),
            focus=focusing.focus(),
            round_size=round_size,
            label_next=label_next,
            scheduler=scheduler,
        )
    if as_json:
        print_json(summary.as_dict())
    else:
        print(summary)
    if summary.failed:
        raise typer.Exit(2)
