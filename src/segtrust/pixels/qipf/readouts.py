"""From a pixel's place in the QIPF's fields to one number."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from segtrust._learn.logistic import sigmoid
from segtrust._learn.perceptron import Perceptron
from segtrust._learn.stored import checked
from segtrust._runtime.arrays import beside, rows_of, signed_log
from segtrust._runtime.tensors import library
from segtrust.pixels.maps import TopTwo
from segtrust.pixels.qipf.fields import Fields

READOUTS = ("contrast", "potential", "moment", "mode", "learned")
_LARGEST_EXPONENT = 60  # exp(-60) is nothing beside 1, and yet no subnormal number, which is slow.


class Potentials(NamedTuple):
    """What the fields say of some pixels. The last axis runs over the pixels."""

    log_psi: Any
    modes: Any
    """The moments, without their offsets."""
    rival_log_psi: Any
    """In the runner-up's field. Only the contrast asks for it."""


def readout_without_labels(scope: str) -> str:
    """The best of those that learn nothing. The contrast needs a field for each class."""
    return "contrast" if scope == "class" else "potential"


def potentials_for(readout: str, modes: int, fields: Fields, logits: Any, own: Any, rival: Any) -> Potentials:
    """As much as a read-out needs, for logits (classes, pixels) and the numbers of each pixel's two fields."""
    modes_needed = {"contrast": 0, "potential": 0, "moment": 1}.get(readout, modes)
    log_psi, values = fields.evaluate(logits, own, modes_needed)
    return Potentials(log_psi, values, fields.evaluate(logits, rival, 0)[0] if readout == "contrast" else log_psi)


def learned_features(potentials: Potentials, top_two: TopTwo) -> Any:
    """(pixels, 3 + modes): the softmax's two best probabilities, the potential and the modes."""
    log_psi, modes, xp = potentials.log_psi, potentials.modes, library(potentials.log_psi)
    features = xp.empty((len(log_psi), 3 + len(modes)), dtype=xp.float32, device=log_psi.device)
    features[:, 0], features[:, 1] = top_two.log_odds_of_doubt(), top_two.log_second()
    features[:, 2], features[:, 3:] = signed_log(log_psi), signed_log(modes).T
    return features


@dataclass(frozen=True, eq=False)
class Readout:
    """One of `READOUTS`, with what it has learned. Call it to get each pixel's uncertainty."""

    name: str
    offsets: np.ndarray
    """E_k, float64."""
    log_shares: np.ndarray
    """Of each class among the fitting pixels, float32."""
    floor: float
    """A weighted log ψ that few fitting pixels fall below. It stands for whatever the network never saw."""
    far: float
    """A log ψ below which a pixel is far from every sample."""
    net: Perceptron | None = None

    def __call__(self, potentials: Potentials, top_two: TopTwo) -> Any:
        xp, log_psi = library(potentials.log_psi), potentials.log_psi
        if self.name == "potential":
            return -log_psi
        if self.name == "moment":
            return potentials.modes[0] + float(self.offsets[0])
        if self.name == "contrast":
            return self._contrast(potentials, top_two)
        # Far away the odd modes become equal, and a perceptron has seen nothing alike: neither can tell.
        is_far = log_psi < self.far
        if self.net is None:
            largest = (potentials.modes + beside(self.offsets, log_psi)[:, None]).argmax(0)
            return xp.where(is_far, len(self.offsets), largest + 1)
        features = learned_features(potentials, top_two)
        return xp.where(is_far, 1, sigmoid(self.net.log_odds(features, top_two.predicted, top_two.runner_up)))

    def _contrast(self, potentials: Potentials, top_two: TopTwo) -> Any:
        """log((ψ of the runner-up + exp(floor)) / ψ of the predicted class), each ψ weighted by its class's share."""
        xp, log_shares = library(potentials.log_psi), beside(self.log_shares, potentials.log_psi)
        own = potentials.log_psi + rows_of(log_shares, xp.asarray(top_two.predicted, dtype=xp.int64))
        rival = potentials.rival_log_psi + rows_of(log_shares, xp.asarray(top_two.runner_up, dtype=xp.int64))
        gap = abs(rival - self.floor).clip(max=_LARGEST_EXPONENT)
        return rival.clip(min=self.floor) + xp.log1p(xp.exp(-gap)) - own

    def state(self) -> dict[str, Any]:
        return vars(self) | {"net": self.net and self.net._asdict()}

    @classmethod
    def restore(cls, state: Mapping[str, Any], modes: int, n_classes: int) -> "Readout":
        """Take back a `state()` that may be hostile."""
        if state["name"] not in READOUTS:
            raise ValueError("bad read-out")
        offsets = checked(state["offsets"], np.float64, modes)
        log_shares = checked(state["log_shares"], np.float32, n_classes)
        floor, far = checked(np.array([state["floor"], state["far"]], np.float64), np.float64, 2).tolist()
        net = Perceptron.restore(state["net"], 3 + modes, n_classes) if state["name"] == "learned" else None
        return cls(state["name"], offsets, log_shares, floor, far, net)
