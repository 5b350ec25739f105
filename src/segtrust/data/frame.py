"""Frame: a network's scores and what belongs to them, in one checked form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import on_host
from segtrust.data.opinion import Opinion

UNLABELLED = -1
Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Frame:
    """One image or volume. `data/reading.py` builds it; everything else trusts it.

    Scores are too large to read just for a check, so the first pass over all of them raises `bad_scores()`.
    """

    scores: Any
    """(classes >= 2, *spatial), 2D or 3D: a float16, 32 or 64 array in any memory order, or a tensor on a GPU."""
    kind: Literal["logits", "probabilities"]
    labels: np.ndarray | None = None
    """(*spatial), C-ordered int16: a class or UNLABELLED."""
    image: np.ndarray | None = None
    """(*spatial, bands): uint8, or finite float32 in the file's own units."""
    valid: np.ndarray | None = None
    """(*spatial), C-ordered bool: False where there is no data. Scores there may be anything, NaN too."""
    heatmaps: Mapping[str, Any] = field(default_factory=dict)
    """Further pixel scores by name, each (*spatial), finite float32, on the host or on the scores' device."""
    geometry: Any = None
    """An `io.geometry.Geometry`: where the pixels lie in the world, if a file said so."""
    origin: str = "scores"
    """What messages call the frame: its file, if it has one."""
    opinions: Mapping[str, Opinion | None] = field(default_factory=dict)
    """Second opinions by name. None is one that this frame cannot have, as a video's first has no frame before."""

    @property
    def n_classes(self) -> int:
        return self.scores.shape[0]

    @property
    def shape(self) -> Shape:
        return tuple(self.scores.shape[1:])

    @property
    def on_device(self) -> bool:
        """Whether the scores are a tensor, whose dense work is done by PyTorch where it lies."""
        return not isinstance(self.scores, np.ndarray)

    def bad_scores(self) -> InputError:
        """Why a pass over the scores found no finite entropy somewhere."""
        for plane in self.scores:
            values = on_host(plane)
            if not np.isfinite(values if self.valid is None else values[self.valid]).all():
                return InputError(
                    f"{self.origin}: the scores hold NaN or infinite values. "
                    "Export them again in float32, or mark pixels without data with valid=."
                )
        return InputError(
            f"{self.origin}: the scores look like probabilities, but some pixels are negative or do not sum to one. "
            "Mark pixels without data with valid=, or say that these are logits with --kind logits."
        )
