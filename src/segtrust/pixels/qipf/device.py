"""The fields' sums in PyTorch operations, for scores that lie on a GPU."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import torch

from segtrust._runtime.arrays import beside

_VALUES_AT_ONCE, _LONG_ROW = 2**25, 256
_copies: WeakKeyDictionary[Any, dict[torch.device, list[torch.Tensor]]] = WeakKeyDictionary()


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


def _batches(which: torch.Tensor, fields: int, n_classes: int, slots: int) -> Iterator[torch.Tensor]:
    """Tables of pixel numbers, in which each row lies in one field: long rows if fields are few, or else one pixel."""
    if len(which) < _LONG_ROW * fields:
        yield from torch.arange(len(which), device=which.device)[:, None].split(
            _VALUES_AT_ONCE // (n_classes * slots) + 1
        )
        return
    for members in which.argsort().split(which.bincount().tolist()):
        if len(members):
            yield from members[None].split(_VALUES_AT_ONCE // slots + 1, 1)
