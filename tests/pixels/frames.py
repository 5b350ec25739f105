"""What the pixel tests share."""

from dataclasses import replace

import numpy as np
import pytest

from segtrust.data.frame import Frame
from tests.scenes import scene

DEVICES = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


def made_frame(seed, holes=False, **options):
    """A labelled frame with an image. With `holes`, a corner and some specks have no data, and NaN as scores."""
    logits, labels, image = scene(seed, **options)
    labels, valid = labels.astype(np.int16), None
    if holes:
        valid = np.random.default_rng(seed).random(labels.shape) > 0.05
        valid[..., :9, :11] = False
        logits[:, ~valid], labels[~valid] = np.nan, -1
    return Frame(logits, "logits", labels, image, valid)


def on_device(frame, device):
    """The same frame on PyTorch's path, which a tensor in a Frame takes even on the CPU."""
    import torch

    return replace(frame, scores=torch.tensor(frame.scores, device=device))
