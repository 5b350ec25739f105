"""A better mask than the network's, where validation shows that there is one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from segtrust._learn.folds import frame_folds
from segtrust._learn.stored import checked
from segtrust._runtime.parallel import bounded_map
from segtrust.data.frame import UNLABELLED, Frame
from segtrust.data.opinion import stretches
from segtrust.metrics.masks import pooled_miou
from segtrust.models.protocol import Rating, View
from segtrust.opinions.consensus import voices, weighted

_SAMPLED_VALUES = 1_500_000
_LEADS = (0.0, 0.2, 0.4)
"""By how much of a segment another class must be expected to outweigh its own, to replace it."""
_BALANCES = (0.0, 0.25, 0.5)
"""Pixels count by their class's frequency to the minus these powers, since mIoU weighs rare classes fully."""
_DRIFTED_SHARE = 0.3
_L2_PENALTY, _STEPS = 2e-4, 40
_RESAMPLES, _DOUBT = 200, 0.1
"""A repair is used if no more than this share of resamples of the units shows a loss."""


class Disputes(NamedTuple):
    """A sample of the labelled pixels of one frame on which some opinion contradicts the network."""

    logits: np.ndarray
    """What `voices` gives, as float16."""
    predicted: np.ndarray
    labels: np.ndarray
    weight: float
    """How many pixels each stands for."""


@dataclass(frozen=True, eq=False)
class Repair:
    """At most one of two ways is in use. With neither, the network's own mask is the best known."""

    lead: float | None = None
    """Without opinions, whole segments change their class: one of _LEADS."""
    weights: np.ndarray | None = None
    """With opinions, disputed pixels go by their `weighted` voices."""
    gain: float = 0.0
    """In mIoU over the fitting frames' pixels, out of fold."""

    def cautious(self) -> "Repair":
        """For a drifted frame, where what validation showed may not hold: the network keeps most of the vote."""
        if self.weights is None:
            return Repair()
        weights = _DRIFTED_SHARE * self.weights
        weights[0] += 1 - _DRIFTED_SHARE
        return Repair(weights=weights)

    def segment_classes(self, view: View, rating: Rating) -> np.ndarray:
        return view.classes if self.lead is None else _replacements(view, rating, self.lead)

    def pixel_classes(self, frame: Frame, names: Sequence[str], predicted: np.ndarray) -> np.ndarray | None:
        if self.weights is None:
            return None
        repaired, pixels = predicted.copy(), np.flatnonzero(_disputed(frame, names, predicted))
        for rows in stretches(len(pixels), frame.n_classes):
            repaired.reshape(-1)[pixels[rows]] = weighted(voices(frame, names, pixels[rows]), self.weights).argmax(1)
        return repaired

    @classmethod
    def of_segments(
        cls, views: Sequence[View], ratings: Sequence[Rating], counts: np.ndarray, units: np.ndarray, rated: np.ndarray
    ) -> "Repair":
        """From out-of-fold ratings, and each frame's (3, classes) counts of hits, predicted and true pixels."""

        def change(view: View, rating: Rating, lead: float) -> np.ndarray:
            assert view.shares is not None
            rows, slot = np.arange(len(view.sizes)), _best_slots(view, rating, lead)
            labelled = view.sizes * ~np.isnan(np.asarray(view.iou))
            after, before = (
                _counts(view.slots[rows, at], labelled * view.shares[rows, at], labelled, len(rated))
                for at in (slot, 0)
            )
            return after - before

        changes = [np.stack([change(*pair, lead) for pair in zip(views, ratings, strict=True)]) for lead in _LEADS]
        best, gain = _best(counts, changes, units, rated)
        return cls() if best is None else cls(lead=_LEADS[best], gain=gain)

    @classmethod
    def of_pixels(
        cls, samples: Sequence[Disputes], counts: np.ndarray, units: np.ndarray, rated: np.ndarray
    ) -> "Repair":
        """Weights that are learned on half of the frames repair the other half."""
        halves, frequency = frame_folds(units) % 2, counts[:, 2].sum(0) + 1

        def changes_with(balance: float) -> np.ndarray:
            weights = [
                _fit([each for each, its in zip(samples, halves, strict=True) if its != half], frequency**-balance)
                for half in (0, 1)
            ]
            return np.stack([_change(each, weights[half]) for each, half in zip(samples, halves, strict=True)])

        if not halves.any():
            return cls()
        best, gain = _best(counts, list(bounded_map(changes_with, _BALANCES)), units, rated)
        return cls() if best is None else cls(weights=_fit(samples, frequency ** -_BALANCES[best]), gain=gain)

    @classmethod
    def restore(cls, state: Mapping[str, Any], opinions: int, n_classes: int) -> "Repair":
        lead, weights = state["lead"], state["weights"]
        weights = None if weights is None else checked(weights, np.float32, opinions + 2, n_classes).clip(-1e3, 1e3)
        return cls(None if lead is None else float(lead), weights, float(state["gain"]))


