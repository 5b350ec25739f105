"""Uncertainties to compare with: softmax scores, temperature scaling and DDU."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from segtrust._runtime.arrays import beside, log_sum_exp
from segtrust._runtime.errors import InputError, nothing_labelled
from segtrust._runtime.tensors import library, on_host
from segtrust.data.dataset import Dataset
from segtrust.data.frame import Frame
from segtrust.pixels.maps import SoftmaxMaps
from segtrust.pixels.method import PixelMethod, each_frame, uniform_pixels
from segtrust.pixels.softmax import logits_at, map_logits, softmax_maps

SCORES = ("probability", "entropy", "margin", "logit", "energy")
_MOST_CORRELATED_CLASSES = 32  # Full covariances cost classes³ a pixel.
_LOG_TEMPERATURES = -5, 5  # The range that is searched.
# Added to each variance, as a share of the mean one and as a least value: logits often sum to a constant, and a rare
# class has fewer pixels than dimensions.
_RIDGE, _LEAST_RIDGE = 1e-4, 1e-8


class Softmax(PixelMethod):
    """Pixel uncertainty from the scores alone. It needs no fitting, and higher is less certain.

    Parameters
    ----------
    score : {"probability", "entropy", "margin", "logit", "energy"}, default "probability"
        In that order: 1 - the top probability; the entropy, from 0 to 1; 1 - the top + the second probability; minus
        the top logit; and minus log Σ exp(logit). The last two need logits.

    Examples
    --------
    >>> segtrust.Softmax("entropy").uncertainty("new/outputs/000.npy").shape
    (48, 64)
    """

    _needs_fit = False

    def __init__(self, score: str = "probability") -> None:
        if score not in SCORES:
            raise InputError(f"score must be one of {', '.join(SCORES)}, not {score!r}.")
        self.score, self._arguments = score, {"score": score}

    def rate(self, frame: Frame, maps: SoftmaxMaps) -> Any:
        if self.score == "margin":
            return maps.doubt + maps.second
        if self.score in ("probability", "entropy"):
            return maps.doubt if self.score == "probability" else maps.entropy
        if frame.kind != "logits":
            raise InputError(f"{frame.origin}: the score {self.score!r} needs logits, and these are probabilities.")
        xp = library(maps.doubt)
        minus_top = _over_logits(frame, maps, lambda logits: -xp.amax(logits, 0))
        return minus_top if self.score == "logit" else minus_top + xp.log1p(-maps.doubt)


class TemperatureScaling(PixelMethod):
    """Pixel uncertainty as 1 - the top probability, once the logits are divided by a fitted temperature.

    Higher is less certain. `fit` needs labels.

    Attributes
    ----------
    temperature : float
        The one at which the labels are likeliest. Above 1, the network was overconfident.

    Examples
    --------
    >>> method = segtrust.TemperatureScaling().fit("labelled/outputs", "labelled/labels")
    >>> method.uncertainty("new/outputs/000.npy").shape
    (48, 64)
    """

    temperature = 1.0

    def _learn(self, dataset: Dataset) -> Self:
        from scipy.optimize import minimize_scalar

        if dataset.labels is None:
            raise InputError("Temperature scaling needs labels. Pass them to fit.")
        logits, labels = _sample(dataset, "Fitting a temperature")
        mean_true_logit = logits[labels, np.arange(len(labels))].mean(dtype=np.float64)

        def loss(log_temperature: float) -> float:
            scale = math.exp(-log_temperature)
            return log_sum_exp(logits * scale).mean(dtype=np.float64) - mean_true_logit * scale

        self.temperature = math.exp(minimize_scalar(loss, bounds=_LOG_TEMPERATURES, options={"xatol": 1e-3}).x)
        return super()._learn(dataset)

    def rate(self, frame: Frame, maps: SoftmaxMaps) -> Any:
        self._require_fit()

        def doubt(logits: Any) -> Any:
            return softmax_maps(Frame((logits / self.temperature)[:, None], "logits")).doubt[0]

        return _over_logits(frame, maps, doubt)


class DDU(PixelMethod):
    """Deep deterministic uncertainty: minus the log density of a pixel's logits under a Gaussian for each class.

    Higher is less certain. Classes are the labels', or the predicted ones if there are none. Above 32 classes the
    covariances are diagonal.

    Examples
    --------
    >>> segtrust.DDU().fit("labelled/outputs").uncertainty("new/outputs/000.npy").shape
    (48, 64)
    """

    def _learn(self, dataset: Dataset) -> Self:
        kind = dataset[0].load().kind
        logits, classes = _sample(dataset, "Fitting class Gaussians", kind)
        ridge = np.eye(len(logits)) * (_RIDGE * logits.var(1).mean(dtype=np.float64) + _LEAST_RIDGE)
        self._gaussians = []
        for c in np.unique(classes):
            members = logits[:, classes == c]
            covariance = np.cov(members, bias=True) + ridge
            if len(logits) <= _MOST_CORRELATED_CLASSES:
                whitening = np.linalg.inv(np.linalg.cholesky(covariance))
                scales = np.diag(whitening)
            else:
                scales = whitening = np.diag(covariance) ** -0.5
            log_peak = np.log(scales / math.sqrt(2 * math.pi)).sum() + math.log(members.shape[1] / len(classes))
            self._gaussians.append((members.mean(1, keepdims=True), whitening.astype(np.float32), float(log_peak)))
        self.kind = kind
        return super()._learn(dataset)

    def rate(self, frame: Frame, maps: SoftmaxMaps) -> Any:
        self._require_fit()
        xp = library(maps.doubt)
        gaussians = [
            (beside(mean, maps.doubt), beside(w, maps.doubt), log_peak) for mean, w, log_peak in self._gaussians
        ]

        def negative_log_density(logits: Any) -> Any:
            log_densities = []
            for mean, whitening, log_peak in gaussians:
                centred = logits - mean
                whitened = whitening @ centred if whitening.ndim == 2 else whitening[:, None] * centred
                log_densities.append(log_peak - xp.einsum("cp,cp->p", whitened, whitened) / 2)
            return -log_sum_exp(xp.stack(log_densities))

        return _over_logits(frame, maps, negative_log_density)


def _over_logits(frame: Frame, maps: SoftmaxMaps, score: Callable[[Any], Any]) -> Any:
    """A map of `score(logits)`, which gets (classes, pixels) and gives (pixels,)."""
    result = library(maps.doubt).empty_like(maps.doubt)

    def fill(logits: Any, pixels: slice) -> None:
        result.reshape(-1)[pixels] = score(logits)

    map_logits(frame, fill)
    return result


def _sample(dataset: Dataset, description: str, kind: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Logits (classes, pixels) of a uniform sample, and each pixel's label, or else its predicted class."""

    def draw(number: int, frame: Frame, maps: SoftmaxMaps) -> tuple[np.ndarray, np.ndarray]:
        pixels = uniform_pixels(frame, len(dataset), number)
        classes = on_host(maps.predicted) if frame.labels is None else frame.labels
        return on_host(logits_at(frame, beside(pixels, frame.scores))), classes.reshape(-1)[pixels]

    logits, classes = map(np.concatenate, zip(*each_frame(dataset, description, draw, kind), strict=True))
    if not len(classes):
        raise nothing_labelled()
    return logits.T.copy(), classes
