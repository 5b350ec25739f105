"""The QIPF paper's figures 4 and 5, for any pixel uncertainties."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

_TITLES = {
    "patch_accuracy": "p(accurate | certain)",
    "patch_uncertainty": "p(uncertain | inaccurate)",
    "pavpu": "PAvPU",
}


class Picture(NamedTuple):
    """One frame, or a slice of one. Maps are NaN where there is nothing to show."""

    name: str
    predicted: np.ndarray
    """In the classes' colours."""
    wrong: np.ndarray
    """1 on the segments of which half or more is wrong."""
    maps: Mapping[str, np.ndarray]
    """Each method's segment means, from 0 to 1 over its range in the fitting data."""


def curves_plot(curves: pd.DataFrame) -> Figure:
    """The three patch metrics over the threshold: a row of panels for pixels, and one for segment means."""
    figure = Figure((13, 7), layout="constrained")
    panels = figure.subplots(2, 3, sharex=True)
    for row, (averaged, rows) in zip(panels, curves.groupby("averaged"), strict=True):
        for axes, (column, title) in zip(row, _TITLES.items(), strict=True):
            for i, (method, curve) in enumerate(rows.groupby("method", sort=False)):
                colour, dashes = ("black", ":") if method == "constant" else (f"C{i % 10}", "-" if i <= 10 else "--")
                axes.plot(curve["t"], curve[column], color=colour, linestyle=dashes)
            axes.set(title=f"{title}, by {averaged}", xlabel="threshold, as a share of the range")
    legend = figure.legend(panels[0, 0].lines, curves["method"].unique(), loc="outside right upper")
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def maps_plot(pictures: Sequence[Picture]) -> Figure:
    """A column for each frame: its prediction, its wrong segments, and what each method says of its segments."""
    titles, (height, width) = ["prediction", "wrong segments", *pictures[0].maps], pictures[0].wrong.shape
    tall = 2.8 * min(max(height / width, 0.4), 1.5)
    figure = Figure((2.8 * len(pictures) + 0.4, tall * len(titles) + 0.3), layout="constrained")
    panels, colours = figure.subplots(len(titles), len(pictures), squeeze=False), colormaps["viridis"]
    for column, picture in zip(panels.T, pictures, strict=True):
        column[0].set_title(picture.name, fontsize=9, parse_math=False)
        for axes, values in zip(column, (picture.predicted, picture.wrong, *picture.maps.values()), strict=True):
            axes.imshow(values, cmap=colours, vmin=0, vmax=1, interpolation="nearest")
            axes.set(xticks=[], yticks=[])
    for axes, title in zip(panels[:, 0], titles, strict=True):
        axes.set_ylabel(title, parse_math=False)
    return figure
