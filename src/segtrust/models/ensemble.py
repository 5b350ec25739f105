"""One model for each fold of the frames. Each rates the fold that it never saw, and their mean rates new frames."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from segtrust._learn.folds import FOLDS, frame_folds
from segtrust._learn.logistic import log_odds, sigmoid
from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import bounded_map, spans, together
from segtrust._runtime.progress import track
from segtrust.models.factory import new_model
from segtrust.models.protocol import MetaModel, Rating, View

_LARGEST_LOGIT_SCALE = 1.15
"""The scale is estimated on segments that most members trained on, so it is bounded."""


@dataclass(frozen=True, eq=False)
class Ensemble:
    members: Sequence[MetaModel]
    logit_scale: float
    """Averaging members shrinks their log-odds. This scales them back, so that one member's calibration still holds."""

    @classmethod
    def fit(
        cls, new: Callable[[], MetaModel], views: Sequence[View], groups: np.ndarray, seed: int, device: str
    ) -> "Ensemble":
        """Member k is a `new` model that trains on all but fold k of `frame_folds(groups)`."""
        folds = frame_folds(groups)

        def fit_member(fold: int) -> MetaModel:
            member, others = new(), np.flatnonzero(folds != fold)
            member.fit([views[i] for i in others.tolist()], groups[others], seed * FOLDS + fold, device)
            return member

        count = folds.max() + 1
        members = list(track(bounded_map(fit_member, range(count)), "Learning segment quality", count))
        return cls(members, _logit_scale(members, views[:: len(views) // 100 + 1]))

    def rate(self, view: View, member: int | None = None) -> Rating:
        """Each segment's rating by one member, or by all."""
        members = self.members if member is None else [self.members[member]]
        parts = spans(len(members), 8 * len(members) * view.features.size)
        ratings = together(lambda span: [each.rate(view) for each in members[slice(*span)]], parts)
        each = np.array([rating for part in ratings for rating in part], np.float32)
        mean = each.mean(0)
        mean[:, 0] = sigmoid(log_odds(each[..., 0], 1e-7).mean(0) * (self.logit_scale if member is None else 1))
        if not np.isfinite(mean).all():
            raise InputError("The model gives estimates that are no numbers, so its file is damaged. Fit it anew.")
        return Rating.from_table(mean)

    def rate_unseen(self, view: View, folds: np.ndarray) -> Rating:
        """The same for a fitting frame: each segment by the member of its fold, which did not train on it."""
        rating = np.empty((len(folds), 2 + view.slots.shape[1]), np.float32)
        for fold in np.unique(folds):
            rating[folds == fold] = np.column_stack(self.rate(view, fold))[folds == fold]
        return Rating.from_table(rating)

    def state(self) -> dict[str, Any]:
        return {
            "spec": self.members[0].spec,
            "members": [member.state() for member in self.members],
            "logit_scale": self.logit_scale,
        }

    @classmethod
    def restore(cls, state: Mapping[str, Any], n_classes: int, features: int) -> "Ensemble":
        if not isinstance(state["spec"], str) or not 0 < len(state["members"]) <= FOLDS:
            raise ValueError("bad ensemble")
        members = [new_model(state["spec"], n_classes) for _ in state["members"]]
        for member, stored in zip(members, state["members"], strict=True):
            member.restore(stored, features)
        return cls(members, float(np.clip(state["logit_scale"], 1, _LARGEST_LOGIT_SCALE)))


def _logit_scale(members: Sequence[MetaModel], views: Sequence[View]) -> float:
    """Calibration shrinks log-odds by their variance among segments of one kind. A mean has lost some of it."""
    scores = log_odds(np.concatenate([[member.rate(view)[:, 0] for member in members] for view in views], 1))
    iou = np.concatenate([view.iou for view in views])
    kinds = [scores[:, kind] for kind in (iou == 0, iou > 0) if kind.any()]
    noise, rest = sum(kind.var(0).mean() for kind in kinds), sum(kind.mean(0).var() for kind in kinds)
    return min(1 + float(noise / rest), _LARGEST_LOGIT_SCALE) if rest else 1.0
