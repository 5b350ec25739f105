"""The colours of pictures and of the review page. Readers with colour blindness can tell them apart."""

from collections.abc import Sequence

import numpy as np

# Okabe and Ito's palette, then colours from Paul Tol's muted and light schemes.
_CLASSES = (
    "56b4e9 e69f00 f0e442 332288 cc79a7 009e73 d55e00 999933 0072b2 882255 99ddff "
    "117733 ee8866 aa4499 bbcc33 44aa99 ffaabb 663333 dddddd 555555"
)
QUALITY = "a50026 e0492e f99858 fedf90 f1f3dc b5dbea 74add1 4575b4".split()
"""From an IoU of 0 to an IoU of 1."""
ERROR = "000004 420a68 932667 dd513a fca50a fcffa4".split()
"""From surely right to surely wrong."""


def _rgb(codes: Sequence[str]) -> np.ndarray:
    return np.array([list(bytes.fromhex(code)) for code in codes], np.uint8)


def ramp(stops: Sequence[str]) -> np.ndarray:
    """(256, 3) uint8: a look-up table that runs through the stops."""
    positions = np.linspace(0, len(stops) - 1, 256)
    channels = [np.interp(positions, range(len(stops)), channel) for channel in _rgb(stops).T]
    return np.stack(channels, axis=1).round().astype(np.uint8)


def as_bytes(shares: np.ndarray) -> np.ndarray:
    """Values in 0..1 as rows of a `ramp`."""
    return (np.nan_to_num(shares) * 255 + 0.5).astype(np.uint8)


def class_palette(count: int, given: Sequence[Sequence[int]] | None = None) -> np.ndarray:
    """(count, 3) uint8: the colours of the user's class scheme, or else ours, repeated as often as needed."""
    return np.resize(_rgb(_CLASSES.split()), (count, 3)) if given is None else np.array(given, np.uint8)
