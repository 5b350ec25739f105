"""Options of the commands that take a network in place of its outputs."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from segtrust._runtime.errors import InputError

NETWORKS = "an ONNX, TorchScript or .pt2 file, a Hugging Face name or folder, or file.py:function"

OutputsOrNetwork = Annotated[
    str,
    typer.Argument(
        metavar="OUTPUTS",
        help=f"Scores or masks: a folder, a file or a URL. Or, with --images, the network itself: {NETWORKS}.",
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


@dataclass(frozen=True)
class Running:
    """The arguments of `Network`, as options."""

    mean: Mean = None
    std: Std = None
    batch_size: BatchSize = 1
    tile: Tile = None
    overlap: Overlap = None

    def network(self, name: str, device: str | None = None) -> Any:
        from segtrust.networks.network import Network

        return Network(name, device=device, **vars(self))

    def outputs(self, given: str, device: str | None = None) -> Any:
        """A `Network` with these options if `given` names one, and otherwise `given` itself."""
        from segtrust.networks.runners import network_format

        if network_format(given):
            return self.network(given, device)
        if self != Running() or device:
            raise InputError(
                f"{given} is not a network. Leave out --mean, --std, --device, --batch-size, --tile and --overlap."
            )
        return given
