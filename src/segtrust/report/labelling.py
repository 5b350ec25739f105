"""From a frame's results to what the exports take."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from segtrust.data.frame import Frame
from segtrust.data.source import Source
from segtrust.data.spec import InputSpec
from segtrust.decisions.sizes import pixel_area
from segtrust.io.exports.rated import Legend, RatedFrame
from segtrust.io.names import readable
from segtrust.report.views import DOUBTFUL_ABOVE, doubt_column, weight


def legend_of(spec: InputSpec, doubt: str) -> Legend:
    """The classes of an export whose findings are rated by the column `doubt`."""
    return Legend(spec.class_names, spec.class_colours, spec.background, doubt)


def rated_frame(
    source: Source,
    frame: Frame,
    mask: np.ndarray,
    finding_map: np.ndarray,
    columns: Mapping[str, Any],
    chosen: np.ndarray,
    score: float,
    pixel_doubt: np.ndarray | None = None,
) -> RatedFrame:
    """`columns` has a row for each value of `finding_map`, and `chosen` says which of them are exported."""
    assert isinstance(source.spec, InputSpec)
    legend, names = legend_of(source.spec, doubt_column(columns)), [*source.spec.class_names, "unlabelled"]
    table = pd.DataFrame({**columns, "box": list(map(tuple, columns["box"].tolist()))})
    table = table.assign(class_name=np.take(names, columns["class"])).drop(columns="background")
    # The appended entry serves -1 in the map, which is no finding.
    doubtful = np.append(chosen & (columns[legend.doubt] > DOUBTFUL_ABOVE), False)[finding_map]
    if pixel_doubt is not None:  # A segment that is surely there may still have a wrong outline.
        doubtful |= (pixel_doubt > DOUBTFUL_ABOVE) & np.append(chosen | columns["background"], False)[finding_map]
    return RatedFrame(
        readable(source.name),
        mask,
        finding_map,
        table[chosen],
        weight(columns)[chosen],
        doubtful,
        score,
        legend,
        source.image_file,
        frame.geometry,
        pixel_area(frame.geometry),
    )
