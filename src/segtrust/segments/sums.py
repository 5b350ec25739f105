"""The table that a pass over the pixels fills, on any device, and how large it may grow.

A segment's row holds the sum of each class's probability, the size of its boundary, and then for each heatmap
(E, V, M and the user's) four sums: of values and of squares inside, and the same on the boundary.
"""

from segtrust._runtime.errors import InputError
from segtrust.data.frame import Frame

BUILT_IN_HEATMAPS = 3
MOST_CELLS = 400_000_000
"""The limit on segments × (classes + 50), which is about the size of the feature table."""


def sum_count(n_classes: int, user_heatmaps: int) -> int:
    return n_classes + 1 + 4 * (BUILT_IN_HEATMAPS + user_heatmaps)


def most_segments(n_classes: int) -> int:
    return MOST_CELLS // (n_classes + 50)


def refuse_fragmented(frame: Frame) -> InputError:
    return InputError(
        f"{frame.origin}: the prediction falls into more than {most_segments(frame.n_classes):,} segments, the limit "
        f"for {frame.n_classes} classes. Check that these are a trained network's scores, or cut the frame into tiles."
    )
