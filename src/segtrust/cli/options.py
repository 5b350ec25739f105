"""Arguments and options that several commands share. Inputs are strings, because a Path would mangle a URL."""

from typing import TYPE_CHECKING, Annotated

import typer

from segtrust.errors import InputError

if TYPE_CHECKING:
    from segtrust.io.conventions import Conventions

ModelFile = Annotated[str, typer.Argument(metavar="FILE", help="A model that `segtrust fit` wrote.")]
Outputs = Annotated[str, typer.Argument(help="The network's logits or probabilities: a folder, a file or a URL.")]
Labels = Annotated[str, typer.Argument(help="The label masks, named like the outputs.")]
Images = Annotated[str | None, typer.Option(metavar="DIR", help="The images, named like the outputs.")]
Ignore = Annotated[
    list[int] | None, typer.Option(metavar="N", help="A label value that means unlabelled; repeat it for several.")
]
Groups = Annotated[
    str | None,
    typer.Option(metavar="REGEX", help="The part of a frame's name that tells its video or patient."),
]
Layout = Annotated[
    str | None,
    typer.Option(metavar="first|last|single", help="The outputs' class axis, or a single channel for a binary task."),
]
Kind = Annotated[
    str | None,
    typer.Option(
        metavar="logits|probabilities|weights", help="What the outputs are. Weights are divided by their sum."
    ),
]
Classes = Annotated[
    str | None,
    typer.Option(metavar="SCHEME|FILE", help="cityscapes, camvid, voc, ade20k, or a class table as CSV or JSON."),
]
Background = Annotated[
    int | None, typer.Option(metavar="N", help="The class that stays out of metrics and mIoU; -1 for none.")
]
Size = Annotated[
    str | None, typer.Option(metavar="HxW", help="The frames' height and width, where the outputs have another size.")
]
Threshold = Annotated[
    float | None, typer.Option(metavar="P", help="The probability above which a binary task's pixel is the object.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, typer.Option(min=0, help="The seed of every random choice.")]


def conventions(
    ignore: list[int] | None = None,
    layout: str | None = None,
    kind: str | None = None,
    classes: str | None = None,
    background: int | None = None,
    size: str | None = None,
    threshold: float | None = None,
) -> "Conventions":
    """What the options above say."""
    from segtrust.io.conventions import Conventions

    return Conventions(ignore or None, layout, kind, classes, background, parse_size(size), threshold)


def parse_size(size: str | None) -> tuple[int, ...] | None:
    try:
        return None if size is None else tuple(map(int, size.lower().split("x")))
    except ValueError:
        raise InputError(f"--size is height x width, such as 360x480, not {size!r}.") from None
