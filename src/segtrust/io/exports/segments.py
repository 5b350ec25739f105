"""What the exports of segments share."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from segtrust._runtime.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def records(segments: "pd.DataFrame") -> list[dict[str, Any]]:
    """Rows as plain JSON values, with null for NaN."""
    return json.loads(segments.to_json(orient="records", double_precision=7))


def check_flat(segment_map: np.ndarray, name: str) -> None:
    if segment_map.ndim != 2:
        raise InputError(f"{name} describes 2D frames, and this is a volume. Export its maps instead.")
