"""The dropout rate that suits a network, chosen on labelled frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.progress import track
from segtrust._runtime.tensors import on_host
from segtrust.data.conventions import Conventions
from segtrust.data.frame import UNLABELLED
from segtrust.metrics.pixels import PixelMetrics
from segtrust.networks.dropout import dropout_passes
from segtrust.networks.network import as_network
from segtrust.networks.outputs import open_frames
from segtrust.opinions.disagreement import disagreement
from segtrust.pixels.softmax import softmax_maps


def choose_dropout_rate(
    network: Any,
    labels: Any,
    images: Any,
    ignore: int | Sequence[int] | None = None,
    *,
    classes: Any = None,
    rates: Sequence[float] = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5),
    passes: int = 10,
    layers: Sequence[str] | None = None,
    seed: int = 0,
) -> float:
    """The rate whose passes' standard deviation best finds the wrong pixels, by AUROC.

    Give a few frames that the network was not trained on. The arguments are those of `fit` and `dropout_passes`.
    """
    network = as_network(network)
    found = {rate: PixelMetrics() for rate in rates}
    for source in track(open_frames(network, labels, images, Conventions(ignore, classes=classes)), "Trying rates"):
        frame = source.load()
        truth = np.asarray(frame.labels)
        wrong, labelled = on_host(softmax_maps(frame).predicted) != truth, truth != UNLABELLED
        image = source.image() if callable(source.image) else source.image
        for rate, metrics in found.items():
            spread = disagreement(dropout_passes(network, image, passes, rate, layers, seed), kind=frame.kind).std
            metrics.add(on_host(spread), wrong, labelled)
    aurocs = [metrics.summary()["auroc"] for metrics in found.values()]
    if np.isnan(aurocs).all():
        raise InputError("Choosing a rate needs rates to try, and frames with both right and wrong pixels.")
    return list(found)[np.argmax(aurocs)]
