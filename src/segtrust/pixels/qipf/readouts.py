"""From a pixel's place in the QIPF's fields to one number."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from segtrust._learn.logistic import log_odds, sigmoid
from segtrust._learn.perceptron import Perceptron
from segtrust._learn.stored import checked
from segtrust._runtime.arrays import beside, signed_log
from segtrust._runtime.tensors import library
from segtrust.pixels.qipf.fields import Fields

READOUTS = ("contrast", "potential", "moment", "mode", "learned")


class Pixels(NamedTuple):
    """What the softmax says of some pixels, as arrays or tensors."""

    predicted: Any
    runner_up: Any
    doubt: Any
    second: Any


class Potentials(NamedTuple):
    """What the fields say of them. The last axis runs over the pixels."""

    log_psi: Any
    modes: Any
    """The moments, without their offsets."""
    rival_log_psi: Any
    """In the runner-up's field. Only the contrast asks for it."""


def potentials(readout: str, modes: int, fields: Fields, logits: Any, own: Any, rival: Any) -> Potentials:
    """As much as a read-out needs, for logits (classes, pixels) and the numbers of each pixel's two fields."""
    log_psi, values = fields.evaluate(logits, own, {"contrast": 0, "potential": 0, "moment": 1}.get(readout, modes))
    return Potentials(log_psi, values, fields.evaluate(logits, rival, 0)[0] if readout == "contrast" else log_psi)


def learned_features(found: Potentials, pixels: Pixels) -> Any:
    """(pixels, 3 + modes): the softmax's two best probabilities, the potential and the modes."""
    xp = library(found.log_psi)
    first = xp.stack([log_odds(pixels.doubt, 1e-5), xp.log(pixels.second + 1e-7), signed_log(found.log_psi)], 1)
    features = xp.empty((len(first), 3 + len(found.modes)), dtype=xp.float32, device=first.device)
    features[:, :3], features[:, 3:] = first, signed_log(found.modes).T
    return features


@dataclass(frozen=True, eq=False)
class Readout:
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

    def __call__(self, found: Potentials, pixels: Pixels) -> Any:
        xp, log_psi = library(found.log_psi), found.log_psi
        if self.name == "potential":
            return -log_psi
        if self.name == "moment":
            return found.modes[0] + float(self.offsets[0])
        if self.name == "contrast":
            shares = beside(self.log_shares, log_psi)
            own, rival = (shares[xp.asarray(classes, dtype=xp.int64)] for classes in pixels[:2])
            # log((ψ of the runner-up + exp(floor)) / ψ of the own class), each ψ weighted by its class's share.
            above = found.rival_log_psi + rival - self.floor
            return self.floor + above.clip(min=0) + xp.log1p(xp.exp(-abs(above).clip(max=60))) - log_psi - own
        # Far away the odd modes become equal, and a perceptron has seen nothing alike: neither can tell.
        if self.net is None:
            largest = (found.modes + beside(self.offsets, log_psi)[:, None]).argmax(0)
            return xp.where(log_psi < self.far, len(self.offsets), largest + 1)
        return xp.where(log_psi < self.far, 1, sigmoid(self.net.log_odds(learned_features(found, pixels), *pixels[:2])))

    def state(self) -> dict[str, Any]:
        return vars(self) | {"net": self.net and self.net._asdict()}

    @classmethod
    def restore(cls, state: Mapping[str, Any], modes: int, n_classes: int) -> "Readout":
        if state["name"] not in READOUTS:
            raise ValueError("bad read-out")
        offsets, shares = (
            checked(state["offsets"], np.float64, modes),
            checked(state["log_shares"], np.float32, n_classes),
        )
        floor, far = checked(np.array([state["floor"], state["far"]], np.float64), np.float64, 2).tolist()
        net = Perceptron.restore(state["net"], 3 + modes, n_classes) if state["name"] == "learned" else None
        return cls(state["name"], offsets, shares, floor, far, net)
