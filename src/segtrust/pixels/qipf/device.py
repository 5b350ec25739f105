"""The fields' sums in PyTorch operations, for scores that lie on a GPU."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import torch

from segtrust._runtime.arrays import beside

_VALUES_AT_ONCE = 2**25  # Of pixels × samples, which bounds the memory.
_LONG_ROW = 256  # Pixels a field, from which one matrix product for each field pays.
_copies: WeakKeyDictionary[Any, dict[torch.device, list[torch.Tensor]]] = WeakKeyDictionary()


def field_sums(fields: Any, logits: torch.Tensor, field_ids: torch.Tensor, slopes: bool) -> torch.Tensor:
    """`sums.field_sums` for tensors. The samples are copied to a device once.

    Distances come from matrix products, in float64 because their terms nearly cancel.
    """
    copies = _copies.setdefault(fields, {})
    if logits.device not in copies:
        copies[logits.device] = [beside(part, logits) for part in (fields.samples, fields.counts, fields.widths)]
    samples, counts, widths = copies[logits.device]
    sums = logits.new_zeros((3, len(field_ids)), dtype=torch.float64)
    for pixels in _batches(field_ids, *samples.shape):
        field = field_ids[pixels[:, 0]]
        width = widths[field, None, None].double()
        kept, queries = samples[field] / width, logits.T[pixels] / width
        # Each query's own length is the same for all samples, so it is added after the sums over them.
        exponents, squared_norms = (kept.square().sum(1, True) / -2).baddbmm(queries, kept), queries.square().sum(2)
        sums[0, pixels] = exponents.logsumexp(2) - squared_norms / 2 - counts[field, None].clip(min=1).log()
        if slopes:
            weights = exponents.softmax(2)
            sums[1, pixels] = (weights @ kept.mT - queries).square().sum(2)
            sums[2, pixels] = squared_norms - 2 * (weights * exponents).sum(2) - len(logits)
    return sums.float()


def _batches(field_ids: torch.Tensor, n_fields: int, n_classes: int, slots: int) -> Iterator[torch.Tensor]:
    """Tables of pixel numbers, in which each row lies in one field: long rows if fields are few, or else one pixel."""
    if len(field_ids) < _LONG_ROW * n_fields:
        pixels = torch.arange(len(field_ids), device=field_ids.device)
        yield from pixels[:, None].split(_VALUES_AT_ONCE // (n_classes * slots) + 1)
        return
    for members in field_ids.argsort().split(field_ids.bincount().tolist()):
        if len(members):
            yield from members[None].split(_VALUES_AT_ONCE // slots + 1, 1)
