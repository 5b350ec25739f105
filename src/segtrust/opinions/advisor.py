"""The backbone's opinions on a frame: by read-outs taught on labels and on the network's own predictions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from segtrust._runtime.tensors import on_host
from segtrust.data.frame import Frame
from segtrust.data.opinion import GridOpinion, Opinion
from segtrust.data.source import Source
from segtrust.io.model_file import state_checksum
from segtrust.networks.backbone import Backbone
from segtrust.opinions.patches import PATCH_LIMITS, SUBCELLS, Patching, Piece
from segtrust.pixels.softmax import softmax_maps

if TYPE_CHECKING:
    from segtrust.opinions.readout import ReadOut

TAUGHT, OWN, LOOKALIKES = "taught", "own", "lookalikes"
BACKBONE = "backbone"
BACKBONE_OPINIONS = (TAUGHT, OWN, LOOKALIKES)
_BLOCKS = 4


@dataclass(frozen=True, eq=False)
class Advisor:
    """A side input that gives a frame with an image an opinion for each read-out, and that of its look-alikes."""

    backbone: Backbone
    patching: Patching
    readouts: Mapping[str, Sequence["ReadOut"]]
    """By name. Of several, each rates the blocks of a frame that `block_folds` gives it."""

    def opinions(self, frame: Frame) -> dict[str, Opinion]:
        from segtrust.opinions.lookalikes import lookalike_logits

        assert frame.image is not None
        predicted, (depth, rows, columns) = predicted_classes(frame), self.patching.grid(frame.shape)
        sides = dict.fromkeys(self.readouts, SUBCELLS) | {LOOKALIKES: 1}
        grids = {
            name: np.empty((depth, rows * side, columns * side, frame.n_classes), np.float32)
            for name, side in sides.items()
        }
        for piece in self.patching.pieces(self.backbone, frame.image, frame.valid):
            shares = self.patching.class_shares(predicted, piece, frame.n_classes).mean(3)
            found = dict(self._read_out(piece, rows, columns)) | {LOOKALIKES: lookalike_logits(piece.features, shares)}
            for name, side in sides.items():
                place = (slice(part.start * side, part.stop * side) for part in (piece.rows, piece.columns))
                grids[name][piece.slices, *place] = found[name]
        axes = len(frame.shape)
        return {name: GridOpinion(self.patching.as_frame_axes(grid, axes), frame.shape) for name, grid in grids.items()}

    def _read_out(self, piece: Piece, rows: int, columns: int) -> Iterator[tuple[str, np.ndarray]]:
        for name, (first, *others) in self.readouts.items():
            logits = first.logits(piece.features)
            for fold, member in enumerate(others, 1):
                own = (block_folds(piece, rows, columns) == fold).repeat(SUBCELLS, 0).repeat(SUBCELLS, 1)
                logits[:, own] = member.logits(piece.features)[:, own]
            yield name, logits

    def attach(self, frame: Frame, source: Source | None = None) -> Frame:
        return frame if frame.image is None else replace(frame, opinions={**frame.opinions, **self.opinions(frame)})

    def fingerprint(self, source: Source | None = None) -> str:
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> str:
        return state_checksum(self.state() | {"backbone": self.backbone.weights})

    def state(self) -> dict[str, Any]:
        readouts = {name: [member._asdict() for member in members] for name, members in self.readouts.items()}
        return {"backbone": self.backbone.state(), "patching": vars(self.patching), "readouts": readouts}

    @classmethod
    def restore(cls, state: Mapping[str, Any], n_classes: int) -> "Advisor":
        """Take back a `state()` that may be hostile."""
        from segtrust.opinions.readout import ReadOut

        patching = Patching(**state["patching"])
        if (
            repr(patching.slice_axis) not in ("0", "1", "2")
            or type(patching.patches) is not int
            or not PATCH_LIMITS[0] <= patching.patches <= PATCH_LIMITS[1]
        ):
            raise ValueError("bad patching")
        readouts = {name: [ReadOut.restore(state["readouts"][name][0], n_classes)] for name in (TAUGHT, OWN)}
        return cls(Backbone.restore(state["backbone"]), patching, readouts)


def predicted_classes(frame: Frame) -> np.ndarray:
    """Each pixel's class, or -1 where there is no data."""
    return on_host(softmax_maps(frame).predicted)


def block_folds(piece: Piece, rows: int, columns: int) -> np.ndarray:
    """Each patch's fold where frames are too few for folds: that of its block, of 4×4 on the whole slice."""
    y, x = (
        np.arange(part.start, part.stop) * _BLOCKS // count
        for part, count in ((piece.rows, rows), (piece.columns, columns))
    )
    return (y[:, None] + 2 * x + x // 2) % _BLOCKS
