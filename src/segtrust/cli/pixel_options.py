"""Options for further pixel scores: a QIPF, an ensemble's disagreement, and the user's own heatmaps."""

from typing import Annotated

import typer

from segtrust._runtime.errors import InputError

Bank = Annotated[
    str | None, typer.Option(metavar="DIR", help="The network's outputs on its own training frames, to fit a QIPF on.")
]
QipfFile = Annotated[str | None, typer.Option(metavar="FILE", help="A QIPF that QIPF.save wrote.")]
Ensemble = Annotated[
    list[str] | None,
    typer.Option(metavar="DIR", help="Another ensemble member's outputs for the same frames; repeat it for each."),
]
Heatmaps = Annotated[
    list[str] | None,
    typer.Option("--heatmap", metavar="NAME=DIR", help="A further pixel score for each frame; repeat it for several."),
]


def parse_heatmaps(given: list[str] | None) -> dict[str, str]:
    heatmaps = {name: folder for name, _, folder in (text.partition("=") for text in given or ())}
    if len(heatmaps) != len(given or ()) or not all(heatmaps) or not all(heatmaps.values()):
        raise InputError("--heatmap takes NAME=DIR, with another name each time.")
    return heatmaps
