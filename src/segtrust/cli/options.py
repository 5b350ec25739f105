"""Arguments and options that several commands share. Inputs are strings, because a Path would mangle a URL."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from segtrust._runtime.errors import InputError

ModelFile = Annotated[str, typer.Argument(metavar="FILE", help="A model that `segtrust fit` wrote.")]
Labels = Annotated[str, typer.Argument(metavar="LABELS", help="The label masks, named like the outputs.")]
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


@dataclass(frozen=True)
class Reading:
    """How to read frames that differ from those of `fit`."""

    ignore: Ignore = None
    layout: Layout = None
    kind: Kind = None
    size: Size = None

    def arguments(self) -> dict[str, Any]:
        """The same by their names in Python."""
        try:
            size = None if self.size is None else tuple(map(int, self.size.lower().split("x")))
        except ValueError:
            raise InputError(f"--size is height x width, such as 360x480, not {self.size!r}.") from None
        return vars(self) | {"ignore": self.ignore or None, "size": size}


@dataclass(frozen=True)
class FirstReading(Reading):
    """How to read frames where there is no model yet."""

    classes: Classes = None
    background: Background = None
    threshold: Threshold = None
