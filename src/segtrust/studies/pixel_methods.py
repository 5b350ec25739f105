"""The pixel uncertainties that can be compared, by name, each fitted on the frames that it needs."""

import copy
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.data.dataset import Dataset
from segtrust.data.frame import Frame
from segtrust.estimator.quality_estimator import QualityEstimator
from segtrust.pixels.baselines import DDU, Softmax, TemperatureScaling
from segtrust.pixels.method import PixelMethod
from segtrust.pixels.qipf.method import QIPF
from segtrust.pixels.qipf.readouts import readout_without_labels
from segtrust.pixels.qipf.scopes import SCOPES

Methods = Sequence[str] | Mapping[str, Any] | None

_MAKERS: dict[str, Callable[[], Any]] = {
    "softmax": Softmax,
    "entropy": lambda: Softmax("entropy"),
    "margin": lambda: Softmax("margin"),
    "logit": lambda: Softmax("logit"),
    "energy": lambda: Softmax("energy"),
    "temperature": TemperatureScaling,
    "ddu": DDU,
    "p_error": QualityEstimator,
}
_DEFAULT_METHODS = (*(name for name in _MAKERS if name != "p_error"), "qipf", "qipf:mode", "qipf:learned", "p_error")


class Rater(NamedTuple):
    """A fitted method: from a frame to its map."""

    rate: Callable[[Frame], Any]
    fit_seconds: float


def fit_methods(methods: Methods, dataset: Dataset, bank: Dataset | None) -> dict[str, Rater]:
    """The trivial "constant", then each method. One that is already fitted is taken as it is."""
    if methods is None:
        has_logits = dataset[0].load().kind == "logits"
        methods = [name for name in _DEFAULT_METHODS if has_logits or name not in ("logit", "energy")]
    methods = [methods] if isinstance(methods, str) else methods
    titled = methods.items() if isinstance(methods, Mapping) else ((method, method) for method in methods)
    made = {str(title): (_named(method) if isinstance(method, str) else copy.copy(method)) for title, method in titled}
    raters = {"constant": Rater(lambda frame: np.zeros(frame.shape, np.float32), 0.0)}
    for title, method in made.items():
        start = time.perf_counter()
        raters[title] = Rater(_fitted(method, dataset, bank), time.perf_counter() - start)
    return raters


def _named(name: str) -> Any:
    """An unfitted method. A QIPF gets a read-out that needs no labels, unless the name gives one."""
    if name in _MAKERS:
        return _MAKERS[name]()
    family, *options = name.split(":")
    scope = options.pop(0) if options and options[0] in SCOPES else "class"
    if family != "qipf" or len(options) > 1:
        raise InputError(f"There is no pixel method {name!r}. Use {', '.join(_MAKERS)} or qipf[:SCOPE][:READOUT].")
    return QIPF(scope, readout=options[0] if options else readout_without_labels(scope))


def _fitted(method: Any, dataset: Dataset, bank: Dataset | None) -> Callable[[Frame], Any]:
    if isinstance(method, QualityEstimator):
        if not method.is_fitted:
            method._learn(dataset)
        return lambda frame: method._assess_frame(replace(frame, labels=None, heatmaps={}), pixels=True).p_error
    if not isinstance(method, PixelMethod):
        raise InputError(f"A pixel method is a name, or an object such as QIPF(), not a {type(method).__name__}.")
    if method.spec is None:
        if isinstance(method, QIPF):
            method._learn(dataset, bank)
        else:
            method._learn(bank if bank and isinstance(method, DDU) else dataset)
    return lambda frame: method.rate(frame, method._checked_maps(frame))
