"""Arguments and options that several commands share. Inputs are strings, because a Path would mangle a URL."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from segtrust._runtime.errors import InputError

if TYPE_CHECKING:
    from segtrust.data.conventions import Conventions

ModelFile = Annotated[str, typer.Argument(metavar="FILE", help="A model that `segtrust fit` wrote.")]
Labels = Annotated[
    str,
    typer.Argument(
        metavar="LABELS", help="The label masks, named like the outputs; or CVAT's or Label Studio's export."
    ),
]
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
        metavar="logits|probabilities|weights|masks", help="What the outputs are. Weights are divided by their sum."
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
Backbone = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="A frozen image model for second opinions: dinov2, a Hugging Face name or a folder."
    ),
]
StoredBackbone = Annotated[
    str | None,
    typer.Option(metavar="DIR|none", help="Where the weights of the model's backbone lie, or none to rate without it."),
]
DefaultBackbone = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|none", help="The frozen image model: dinov2 (the default with images), a hub name or a folder."
    ),
]
Destination = Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="Where the results go.")]
Pictures = Annotated[
    int, typer.Option(min=0, metavar="N", help="The page gets pictures of the worst N frames; 0 for tables only.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, typer.Option(min=0, help="The seed of every random choice.")]


Scale = Annotated[float | None, typer.Option(metavar="N", help="The stored number that stands for 1, such as 100.")]
Mapping = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="How a frame became the network's input: resize, pad, pad-centre, letterbox, letterbox-corner, crop, "
        "crop-corner or resize-crop.",
    ),
]
ImageMean = Annotated[str | None, typer.Option(metavar="R,G,B", help="Normalised images: what was subtracted.")]
ImageStd = Annotated[str | None, typer.Option(metavar="R,G,B", help="Normalised images: what they were divided by.")]


@dataclass(frozen=True)
class Reading:
    """The fields of `Conventions`, as options."""

    ignore: Ignore = None
    layout: Layout = None
    kind: Kind = None
    classes: Classes = None
    background: Background = None
    size: Size = None
    threshold: Threshold = None
    scale: Scale = None
    mapping: Mapping = None
    image_mean: ImageMean = None
    image_std: ImageStd = None

    def conventions(self) -> "Conventions":
        from segtrust.data.conventions import Conventions

        try:
            size = None if self.size is None else tuple(map(int, self.size.lower().split("x")))
        except ValueError:
            raise InputError(f"--size is height x width, such as 360x480, not {self.size!r}.") from None
        given: dict[str, Any] = vars(self) | {"ignore": self.ignore or None, "size": size}
        return Conventions(**given)
