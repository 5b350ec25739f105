"""segtrust audit"""

from typing import Annotated

import typer

from segtrust.cli import network_options as network
from segtrust.cli import options
from segtrust.cli.focus_options import TOOLS, Focusing, OnlyClass, Worst
from segtrust.cli.frame_options import FrameOptions
from segtrust.cli.printing import print_table

_PRINTED = 10


def audit(
    outputs: network.OutputsOrNetwork,
    labels: options.Labels,
    folder: Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="Where the tables and crops go.")],
    crops: Annotated[int, typer.Option(min=0, metavar="N", help="Draw so many frames, and crop so many regions.")] = 50,
    min_size: Annotated[int, typer.Option(min=1, metavar="PIXELS", help="Leave out smaller disagreements.")] = 10,
    unlabelled: Annotated[bool, typer.Option("--unlabelled", help="Also look for objects left unlabelled.")] = False,
    backbone: options.Backbone = None,
    export: Annotated[list[str] | None, typer.Option(metavar="KIND", help=f"{TOOLS}. Repeat it.")] = None,
    worst: Worst = None,
    only_class: OnlyClass = None,
    seed: options.Seed = 0,
    device: network.Device = None,
    *,
    frames: FrameOptions,
) -> None:
    """Rank likely mistakes in the labels.

    Give frames that the network was not trained on.
    """
    from segtrust._runtime.progress import showing
    from segtrust.studies import auditing

    with showing():
        result = auditing.audit(
            frames.inputs(outputs, labels, device),
            backbone=backbone,
            min_size=min_size,
            unlabelled=unlabelled,
            seed=seed,
        )
        page = result.save(folder, crops, export or (), Focusing(worst, only_class).focus())
    print(result.summary())
    first = result.regions.head(_PRINTED).round({"score": 3})
    columns = ["frame", "score", "label_name", "predicted_name", "size", "box"]
    print_table(["frame", "score", "labelled", "predicted", "size", "box"], first[columns].to_numpy())
    print(f"Wrote {page}")
