"""Options of the commands that take a network in place of its outputs."""

from typing import Annotated, Any

import typer

from segtrust.errors import InputError

NETWORKS = "an ONNX, TorchScript or .pt2 file, a Hugging Face name or folder, or file.py:function"

OutputsOrNetwork = Annotated[
    str,
    typer.Argument(
        metavar="OUTPUTS",
        help=f"Logits or probabilities: a folder, a file or a URL. Or, with --images, the network itself: {NETWORKS}.",
    ),
]
Mean = Annotated[
    str | None,
    typer.Option(metavar="R,G,B", help="Network: subtract this from each band. 8-bit pictures are in 0..1 by then."),
]
Std = Annotated[str | None, typer.Option(metavar="R,G,B", help="Network: then divide each band by this.")]
Device = Annotated[
    str | None, typer.Option(metavar="NAME", help="Network: cpu, cuda, cuda:1 or mps. By default CUDA if there is one.")
]
BatchSize = Annotated[int, typer.Option(min=1, metavar="N", help="Network: run this many images or tiles at once.")]
Tile = Annotated[str | None, typer.Option(metavar="HxW", help="Network: run on tiles of this size, and blend them.")]
Overlap = Annotated[
    float | None, typer.Option(metavar="SHARE", help="Network: how far tiles overlap; 0.25 by default.")
]


def outputs_or_network(
    outputs: str,
    mean: str | None,
    std: str | None,
    device: str | None,
    batch_size: int,
    tile: str | None,
    overlap: float | None,
) -> Any:
    """A `Network` with these options if `outputs` names one, and otherwise `outputs` itself."""
    from segtrust.networks import Network
    from segtrust.networks.runners import network_format

    if network_format(outputs):
        return Network(outputs, mean, std, device, batch_size, tile, overlap)
    if batch_size != 1 or any(option is not None for option in (mean, std, device, tile, overlap)):
        raise InputError(
            f"{outputs} is not a network. Leave out --mean, --std, --device, --batch-size, --tile and --overlap."
        )
    return outputs
