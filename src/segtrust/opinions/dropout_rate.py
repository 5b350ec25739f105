"""The dropout rate that suits a network, chosen on labelled frames."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.progress import track
from segtrust._runtime.tensors import on_host
from segtrust._runtime.types import (
    Classes,
    NetworkLike,
    PerFrame,
)
from segtrust.data.conventions import Conventions
from segtrust.data.frame import UNLABELLED
from segtrust.metrics.pixels import PixelMetrics
from segtrust.networks.dropout import dropout_passes
from segtrust.networks.network import as_network
from segtrust.networks.outputs import open_frames
from segtrust.opinions.disagreement import disagreement
from segtrust.pixels.softmax import softmax_maps


def choose_dropout_rate(
    network: NetworkLike,
    labels: PerFrame,
    images: PerFrame,
    ignore: int | Sequence[int] | None = None,
    *,
    classes: Classes | None = None,
    rates: Sequence[float] = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5),
    passes: int = 10,
    layers: Sequence[str] | None = None,
    seed: int = 0,
) -> float:
    """Find the dropout rate whose passes' standard deviation best finds the wrong pixels, by AUROC.

    Parameters
    ----------
    network : torch.nn.Module or Network
        The module itself, not an export of it.
    labels, images : folder or sequence
        A few frames that the network was not trained on.
    ignore, classes : optional
        How to read the labels; see `Conventions`.
    rates : sequence of float
        The rates to try.
    passes, layers, seed : as for `dropout_passes`
        How each rate is tried on each frame.

    Returns
    -------
    float
        The best of `rates`.

    Examples
    --------
    >>> from torch import nn
    >>> module = nn.Sequential(nn.Dropout(), nn.Conv2d(3, 4, 1))  # in place of your trained network
    >>> images = ["new/images/000.png"]
    >>> labels = [segtrust.Network(module)(images[0]).argmax(0)]  # and of true labels
    >>> labels[0][:8] = (labels[0][:8] + 1) % 4
    >>> segtrust.choose_dropout_rate(module, labels, images, rates=(0.1, 0.3), passes=3) in (0.1, 0.3)
    True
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
