"""The colour scales of pictures and of the review page. Readers with colour blindness can follow them."""

from collections.abc import Sequence

import numpy as np

QUALITY = ["a50026", "e0492e", "f99858", "fedf90", "f1f3dc", "b5dbea", "74add1", "4575b4"]
"""From an IoU of 0 to an IoU of 1."""
ERROR = ["000004", "420a68", "932667", "dd513a", "fca50a", "fcffa4"]
"""From surely right to surely wrong."""


def ramp(stops: Sequence[str]) -> np.ndarray:
    """(256, 3) uint8: a look-up table that runs through the stops."""
    positions = np.linspace(0, len(stops) - 1, 256)
    channels = [
        np.interp(positions, range(len(stops)), channel) for channel in zip(*map(bytes.fromhex, stops), strict=True)
    ]
    return np.stack(channels, axis=1).round().astype(np.uint8)


def as_bytes(shares: np.ndarray) -> np.ndarray:
    """Values in 0..1 as rows of a `ramp`."""
    return (np.nan_to_num(shares) * 255 + 0.5).astype(np.uint8)
