"""One assessed frame as a Matplotlib figure, for scripts and notebooks."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from segtrust._runtime.errors import InputError
from segtrust.report import views
from segtrust.report.colours import ERROR, QUALITY, as_bytes, ramp

MOST_PIXELS = 2**21
"""Of a panel. A larger frame shows every n-th pixel."""
MOST_LEGEND_ENTRIES = 12


def draw(
    segment_map: np.ndarray,
    segments: views.Columns,
    class_names: Sequence[str],
    class_colours: np.ndarray,
    *,
    image: np.ndarray | None = None,
    p_error: np.ndarray | None = None,
    edges: np.ndarray | None = None,
    centres: np.ndarray | None = None,
    title: str = "",
    slice_index: int | None = None,
    figure: Figure | None = None,
) -> Figure:
    """Panels for the prediction and its quality and, where given, the pixel error and the graph over the image.

    A volume shows the slice `slice_index` of its first axis, by default the most doubtful one.
    """
    if slice_index is not None and not (segment_map.ndim == 3 and 0 <= slice_index < len(segment_map)):
        raise InputError(f"A frame of shape {segment_map.shape} has no slice {slice_index}.")
    plane = views.plane(segment_map, segments, slice_index, MOST_PIXELS)
    if segment_map.ndim == 3:
        title = f"{title} (slice {plane[0]})".strip()
    ids = segment_map[plane]
    rgb = views.displayable(None if image is None else image[plane], ids.shape, segment_map.ndim)
    classes = np.asarray(segments["class"])
    colours = class_colours[classes]

    pictures = {"Prediction": views.tinted(rgb, ids, segments, colours)}
    pictures["Estimated IoU"] = views.quality_view(rgb, ids, segments)
    if p_error is not None:
        pictures["Probability that the pixel is wrong"] = ramp(ERROR)[as_bytes(p_error[plane])]
    if edges is not None:
        pictures["Segment graph"] = rgb

    height, width = segment_map.shape[-2:]
    rows, columns = (2, 2) if len(pictures) == 4 and width > height else (1, len(pictures))
    figure = Figure() if figure is None else figure
    figure.set_layout_engine("compressed")
    figure.set_size_inches(12, 1.3 + rows * min(10.5 / columns * height / width, 5))
    figure.suptitle(title, parse_math=False)
    panels = list(figure.subplots(rows, columns).flat)
    for panel, (name, picture) in zip(panels, pictures.items(), strict=True):
        panel.imshow(picture, extent=(-0.5, width - 0.5, height - 0.5, -0.5))
        panel.set_title(name, fontsize=10)
        panel.set_axis_off()
    _add_scale(figure, panels[1], QUALITY)
    if p_error is not None:
        _add_scale(figure, panels[2], ERROR)
    shown = np.isin(np.arange(len(classes)), ids)
    if edges is not None and centres is not None:
        xy = centres[:, [-1, -2]]
        _add_graph(panels[-1], edges[shown[edges].all(1)], xy, shown, colours)
    areas = np.bincount(classes, np.asarray(segments["size"]) * shown * views.foreground(segments))
    _add_legend(figure, areas, class_colours, class_names)
    return figure


def png(figure: Figure) -> bytes:
    """The figure as a notebook displays it."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", bbox_inches="tight")
    return buffer.getvalue()


def _add_scale(figure: Figure, panel: Any, stops: Sequence[str]) -> None:
    scale = ScalarMappable(Normalize(0, 1), ListedColormap(ramp(stops) / 255))
    figure.colorbar(scale, cax=panel.inset_axes((1.02, 0, 0.03, 1)))


def _add_graph(panel: Any, edges: np.ndarray, points: np.ndarray, shown: np.ndarray, colours: np.ndarray) -> None:
    panel.add_collection(LineCollection(list(points[edges]), colors="white", linewidths=0.6, alpha=0.7))
    panel.scatter(*points[shown].T, s=16, c=colours[shown] / 255, edgecolors="black", linewidths=0.4, zorder=3)


def _add_legend(figure: Figure, areas: np.ndarray, palette: np.ndarray, class_names: Sequence[str]) -> None:
    largest = sorted(index for index in np.argsort(-areas)[:MOST_LEGEND_ENTRIES] if areas[index])
    if largest:
        patches = [Patch(color=palette[index] / 255) for index in largest]
        names = [class_names[index] for index in largest]
        legend = figure.legend(patches, names, loc="outside lower center", ncols=6, frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
