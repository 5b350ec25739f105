"""A frame's missed objects, found only when they are asked for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segtrust.models.heads.missed import MissedModel
from segtrust.segments.proposals import Coarse, Proposals, propose

_LISTED = 0.005
"""Less likely proposals count in the expected numbers, but get no row."""


@dataclass(frozen=True, eq=False)
class MissedObjects:
    model: MissedModel
    coarse: Coarse
    background: int | None

    @cached_property
    def proposals(self) -> Proposals:
        return propose(self.coarse, self.background)

    @cached_property
    def p_missed(self) -> np.ndarray:
        return self.model.p_missed(self.proposals.features)

    @cached_property
    def listed(self) -> np.ndarray:
        """The proposals that get a row, likeliest first."""
        order = np.argsort(-self.p_missed, kind="stable")
        return order[self.p_missed[order] >= _LISTED]

    def columns(self) -> dict[str, np.ndarray]:
        classes, sizes, boxes = self.proposals[:3]
        columns = {"class": classes, "size": sizes, "box": boxes, "p_missed": self.p_missed}
        return {name: column[self.listed] for name, column in columns.items()}

    def expected(self) -> np.ndarray:
        factor = self.model.count_factor
        return factor * np.bincount(self.proposals.classes, self.p_missed, len(factor))
