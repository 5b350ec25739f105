"""The error map's first columns in PyTorch operations, for scores that lie on a GPU."""

import torch

from segtrust._learn.logistic import log_odds
from segtrust._runtime.arrays import beside
from segtrust.pixels.error_map import rings
from segtrust.pixels.error_map.columns import LOWEST_LOGIT, Tables
from segtrust.pixels.maps import TopTwo


class DeviceColumns:
    """`columns.Columns` for a tensor."""

    def __init__(self, tables: Tables, shape: tuple[int, ...], colours: torch.Tensor) -> None:
        self._tables, self._rings = tables, DeviceRings(tables.top_two, shape, colours)

    def __call__(self, pixels: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        tables = self._tables
        cell, predicted = tables.cell[pixels].long(), tables.top_two.predicted[pixels].long()
        blocks = [
            torch.stack([values[pixels] for values in tables.own], 1),
            self._rings(pixels),
            tables.of_class[cell, predicted],
            tables.of_class[cell, tables.top_two.runner_up[pixels].long()],
            tables.of_cell[cell],
        ]
        if logits.shape[1]:
            blocks.append((logits - logits.gather(1, predicted[:, None])).clip(min=LOWEST_LOGIT))
        return torch.cat(blocks, 1)


class DeviceRings:
    """`rings.Rings` for a tensor."""

    def __init__(self, top_two: TopTwo, shape: tuple[int, ...], colours: torch.Tensor) -> None:
        self._tables = [beside(table, colours) for table in rings.tap_tables(shape)]
        self._top_two, self._colours = top_two, colours

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        (along_z, along_y, along_x), (predicted, runner_up, doubt, second) = self._tables, self._top_two
        line, centre = pixels // len(along_x), pixels[:, None, None]
        taps = along_z[line // len(along_y)] + along_y[line % len(along_y)] + along_x[pixels % len(along_x)]
        taps = taps.long().unflatten(1, (-1, rings.TAPS))  # (pixels, rings, taps)
        taps = taps.where(predicted[taps] >= 0, centre)
        first_class, second_class, top, next_best = predicted[taps], runner_up[taps], 1 - doubt[taps], second[taps]
        own, rival = (
            top.where(first_class == wanted, next_best * (second_class == wanted))
            for wanted in (predicted[centre], runner_up[centre])
        )
        colour, tap_colours = self._colours[centre].float(), self._colours[taps].float()
        brightness, light = rings.DARK + colour.sum(-1), rings.DARK + tap_colours.sum(-1)
        distance = (tap_colours - colour).square().sum(-1) / brightness
        strict, lenient = (1 + rings.STRICT * distance) ** -2, (1 + rings.LENIENT * distance) ** -2
        strictly, leniently = strict / strict.mean(-1, keepdim=True), lenient / lenient.mean(-1, keepdim=True)
        from_image = strictly * own, strictly * rival, strict, light / (light + brightness), leniently * own, lenient
        blocks = own[:, rings.DIRECTED], torch.stack([own, rival], 2).mean(-1), torch.stack(from_image, 2).mean(-1)
        return log_odds(torch.cat([block.flatten(1) for block in blocks], 1), rings.FLOOR)
