"""A pixel's rings in PyTorch operations, for scores that lie on a GPU."""

import torch

from segtrust._learn.logistic import log_odds
from segtrust._runtime.arrays import beside
from segtrust.pixels.error_map import rings
from segtrust.pixels.maps import SoftmaxMaps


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
