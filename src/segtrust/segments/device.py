"""The passes over a frame's pixels in PyTorch operations, for scores on a GPU. Only labels and tables cross."""

import math
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import max_pool2d, max_pool3d, pad

from segtrust._runtime.arrays import beside
from segtrust.data.stack import Stack
from segtrust.segments.lines import SUM_TOLERANCE
from segtrust.segments.runs import Runs

_VALUES_AT_ONCE = 2**26


def probabilities_and_entropy(scores: Tensor, are_logits: bool) -> tuple[Tensor, Tensor]:
    """Both float32. The entropy runs from 0 to 1, and is NaN where the scores are not finite or not of their kind."""
    p = scores.softmax(0, dtype=torch.float32) if are_logits else scores.float()
    lowest = scores.amin(0)
    is_valid = lowest.isfinite() if are_logits else torch.maximum((p.sum(0) - 1).abs(), -lowest) < SUM_TOLERANCE
    return p, (torch.special.entr(p.clip(min=0)).sum(0) / math.log(len(p))).where(is_valid, math.nan)


def window_means(grid: Tensor, boxes: np.ndarray, slots: np.ndarray) -> Tensor:
    """`grid.window_means` for one frame's grid on a device, where the result stays."""
    table = pad(grid.movedim(-1, 0).cumsum(2).cumsum(1), (0, 0, 0, 0, 1, 0))  # A leading zero along z as well.
    corners = beside(boxes, grid).long()[..., None, :]
    channels = pad(beside(slots, grid), (0, 1), value=len(table) - 1)[:, None]
    sums = sum(
        (-1) ** (ends.count(0)) * table[(channels, *(corners[..., end + axis] for axis, end in enumerate(ends)))]
        for ends in product((0, 3), repeat=3)
    )
    assert isinstance(sums, Tensor)
    return (sums[..., :-1] / sums[..., -1:].clip(min=1)).clip(min=0).float()


class DeviceScan:
    """`scan.Scan` for a tensor, whose stack is one frame."""

    def __init__(self, stack: Stack, cell: int = 0, bias: np.ndarray | None = None) -> None:
        (frame,) = stack.frames
        scores, are_logits, self._cell, self._device = frame.scores, frame.kind == "logits", cell, frame.scores.device
        if bias is not None:
            scores = scores.float() if are_logits else scores.float().clip(min=1e-38).log()
            scores, are_logits = scores + self._put(bias).view(-1, *[1] * len(frame.shape)), True
        predicted = scores.argmax(0)
        self._valid = None if frame.valid is None else self._put(frame.valid)
        self.predicted = self._masked(predicted, -1).short().contiguous().cpu().numpy()

        # All that follows is only queued, and runs while the host finds the components.
        p, entropy = probabilities_and_entropy(scores, are_logits)
        doubt, second = 1 - p.amax(0), p.scatter(0, predicted[None], 0).amax(0)
        extra = (torch.as_tensor(heat, device=self._device) for heat in frame.heatmaps.values())
        heat, boundary = torch.stack([entropy, doubt, doubt + second, *extra]).double(), self._boundary(predicted)
        zones = torch.stack([~boundary, boundary])
        zone_sums = (torch.stack([heat, heat * heat], 1)[:, None] * zones[:, None]).flatten(0, 2)
        self._probabilities = self._masked(p, 0)
        step = max(_VALUES_AT_ONCE // predicted.numel(), 1)
        self._planes = (*self._probabilities.split(step), boundary[None], *self._masked(zone_sums, 0).split(step))

    def _put(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, device=self._device)

    def _masked(self, values: Tensor, outside: float) -> Tensor:
        return values if self._valid is None else values.where(self._valid, outside)

    def _boundary(self, predicted: Tensor) -> Tensor:
        pool = max_pool2d if predicted.ndim == 2 else max_pool3d
        highest, negated_lowest = pool(self._masked(torch.stack([predicted, -predicted]).float(), -math.inf), 3, 1, 1)
        return highest > -negated_lowest

    def sums(self, runs: Runs, segment_map: np.ndarray) -> np.ndarray:
        """A running sum along each line gives each run's sum, without pixels contending for one segment's row."""
        first, start, stop, segment = (
            self._put(part).long() for part in (runs.first, runs.start, runs.stop, runs.segment)
        )
        line = torch.repeat_interleave(first.diff(), output_size=len(start))
        last, sums = line * runs.width + stop - 1, []
        for planes in self._planes:
            so_far = planes.cumsum(-1, dtype=torch.float64).flatten(1)[:, last]
            sums.append(so_far - so_far.roll(1, 1).where(start > 0, 0))
        by_run = torch.cat(sums).T
        self._planes = ()
        return by_run.new_zeros(runs.count + 1, by_run.shape[1]).index_add_(0, segment + 1, by_run)[1:].cpu().numpy()

    def window_means(
        self, boxes: np.ndarray, slots: np.ndarray, frames: np.ndarray, slot_counts: np.ndarray
    ) -> np.ndarray:
        p, cell = self._probabilities, self._cell
        volume = (1, *p.shape[1:])[-3:]
        z, y, x = (torch.arange(0, length, cell, device=self._device) for length in volume)
        z, y = (z + cell // 2).clip(max=volume[0] - 1)[:, None], (y + cell // 2).clip(max=volume[1] - 1)
        has_data = self._masked(p.new_ones(()).expand(p.shape[1:]), 0).reshape(volume)[z, y]
        lines = torch.cat([p.reshape(-1, *volume)[:, z, y], has_data[None]])
        along_x = lines.cumsum(3, dtype=torch.float64)[..., (x + cell).clip(max=volume[2]) - 1]
        return window_means(pad(along_x, (1, 0, 1, 0)).movedim(0, -1), boxes, slots).cpu().numpy()
