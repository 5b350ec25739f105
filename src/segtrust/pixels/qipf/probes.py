"""Cross-validation for the QIPF: sampled pixels, each rated by fields that hold no sample of its own frame."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from segtrust._runtime.arrays import beside
from segtrust._runtime.errors import InputError, nothing_labelled
from segtrust._runtime.tensors import on_host
from segtrust.data.frame import Frame
from segtrust.metrics.segments import auroc
from segtrust.pixels.maps import SoftmaxMaps
from segtrust.pixels.qipf.fields import Fields
from segtrust.pixels.qipf.readouts import Pixels, Potentials, Readout, learned_features, potentials
from segtrust.pixels.qipf.reservoir import Reservoir, widened
from segtrust.pixels.softmax import logits_at

FACTORS = (0.5, 0.7, 1.0, 1.4, 2.0, 3.0, 5.0, 10.0, 30.0, 100.0)
"""The multiples of Silverman's bandwidth to try. The paper's choices run from 1 to 100."""
READOUT_WIDTHS = (32, 16)
NO_FRAME = -2
"""For a probe that has no samples of its own to leave out. -1 marks the reservoir's empty slots."""
_PIXELS_FOR_A_FACTOR = 40_000
_UNDERFLOW = -87.0  # Of ψ in float32.


class Probe(NamedTuple):
    """Some pixels of one frame."""

    frame: int
    """Its number in the reservoir, or `NO_FRAME`."""
    logits: np.ndarray
    field: np.ndarray
    pixels: Pixels
    wrong: np.ndarray


def take_probe(number: int, frame: Frame, maps: SoftmaxMaps, which: np.ndarray, chosen: np.ndarray) -> Probe:
    there = beside(chosen, frame.scores)
    pixels = Pixels(*(on_host(values.reshape(-1)[there]) for values in maps[:4]))
    wrong = np.zeros(len(chosen), bool) if frame.labels is None else pixels.predicted != frame.labels.ravel()[chosen]
    return Probe(number, on_host(logits_at(frame, there)), which[chosen], pixels, wrong)


class Validation:
    """Chooses the bandwidth and fits the read-out, leaving out one frame at a time."""

    def __init__(self, probes: Sequence[Probe], reservoir: Reservoir, fields: Fields, modes: int, shares: np.ndarray):
        self._probes, self._reservoir, self._fields, self._modes = probes, reservoir, fields, modes
        self._log_shares = np.log((shares + 1) / (shares + 1).sum()).astype(np.float32)
        self._count = sum(len(probe.field) for probe in probes)
        if not self._count:
            raise nothing_labelled()

    def best_factor(self, name: str) -> float:
        """The factor at which the read-out best finds wrong pixels; if none is known, at which pixels are likeliest."""
        step, classes, scores = self._count // _PIXELS_FOR_A_FACTOR + 1, len(self._log_shares), []
        for factor in FACTORS:
            found, pixels, wrong = self._rate(name, factor, step)
            if not len(wrong):
                return 1.0
            if wrong.any() and not wrong.all():
                scores.append(auroc(wrong, self._readout(name, found, pixels)(found, pixels)))
            else:  # A kernel's volume grows as factor ** classes.
                scores.append(found.log_psi.mean(dtype=np.float64) - classes * np.log(factor))
        return FACTORS[np.argmax(scores)]

    def readout(self, name: str, factor: float, seed: int) -> Readout:
        """A read-out whose offsets are still those of the probes alone."""
        found, pixels, wrong = self._rate(name, factor, 1)
        readout = self._readout(name, found, pixels)
        if name != "learned":
            return readout
        if not len(wrong):
            raise InputError("No labelled pixel shares its field with another frame. Give more frames.")
        from segtrust._learn.perceptron_training import Examples, train

        examples = Examples(learned_features(found, pixels), *pixels[:2], wrong, np.ones(len(wrong)))
        return replace(readout, net=train(examples, len(self._log_shares), READOUT_WIDTHS, seed)[0])

    def _readout(self, name: str, found: Potentials, pixels: Pixels) -> Readout:
        weighted = found.log_psi + self._log_shares[pixels.predicted]
        floor = float(np.quantile(weighted, 0.001)) if len(weighted) else _UNDERFLOW
        far = min(_UNDERFLOW, 2 * float(found.log_psi.min(initial=0)))
        return Readout(name, -found.modes.min(1, initial=0).astype(np.float64), self._log_shares, floor, far)

    def _rate(self, name: str, factor: float, step: int) -> tuple[Potentials, Pixels, np.ndarray]:
        """Of every `step`-th pixel, if other frames have samples in its field."""
        fields, parts = widened(self._fields, factor), []
        for probe in self._probes:
            own = probe.field[::step]
            rival = probe.pixels.runner_up[::step] if name == "contrast" else own
            chosen, places = np.unique(np.concatenate([own, rival]), return_inverse=True)
            others, (own, rival) = self._reservoir.without(probe.frame, fields, chosen), np.split(places, 2)
            logits = probe.logits[::step].T.copy()
            found = potentials(name, self._modes, others, logits, own.astype(np.int32), rival.astype(np.int32))
            columns = (*found, *(values[::step] for values in (*probe.pixels, probe.wrong)))
            parts.append([values[..., others.counts[own] > 0] for values in columns])
        joined = [np.concatenate(column, -1) for column in zip(*parts, strict=True)]
        return Potentials(*joined[:3]), Pixels(*joined[3:7]), joined[7]
