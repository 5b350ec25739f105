"""segtrust fit"""

from typing import Annotated

import typer

from segtrust.cli import network_options as network
from segtrust.cli import options, pixel_options


def fit(
    outputs: network.OutputsOrNetwork,
    labels: options.Labels,
    file: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="The model file to write.")],
    images: options.Images = None,
    ignore: options.Ignore = None,
    groups: options.Groups = None,
    model: Annotated[
        str,
        typer.Option(metavar="NAME", help="default, linear, boosting, or a graph network's name or spec, such as LS."),
    ] = "default",
    seed: options.Seed = 0,
    classes: options.Classes = None,
    background: options.Background = None,
    layout: options.Layout = None,
    kind: options.Kind = None,
    size: options.Size = None,
    threshold: options.Threshold = None,
    heatmaps: pixel_options.Heatmaps = None,
    ensemble: pixel_options.Ensemble = None,
    bank: pixel_options.Bank = None,
    qipf: pixel_options.QipfFile = None,
    scheduler: options.Scheduler = None,
    mean: network.Mean = None,
    std: network.Std = None,
    device: network.Device = None,
    batch_size: network.BatchSize = 1,
    tile: network.Tile = None,
    overlap: network.Overlap = None,
) -> None:
    """Learn to rate a network's predictions, from labelled frames that it was not trained on."""
    from segtrust.estimator import QualityEstimator
    from segtrust.io.model_file import check_replaceable
    from segtrust.progress import showing

    estimator = QualityEstimator(model, seed)
    check_replaceable(file)
    with showing():
        estimator.fit(
            network.outputs_or_network(outputs, mean, std, device, batch_size, tile, overlap),
            labels,
            images,
            ignore or None,
            groups,
            heatmaps=pixel_options.parse_heatmaps(heatmaps),
            ensemble=ensemble or (),
            qipf=qipf,
            bank=bank,
            classes=classes,
            background=background,
            layout=layout,
            kind=kind,
            size=options.parse_size(size),
            threshold=threshold,
            scheduler=scheduler,
            quiet=True,
        )
    estimator.save(file)
    print(f"{estimator.summary()}\nWrote {file}")
