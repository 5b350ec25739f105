"""The network's opinion of the same image flipped, smaller and larger."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import library
from segtrust.data.frame import Frame
from segtrust.data.images import read_image
from segtrust.data.scores.resize import resized
from segtrust.data.source import Source
from segtrust.networks.network import Network
from segtrust.opinions.disagreement import disagreement_of

FLIPS = "flips"
_ZOOMS = (0.75, 1.25)
_LARGEST_STRIDE = 32
"""Many networks take only sizes that their strides divide, so a zoomed side keeps its factors of two up to this."""


class Flips:
    """A side input: the mean probabilities of the frame's own pass and three more."""

    def attach(self, frame: Frame, source: Source) -> Frame:
        image = read_image(source.image() if callable(source.image) else source.image, source.options)
        others = (source.with_scores(scores, source.network).load() for scores in _passes(source.network, image))
        return replace(frame, opinions={**frame.opinions, FLIPS: disagreement_of(chain([frame], others)).opinion()})

    def fingerprint(self, source: Source) -> str:
        return FLIPS


def _passes(network: Network, image: np.ndarray) -> Iterator[Any]:
    """Scores at the image's own size."""
    flipped = network._run([np.ascontiguousarray(image[..., ::-1, :])])[0]
    yield library(flipped).flip(flipped, (-1,))
    shape = image.shape[:-1]
    for zoom in _ZOOMS:
        size = (*shape[:-2], *(_zoomed_length(length, zoom) for length in shape[-2:]))
        zoomed = np.moveaxis(resized(np.moveaxis(image, -1, 0), size, network.name), 0, -1)
        with suppress(InputError):  # A network of one fixed size has only the flip.
            scores = network._run([np.rint(zoomed).astype(np.uint8) if image.dtype == np.uint8 else zoomed])[0]
            yield resized(scores, shape, network.name)


def _zoomed_length(length: int, zoom: float) -> int:
    stride = math.gcd(length, _LARGEST_STRIDE)
    return max(round(zoom * length / stride), 1) * stride
