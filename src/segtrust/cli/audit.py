"""segtrust audit"""

from typing import Annotated

import typer

from segtrust.cli import network_options as network
from segtrust.cli import options
from segtrust.cli.printing import print_table

_PRINTED = 10


def audit(
    outputs: network.OutputsOrNetwork,
    labels: options.Labels,
    folder: Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="Where the tables and crops go.")],
    images: options.Images = None,
    ignore: options.Ignore = None,
    groups: options.Groups = None,
    crops: Annotated[int, typer.Option(min=0, metavar="N", help="Draw so many regions, three a frame at most.")] = 50,
    min_size: Annotated[int, typer.Option(min=1, metavar="PIXELS", help="Leave out smaller disagreements.")] = 10,
    unlabelled: Annotated[bool, typer.Option("--unlabelled", help="Also look for objects left unlabelled.")] = False,
    seed: options.Seed = 0,
    classes: options.Classes = None,
    background: options.Background = None,
    layout: options.Layout = None,
    kind: options.Kind = None,
    size: options.Size = None,
    threshold: options.Threshold = None,
    mean: network.Mean = None,
    std: network.Std = None,
    device: network.Device = None,
    batch_size: network.BatchSize = 1,
    tile: network.Tile = None,
    overlap: network.Overlap = None,
) -> None:
    """Rank likely mistakes in the labels of frames that the network was not trained on."""
    from segtrust import auditing
    from segtrust.progress import showing

    with showing():
        result = auditing.audit(
            network.outputs_or_network(outputs, mean, std, device, batch_size, tile, overlap),
            labels,
            images,
            ignore or None,
            groups,
            min_size=min_size,
            unlabelled=unlabelled,
            seed=seed,
            classes=classes,
            background=background,
            layout=layout,
            kind=kind,
            size=options.parse_size(size),
            threshold=threshold,
        )
        page = result.save(folder, crops)
    print(result.summary())
    first = result.regions.head(_PRINTED).round({"score": 3})
    columns = ["frame", "score", "label_name", "predicted_name", "size", "box"]
    print_table(["frame", "score", "labelled", "predicted", "size", "box"], first[columns].to_numpy())
    print(f"Wrote {page}")
