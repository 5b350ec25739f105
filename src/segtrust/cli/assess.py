"""segtrust assess"""

from typing import Annotated

import typer

from segtrust.cli import network_options as network
from segtrust.cli import options


def assess(
    model: options.ModelFile,
    outputs: network.OutputsOrNetwork,
    folder: Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="Where the results go.")],
    images: options.Images = None,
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
    ignore: options.Ignore = None,
    layout: options.Layout = None,
    kind: options.Kind = None,
    size: options.Size = None,
    mean: network.Mean = None,
    std: network.Std = None,
    device: network.Device = None,
    batch_size: network.BatchSize = 1,
    tile: network.Tile = None,
    overlap: network.Overlap = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Rate frames without labels: write tables and a review page.

    Run it again to resume. Frames that cannot be read are listed in failed.csv, and make the exit status 2.
    """
    from segtrust.batch.folder import assess_folder
    from segtrust.progress import showing

    with showing():
        summary = assess_folder(
            model,
            network.outputs_or_network(outputs, mean, std, device, batch_size, tile, overlap),
            folder,
            images=images,
            labels=labels,
            pictures=pictures,
            exports=export or (),
            conventions=options.conventions(ignore, layout, kind, size=size),
            scheduler=scheduler,
        )
    print(summary)
    if summary.failed:
        raise typer.Exit(2)
