"""The largest input that segtrust takes. Readers check a file's header against it before they allocate."""

import math
from collections.abc import Sequence

from segtrust._runtime.errors import InputError

MAX_CLASSES = 4096
MAX_PIXELS = 2**30
MAX_BYTES = 16 * 2**30


def spell_shape(shape: Sequence[int]) -> str:
    """A shape as messages spell it."""
    return "×".join(map(str, shape)) or "a single number"


def check_size(shape: Sequence[int], item_bytes: int, origin: str) -> None:
    """Refuse an array that is too large, whichever of its axes turns out to hold the classes or bands."""
    values = math.prod(map(int, shape))
    if values * item_bytes > MAX_BYTES:
        raise InputError(
            f"{origin}: {spell_shape(shape)} values take {values * item_bytes / 2**30:,.1f} GiB, "
            f"above the limit of {MAX_BYTES // 2**30} GiB. Cut the frame into tiles."
        )
    if values > MAX_PIXELS:
        channels = max((n for n in shape if n <= MAX_CLASSES), default=1) if len(shape) > 2 else 1
        check_pixels(values // channels, origin)


def check_pixels(pixels: int, origin: str) -> None:
    """Refuse a frame with too many pixels or voxels."""
    if pixels > MAX_PIXELS:
        raise InputError(
            f"{origin}: {pixels:,} pixels are above the limit of {MAX_PIXELS:,}. Cut the frame into tiles."
        )
