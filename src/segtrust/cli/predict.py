"""segtrust predict"""

from typing import Annotated

import typer

from segtrust._runtime.progress import showing
from segtrust.cli.network_options import NETWORKS, Device, Running


def predict(
    network: Annotated[str, typer.Argument(metavar="NETWORK", help=f"The network: {NETWORKS}.")],
    images: Annotated[str, typer.Argument(metavar="IMAGES", help="Pictures or volumes: a folder, a file or a URL.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="The folder for the scores.")],
    half: Annotated[bool, typer.Option("--half", help="Save float16, in half the space.")] = False,
    device: Device = None,
    *,
    running: Running,
) -> None:
    """Run a network on images, and save its scores."""
    from segtrust.networks.predict import write_outputs

    with showing():
        count = write_outputs(running.network(network, device), images, output, half)
    print(f"Wrote the scores of {count} images to {output}")
