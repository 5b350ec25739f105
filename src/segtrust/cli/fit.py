"""segtrust fit"""

from typing import Annotated

import typer

from segtrust.cli import network_options as network
from segtrust.cli import options, pixel_options
from segtrust.cli.frame_options import SideInputOptions


def fit(
    outputs: network.OutputsOrNetwork,
    labels: options.Labels,
    file: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="The model file to write.")],
    model: Annotated[
        str,
        typer.Option(metavar="NAME", help="default, linear, boosting, or a graph network's name or spec, such as LS."),
    ] = "default",
    seed: options.Seed = 0,
    backbone: options.Backbone = None,
    patches: Annotated[
        int | None, typer.Option(metavar="N", help="Backbone: the patches that it sees at once; 1024 by default.")
    ] = None,
    bank_images: Annotated[
        str | None, typer.Option(metavar="DIR", help="Backbone: the network's training images, to learn from too.")
    ] = None,
    bank_labels: Annotated[str | None, typer.Option(metavar="DIR", help="Backbone: their labels.")] = None,
    unlabelled_outputs: Annotated[
        str | None, typer.Option(metavar="DIR", help="Backbone: outputs without labels, to learn from too.")
    ] = None,
    unlabelled_images: Annotated[str | None, typer.Option(metavar="DIR", help="Backbone: their images.")] = None,
    bank: pixel_options.Bank = None,
    qipf: pixel_options.QipfFile = None,
    scheduler: options.Scheduler = None,
    device: network.Device = None,
    *,
    frames: SideInputOptions,
) -> None:
    """Learn from labelled frames where a network goes wrong.

    The network must not have been trained on them.
    """
    from segtrust._runtime.progress import showing
    from segtrust.estimator.quality_estimator import QualityEstimator
    from segtrust.io.model_file import check_replaceable

    estimator = QualityEstimator(model, seed)
    check_replaceable(file)
    with showing():
        estimator.fit(
            frames.inputs(outputs, labels, device),
            backbone=backbone,
            patches=patches,
            bank_images=bank_images,
            bank_labels=bank_labels,
            unlabelled_outputs=unlabelled_outputs,
            unlabelled_images=unlabelled_images,
            qipf=qipf,
            bank=bank,
            scheduler=scheduler,
            quiet=True,
        )
    estimator.save(file)
    print(f"{estimator.summary()}\nWrote {file}")