def sample_disputes(frame: Frame, names: Sequence[str], predicted: np.ndarray, frames: int, seed: Any) -> Disputes:
    """This frame's share of a bounded sample."""
    assert frame.labels is not None
    pixels = np.flatnonzero(_disputed(frame, names, predicted) & (frame.labels != UNLABELLED))
    count = min(max(_SAMPLED_VALUES // (frame.n_classes * frames), 1), len(pixels))
    chosen = np.sort(np.random.default_rng(seed).choice(pixels, count, replace=False))
    logits = voices(frame, names, chosen).astype(np.float16)
    return Disputes(logits, predicted.ravel()[chosen], frame.labels.ravel()[chosen], len(pixels) / max(count, 1))


def _disputed(frame: Frame, names: Sequence[str], predicted: np.ndarray) -> np.ndarray:
    disputed = np.zeros(frame.shape, bool)
    for opinion in filter(None, map(frame.opinions.get, names)):
        disputed |= opinion.predicted != predicted
    return disputed & (predicted >= 0)


def _best_slots(view: View, rating: Rating, lead: float) -> np.ndarray:
    shares = np.where(view.slots == view.slots[:, :1], -1, rating.class_shares)
    shares[:, 0] = rating.class_shares[:, 0] + lead
    return shares.argmax(1)


def _replacements(view: View, rating: Rating, lead: float) -> np.ndarray:
    return view.slots[np.arange(len(view.slots)), _best_slots(view, rating, lead)]


def _counts(classes: np.ndarray, hits: np.ndarray, pixels: np.ndarray, n_classes: int) -> np.ndarray:
    return np.stack(
        [np.bincount(classes, hits, n_classes), np.bincount(classes, pixels, n_classes), np.zeros(n_classes)]
    )


def _change(sample: Disputes, weights: np.ndarray) -> np.ndarray:
    """What these weights add to the frame's counts."""
    repaired = weighted(sample.logits.astype(np.float32), weights).argmax(1)
    after, before = (
        _counts(classes, classes == sample.labels, np.ones(len(classes)), weights.shape[1])
        for classes in (repaired, sample.predicted)
    )
    return sample.weight * (after - before)


def _fit(samples: Sequence[Disputes], emphasis: np.ndarray) -> np.ndarray:
    """A multinomial logistic regression. Each voice has one weight, from which single classes may stray a little."""
    from scipy.optimize import minimize

    logits = np.ascontiguousarray(np.concatenate([each.logits for each in samples], 1).transpose(0, 2, 1), np.float32)
    labels = np.concatenate([each.labels for each in samples])
    weight = np.concatenate([np.full(len(each.labels), each.weight) for each in samples]) * emphasis[labels]
    weight, pixels = (weight / max(weight.sum(), 1e-30)).astype(np.float32), np.arange(len(labels))
    start = np.zeros((len(logits) + 1, len(emphasis)))
    start[0] = 1

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(start.shape).astype(np.float32)
        scores = np.einsum("vcp,vc->cp", logits, weights[:-1]) + weights[-1, :, None]
        scores -= scores.max(0)
        odds = np.exp(scores)
        total = odds.sum(0)
        slope = odds * (weight / total)
        slope[labels, pixels] -= weight
        strays = weights - weights.mean(1, keepdims=True)
        value = float(weight @ (np.log(total) - scores[labels, pixels])) + _L2_PENALTY * float((strays**2).sum()) / 2
        gradient = np.vstack([np.einsum("vcp,cp->vc", logits, slope), slope.sum(1)]) + _L2_PENALTY * strays
        return value, gradient.ravel().astype(float)

    found = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": _STEPS})
    return found.x.reshape(start.shape).astype(np.float32)


def _best(
    counts: np.ndarray, changes: Sequence[np.ndarray], units: np.ndarray, rated: np.ndarray
) -> tuple[int | None, float]:
    """Which change to the frames' counts gains most mIoU, and how much; None if that may well be noise."""
    count = int(units.max()) + 1
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    taken = np.vstack([np.ones(count), draws])[:, units]

    def miou(frames: np.ndarray) -> np.ndarray:
        return pooled_miou(np.einsum("rf,fkc->rkc", taken, frames[..., rated]))

    gains = np.array([miou(counts + change) - miou(counts) for change in changes])
    best = int(gains[:, 0].argmax())
    is_real = count > 1 and gains[best, 0] > 0 and (gains[best, 1:] <= 0).mean() <= _DOUBT
    return (best, float(gains[best, 0])) if is_real else (None, 0.0)
