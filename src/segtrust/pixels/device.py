"""The passes over pixels in PyTorch operations, for scores that lie on a GPU. Each mirrors a Numba kernel."""

import math
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import torch

from segtrust.frame import Frame
from segtrust.models.logistic import log_odds
from segtrust.pixels import rings
from segtrust.pixels.arrays import beside
from segtrust.pixels.softmax import CELL, FAINTEST, SoftmaxMaps

_VALUES_AT_ONCE, _LONG_ROW = 2**25, 256
_copies: WeakKeyDictionary[Any, dict[torch.device, list[torch.Tensor]]] = WeakKeyDictionary()


def softmax_maps(frame: Frame) -> SoftmaxMaps:
    scores = frame.scores
    p = scores.softmax(0, dtype=torch.float32) if frame.kind == "logits" else scores.float()
    predicted = scores.argmax(0)
    entropy = torch.special.entr(p.clip(min=0)).sum(0) / math.log(frame.classes) + (0 * scores).sum(0).float()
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
    for axis in range(1, planes.ndim):
        if missing := -planes.shape[axis] % CELL:
            planes = torch.nn.functional.pad(planes, (0, 0) * (planes.ndim - 1 - axis) + (0, missing))
        planes = planes.unflatten(axis, (-1, CELL)).sum(axis + 1)
    return planes


class DeviceRings:
    """`rings.Rings` for a tensor."""

    def __init__(self, maps: SoftmaxMaps, colours: torch.Tensor) -> None:
        self._tables = [beside(table, colours) for table in rings.tap_tables(tuple(maps.doubt.shape))]
        self._maps, self._colours = [values.flatten() for values in maps[:4]], colours

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        (along_z, along_y, along_x), (predicted, runner_up, doubt, second) = self._tables, self._maps
        line, here = pixels // len(along_x), pixels[:, None, None]
        taps = along_z[line // len(along_y)] + along_y[line % len(along_y)] + along_x[pixels % len(along_x)]
        taps = taps.long().unflatten(1, (-1, rings.TAPS))
        taps = taps.where(predicted[taps] >= 0, here)
        first_class, second_class, top, next_best = predicted[taps], runner_up[taps], 1 - doubt[taps], second[taps]
        own, rival = (
            top.where(first_class == wanted, next_best * (second_class == wanted))
            for wanted in (predicted[here], runner_up[here])
        )
        colour, around = self._colours[here].float(), self._colours[taps].float()
        brightness, light = rings.DARK + colour.sum(-1), rings.DARK + around.sum(-1)
        distance = (around - colour).square().sum(-1) / brightness
        weight, mild = (1 + rings.STRICT * distance) ** -2, (1 + rings.LENIENT * distance) ** -2
        shares, mild_shares = weight / weight.mean(-1, keepdim=True), mild / mild.mean(-1, keepdim=True)
        from_image = shares * own, shares * rival, weight, light / (light + brightness), mild_shares * own, mild
        blocks = (
            own[:, rings.DIRECTED],
            torch.stack([own, rival], 2).mean(-1),
            torch.stack(from_image, 2).mean(-1),
        )
        return log_odds(torch.cat([block.flatten(1) for block in blocks], 1), rings.FLOOR)


def field_sums(fields: Any, logits: torch.Tensor, which: torch.Tensor, slopes: bool) -> torch.Tensor:
    """`fields.field_sums` for tensors. The samples are copied to a device once.

    Distances come from matrix products, in float64 because their terms nearly cancel.
    """
    copies = _copies.setdefault(fields, {})
    if logits.device not in copies:
        copies[logits.device] = [beside(part, logits) for part in (fields.samples, fields.counts, fields.widths)]
    samples, counts, widths = copies[logits.device]
    sums = logits.new_zeros((3, len(which)), dtype=torch.float64)
    for pixels in _batches(which, *samples.shape):
        field = which[pixels[:, 0]]
        width = widths[field, None, None].double()
        kept, queries = samples[field] / width, logits.T[pixels] / width
        # Each query's own length is the same for all samples, so it is added after the sums over them.
        exponents, own = (kept.square().sum(1, True) / -2).baddbmm(queries, kept), queries.square().sum(2)
        sums[0, pixels] = exponents.logsumexp(2) - own / 2 - counts[field, None].clip(min=1).log()
        if slopes:
            weights = exponents.softmax(2)
            sums[1, pixels] = (weights @ kept.mT - queries).square().sum(2)
            sums[2, pixels] = own - 2 * (weights * exponents).sum(2) - len(logits)
    return sums.float()


def _batches(which: torch.Tensor, fields: int, classes: int, slots: int) -> Iterator[torch.Tensor]:
    """Tables of pixel numbers, in which each row lies in one field: long rows if fields are few, or else one pixel."""
    if len(which) < _LONG_ROW * fields:
        yield from torch.arange(len(which), device=which.device)[:, None].split(
            _VALUES_AT_ONCE // (classes * slots) + 1
        )
        return
    for members in which.argsort().split(which.bincount().tolist()):
        if len(members):
            yield from members[None].split(_VALUES_AT_ONCE // slots + 1, 1)
