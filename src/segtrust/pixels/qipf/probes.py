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
from segtrust.pixels.maps import SoftmaxMaps, TopTwo
from segtrust.pixels.qipf.fields import Fields
from segtrust.pixels.qipf.readouts import Potentials, Readout, learned_features, potentials_for
from segtrust.pixels.qipf.reservoir import Reservoir, widened
from segtrust.pixels.softmax import logits_at

FACTORS = (0.5, 0.7, 1.0, 1.4, 2.0, 3.0, 5.0, 10.0, 30.0, 100.0)
"""The multiples of Silverman's bandwidth to try. The paper's choices run from 1 to 100."""
READOUT_WIDTHS = (32, 16)
"""The hidden layers of the learned read-out."""
FAR_MARGIN = 2
"""A pixel is far from all samples if its log ψ is this many times the lowest of the fitting pixels."""
NO_FRAME = -2
"""For a probe that has no samples of its own to leave out. -1 marks the reservoir's empty slots."""
_PIXELS_FOR_A_FACTOR = 40_000  # Enough to tell two factors apart.
_BELOW_THE_FLOOR = 0.001  # The share of fitting pixels that the contrast takes for unlike anything seen.
_UNDERFLOW = -87.0  # Of ψ in float32.


class Probe(NamedTuple):
    """Some pixels of one frame."""

    frame: int
    """Its number in the reservoir, or `NO_FRAME`."""
    logits: np.ndarray
    field_ids: np.ndarray
    top_two: TopTwo
    wrong: np.ndarray


def take_probe(number: int, frame: Frame, maps: SoftmaxMaps, field_ids: np.ndarray, pixels: np.ndarray) -> Probe:
    """The probe at some flat indices. Without labels, no pixel counts as wrong."""
    on_device = beside(pixels, frame.scores)
    top_two = TopTwo(*map(on_host, maps.top_two.at(on_device)))
    wrong = np.zeros(len(pixels), bool) if frame.labels is None else top_two.predicted != frame.labels.ravel()[pixels]
    return Probe(number, on_host(logits_at(frame, on_device)), field_ids[pixels], top_two, wrong)


class Validation:
    """Chooses the bandwidth and fits the read-out, leaving out one frame at a time."""

    def __init__(
        self, probes: Sequence[Probe], reservoir: Reservoir, fields: Fields, modes: int, class_sizes: np.ndarray
    ) -> None:
        self._probes, self._reservoir, self._fields, self._modes = probes, reservoir, fields, modes
        self._log_shares = np.log((class_sizes + 1) / (class_sizes + 1).sum()).astype(np.float32)
        self._n_pixels = sum(len(probe.wrong) for probe in probes)
        if not self._n_pixels:
            raise nothing_labelled()

    def best_factor(self, name: str) -> float:
        """The factor at which the read-out best finds wrong pixels; if none is known, at which pixels are likeliest."""
        step, n_classes, scores = self._n_pixels // _PIXELS_FOR_A_FACTOR + 1, len(self._log_shares), []
        for factor in FACTORS:
            potentials, top_two, wrong = self._left_out(name, factor, step)
            if not len(wrong):
                return 1.0
            if wrong.any() and not wrong.all():
                scores.append(auroc(wrong, self._untrained(name, potentials, top_two)(potentials, top_two)))
            else:  # A kernel's volume grows as factor ** classes.
                scores.append(potentials.log_psi.mean(dtype=np.float64) - n_classes * np.log(factor))
        return FACTORS[np.argmax(scores)]

    def readout(self, name: str, factor: float, seed: int) -> Readout:
        """A read-out whose offsets are still those of the probes alone."""
        potentials, top_two, wrong = self._left_out(name, factor, 1)
        readout = self._untrained(name, potentials, top_two)
        if name != "learned":
            return readout
        if not len(wrong):
            raise InputError("No labelled pixel shares its field with another frame. Give more frames.")
        from segtrust._learn.perceptron_training import Examples, train

        features = learned_features(potentials, top_two)
        examples = Examples(features, top_two.predicted, top_two.runner_up, wrong, np.ones(len(wrong)))
        return replace(readout, net=train(examples, len(self._log_shares), READOUT_WIDTHS, seed)[0])

    def _untrained(self, name: str, potentials: Potentials, top_two: TopTwo) -> Readout:
        """A read-out with the offsets and limits of these pixels, and no perceptron."""
        weighted = potentials.log_psi + self._log_shares[top_two.predicted]
        floor = float(np.quantile(weighted, _BELOW_THE_FLOOR)) if len(weighted) else _UNDERFLOW
        far = min(_UNDERFLOW, FAR_MARGIN * float(potentials.log_psi.min(initial=0)))
        return Readout(name, -potentials.modes.min(1, initial=0).astype(np.float64), self._log_shares, floor, far)

    def _left_out(self, name: str, factor: float, step: int) -> tuple[Potentials, TopTwo, np.ndarray]:
        """Every `step`-th pixel, in fields without its frame's samples. One whose field has no others is dropped."""
        fields, parts = widened(self._fields, factor), []
        for probe in self._probes:
            own, top_two = probe.field_ids[::step], probe.top_two.at(slice(None, None, step))
            rival = top_two.runner_up if name == "contrast" else own
            needed, renumbered = np.unique(np.concatenate([own, rival]), return_inverse=True)
            others = self._reservoir.without(probe.frame, fields, needed)
            own, rival = np.split(renumbered.astype(np.int32), 2)
            potentials = potentials_for(name, self._modes, others, probe.logits[::step].T.copy(), own, rival)
            kept = others.counts[own] > 0
            parts.append([values[..., kept] for values in (*potentials, *top_two, probe.wrong[::step])])
        log_psi, modes, rival_log_psi, *columns, wrong = (np.concatenate(each, -1) for each in zip(*parts, strict=True))
        return Potentials(log_psi, modes, rival_log_psi), TopTwo(*columns), wrong
