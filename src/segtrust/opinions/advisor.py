"""The backbone's opinions on a frame: by read-outs taught on labels and on the network's own predictions."""

from collections.abc import Mapping, Sequence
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
"""The names of the backbone's opinions."""
BACKBONE_OPINIONS = (TAUGHT, OWN, LOOKALIKES)
BACKBONE = "backbone"
"""The name of their source."""
_BLOCKS = 4
"""Along each side of a slice, where frames are too few for folds. It is also the number of folds."""


@dataclass(frozen=True, eq=False)
class Advisor:
    """A side input that gives a frame with an image an opinion for each read-out, and that of its look-alikes."""

    backbone: Backbone
    patching: Patching
    readouts: Mapping[str, Sequence["ReadOut"]]
    """By name. Of several, each rates the blocks of a frame that `block_folds` gives it."""

    def opinions(self, frame: Frame) -> dict[str, Opinion]:
        """By name, for a frame that has an image."""
        from segtrust.opinions.lookalikes import lookalike_logits

        assert frame.image is not None
        predicted, (depth, rows, columns) = predicted_classes(frame), self.patching.grid(frame.shape)

        def rate(piece: Piece) -> tuple[Piece, dict[str, np.ndarray]]:
            shares = self.patching.class_shares(predicted, piece, frame.n_classes).mean(3)
            logits = {name: _read_out(members, piece, rows, columns) for name, members in self.readouts.items()}
            return piece, logits | {LOOKALIKES: lookalike_logits(piece.features, shares)}

        cells_per_patch = dict.fromkeys(self.readouts, SUBCELLS) | {LOOKALIKES: 1}
        grids = {
            name: np.empty((depth, rows * cells, columns * cells, frame.n_classes), np.float32)
            for name, cells in cells_per_patch.items()
        }
        for piece, logits in self.patching.map_pieces(rate, self.backbone, frame.image, frame.valid):
            for name, cells in cells_per_patch.items():
                y, x = (slice(span.start * cells, span.stop * cells) for span in (piece.rows, piece.columns))
                grids[name][piece.slices, y, x] = logits[name]
        axes = len(frame.shape)
        return {name: GridOpinion(self.patching.as_frame_axes(grid, axes), frame.shape) for name, grid in grids.items()}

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
        (fewest, most), are_integers = PATCH_LIMITS, type(patching.slice_axis) is type(patching.patches) is int
        if not (are_integers and 0 <= patching.slice_axis < 3 and fewest <= patching.patches <= most):
            raise ValueError("bad patching")
        readouts = {name: [ReadOut.restore(state["readouts"][name][0], n_classes)] for name in (TAUGHT, OWN)}
        return cls(Backbone.restore(state["backbone"]), patching, readouts)


def predicted_classes(frame: Frame) -> np.ndarray:
    """Each pixel's class, or -1 where there is no data."""
    return on_host(softmax_maps(frame).predicted)


def block_folds(piece: Piece, rows: int, columns: int) -> np.ndarray:
    """Each patch's fold where frames are too few for folds: that of its block, of 4×4 on the whole slice.

    `rows` and `columns` count the slice's patches. Each fold has one block in each row and each column of blocks.
    """
    y = np.arange(piece.rows.start, piece.rows.stop) * _BLOCKS // rows
    x = np.arange(piece.columns.start, piece.columns.stop) * _BLOCKS // columns
    return (y[:, None] + 2 * x + x // 2) % _BLOCKS


def _read_out(members: Sequence["ReadOut"], piece: Piece, rows: int, columns: int) -> np.ndarray:
    """The logits of a piece's cells, each from the member for its fold."""
    logits = members[0].logits(piece.features)
    for fold, member in enumerate(members[1:], 1):
        in_fold = (block_folds(piece, rows, columns) == fold).repeat(SUBCELLS, 0).repeat(SUBCELLS, 1)
        logits[:, in_fold] = member.logits(piece.features)[:, in_fold]
    return logits
