"""The softmax maps in PyTorch operations, for scores that lie on a GPU."""

import torch

from segtrust._runtime.arrays import beside
from segtrust.data.frame import Frame
from segtrust.pixels.maps import CELL, FAINTEST, SoftmaxMaps
from segtrust.segments.device import probabilities_and_entropy


def softmax_maps(frame: Frame) -> SoftmaxMaps:
    """`softmax.softmax_maps` for a tensor."""
    p, entropy = probabilities_and_entropy(frame.scores, frame.kind == "logits")
    predicted = frame.scores.argmax(0)
    if frame.valid is not None:
        valid = beside(frame.valid, p)
        p, entropy = p.where(valid, 0), entropy.where(valid, 0)
    second, runner_up = p.clip(min=FAINTEST).scatter_(0, predicted[None], 0).max(0)
    doubt = torch.maximum(1 - p.amax(0), second)
    if frame.valid is not None:
        predicted, runner_up, doubt = predicted.where(valid, -1), runner_up * valid, doubt.where(valid, FAINTEST)
    cells = torch.cat([_cell_sums(p), _cell_sums(entropy[None])]).movedim(0, -1)
    maps = predicted.short(), runner_up.short(), doubt, second, entropy, cells
    return SoftmaxMaps(*(values.contiguous() for values in maps))


def _cell_sums(planes: torch.Tensor) -> torch.Tensor:
    """From (planes, *spatial) to (planes, *cells). Cells at the far edges may hold fewer pixels."""
    for axis in range(1, planes.ndim):
        if missing := -planes.shape[axis] % CELL:
            planes = torch.nn.functional.pad(planes, (0, 0) * (planes.ndim - 1 - axis) + (0, missing))
        planes = planes.unflatten(axis, (-1, CELL)).sum(axis + 1)
    return planes
