"""The options that narrow what is exported, drawn for marks, and listed for labelling."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from segtrust.decisions.focus import Focus

TOOLS = "cvat, label-studio, slicer or gpkg"
Worst = Annotated[int | None, typer.Option(min=1, metavar="N", help="Export only the worst N frames.")]
OnlyClass = Annotated[
    list[str] | None,
    typer.Option(metavar="CLASS", help="Export, draw and list for labelling only this class. Repeat it for several."),
]
RoundSize = Annotated[
    int | None,
    typer.Option(
        "--round", min=0, metavar="N", help="The page's round of marks has N segments: 100, or none with few pictures."
    ),
]


@dataclass(frozen=True)
class Focusing:
    """The fields of `Focus`, as options."""

    worst: Worst = None
    only_class: OnlyClass = None
    min_size: Annotated[int, typer.Option(min=0, metavar="PIXELS", help="Export and draw no smaller segments.")] = 0

    def focus(self) -> "Focus":
        from segtrust.decisions.focus import Focus

        return Focus(self.worst, self.only_class or (), self.min_size)
