"""Whether a folder as a whole is unlike the fitting frames: the mean of each trait, against how such means vary there.

Frames in which nothing is likely there are compared with their own kind, so that a healthy folder is no drift.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from segtrust._learn.folds import assign_folds
from segtrust._learn.stored import checked
from segtrust.decisions.descriptor import IMAGE

_BLOCKS = 12
"""A new folder may differ from the fitting frames as much as a twelfth of them, in a row, differs from the rest."""
_FALSE_ALARMS = 0.01
"""The chance of flagging a folder that is drawn like the fitting frames, over all traits together."""
_FEWEST_UNITS = 5
"""A trait that fewer units have is not tested."""
_CLIP = 3.0
"""In deviations. A few odd frames have their own flags, and must not carry a folder's mean."""
_TOLERANCE = 0.15
"""In deviations. However large the folder, a shift of this order is no drift."""
_LEAST_DEVIATION = 0.02
_MOST_TRAITS = 256
"""With very many classes, those that are predicted most often are tested."""
_FAR, _FEWEST_FOR_A_FRAME = 8.0, 10
"""In deviations, a class's trait that flags a frame by itself; and the units that it must be known from."""
_USUALLY_FLAGGED, _MANY_FLAGGED = 0.05, 0.2
"""The most that usual frames are flagged one by one, and the least share of flagged frames that marks a folder."""
_TABLES = ("mean", "deviation", "between", "units", "block", "never")


class Shift(NamedTuple):
    """How far a folder's most unusual trait lies from the fitting frames."""

    score: float
    """Above 1, the folder has drifted."""
    column: int


@dataclass(frozen=True, eq=False)
class FolderDrift:
    """What the fitting frames' traits are like.

    The tables have a row for frames with something in them and one for blank ones, or one if blank ones are few.
    """

    width: int
    """How many traits a frame has."""
    columns: np.ndarray
    """Those that are tested."""
    mean: np.ndarray
    deviation: np.ndarray
    between: np.ndarray
    """The share of the variance that lies between blocks of frames, and so does not average out in a folder."""
    units: np.ndarray
    """How many units have the trait."""
    block: np.ndarray
    """How many frames with the trait a block has."""
    never: np.ndarray
    """The chance that the trait is 0 throughout a block, as for a class that is never predicted there."""

    @classmethod
    def fit(cls, traits: np.ndarray, blank: np.ndarray, units: np.ndarray) -> "FolderDrift":
        """From each frame's traits, whether it is blank, and its unit."""
        known = ~np.isnan(traits)
        varied = np.where(known, traits != 0, False).sum(0)
        columns = np.sort(np.argsort(-varied, kind="stable")[:_MOST_TRAITS])
        has_blanks = len(np.unique(units[blank])) >= _FEWEST_UNITS
        kinds = (~blank, blank) if has_blanks else (np.ones(len(blank), bool),)
        tables = np.array([[_moments(trait[kind], units[kind]) for trait in traits.T[columns]] for kind in kinds])
        return cls(traits.shape[1], columns, *np.moveaxis(tables, 2, 0))

    def offsets(self, traits: np.ndarray, blank: np.ndarray | bool) -> np.ndarray:
        """The tested traits of a frame, or of rows of frames, in deviations from their mean, as float32, or NaN."""
        if traits.shape[-1] != self.width:
            raise ValueError(f"the drift test takes {self.width} traits, not {traits.shape[-1]}")
        kind = self._kind(blank)
        return ((traits[..., self.columns] - self.mean[kind]) / self.deviation[kind]).astype(np.float32)

    def frame_score(self, offsets: np.ndarray, blank: np.ndarray | bool) -> np.ndarray:
        """Above 1, a trait beyond the descriptor's is so far off that one frame shows it."""
        return np.fmax.reduce(np.abs(offsets) * self._frame_scales[self._kind(blank)], axis=-1, initial=0)

    def _kind(self, blank: np.ndarray | bool) -> np.ndarray:
        """The row of the tables."""
        return np.minimum(blank, len(self.mean) - 1)

    @cached_property
    def _frame_scales(self) -> np.ndarray:
        tested = (self.columns >= IMAGE.stop) & (self.units >= _FEWEST_FOR_A_FRAME)
        return tested / (_FAR * (1 + _FEWEST_FOR_A_FRAME / self.units.clip(1)))

    def totals(self, frames: Iterable[tuple[np.ndarray, bool]]) -> np.ndarray:
        """What `test` needs, from each frame's `offsets` and whether it is blank. Those of several parts add up."""
        sums, counts, nonzero = totals = np.zeros((3, *self.mean.shape))
        zero = -self.mean / self.deviation
        for offsets, blank in frames:
            known, kind = ~np.isnan(offsets), self._kind(blank)
            sums[kind, known] += offsets[known].clip(-_CLIP, _CLIP)
            counts[kind] += known
            nonzero[kind] += np.abs(offsets - zero[kind]) > 1e-3
        return totals

    def test(self, frames: Iterable[tuple[np.ndarray, bool]], independent: float = 1.0) -> Shift:
        """From each frame's `offsets`, and whether it is blank. `independent` is the folder's units over its frames."""
        return self.test_totals(self.totals(frames), independent)

    def test_totals(self, totals: np.ndarray, independent: float = 1.0) -> Shift:
        from scipy.special import stdtrit

        sums, counts, nonzero = totals
        tested = (counts > 0) & (self.units >= _FEWEST_UNITS)
        if not tested.any():
            return Shift(0.0, 0)
        count, units, between = counts[tested], self.units[tested], self.between[tested]
        effective = np.maximum(count * independent, 1)
        blocks = np.minimum(count / self.block[tested], effective)
        variance = (
            between * (1 / blocks.clip(1) + 1 / _BLOCKS) + (1 - between) * (1 / effective + 1 / units) + _TOLERANCE**2
        )
        limit = -stdtrit(units - 1, _FALSE_ALARMS / 2 / len(count))
        scores = np.abs(sums[tested]) / count / np.sqrt(variance) / limit
        # A mean is slow to show that a class of every second frame has vanished. Its absence from many blocks is not.
        surprise = np.floor(blocks) * np.log(self.never[tested]) / np.log(_FALSE_ALARMS / len(count))
        scores = np.maximum(scores, surprise * (nonzero[tested] == 0))
        return Shift(float(scores.max()), int(self.columns[np.nonzero(tested)[1][scores.argmax()]]))

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("width", "columns", *_TABLES)}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "FolderDrift":
        width, columns = state["width"], checked(state["columns"], np.int64, None)
        kinds = len(state["mean"])
        mean, deviation, between, units, block, never = (
            checked(state[name], np.float64, kinds, len(columns)) for name in _TABLES
        )
        if type(width) is not int or kinds not in (1, 2) or not 0 <= columns.min() <= columns.max() < width:
            raise ValueError("bad traits")
        return cls(
            width,
            columns,
            mean,
            deviation.clip(_LEAST_DEVIATION),
            between.clip(0, 1),
            units,
            block.clip(1),
            never.clip(1e-3, 1),
        )


def too_many_flagged(flagged: int, frames: int) -> bool:
    """Whether the frames that are flagged one by one are most of a folder, or many and more than chance allows."""
    from scipy.special import bdtrc

    by_chance = bdtrc(flagged - 1, frames, _USUALLY_FLAGGED)
    return bool(2 * flagged > frames or (flagged > _MANY_FLAGGED * frames and by_chance < _FALSE_ALARMS))


def _moments(trait: np.ndarray, units: np.ndarray) -> tuple[float, ...]:
    """A trait's entry in each of `_TABLES`. NaN is left out."""
    known = ~np.isnan(trait)
    if not known.any():
        return 0.0, 1.0, 0.0, 0.0, 1.0, 1.0
    values, blocks = trait[known].astype(float), assign_folds(units[known], _BLOCKS)
    mean, sizes = values.mean(), np.bincount(blocks)
    variance = values.var() * (1 + 1 / len(values)) + _LEAST_DEVIATION**2
    if np.isin(values, (0, 1)).all():  # What never happened in a few frames may happen in the next.
        variance += 1 / len(values)
    # One-way analysis of variance: what the blocks' means vary beyond the noise of their own few frames.
    block_means = np.bincount(blocks, values) / sizes
    within = np.square(values - block_means[blocks]).sum() / max(len(values) - len(sizes), 1)
    among = sizes @ np.square(block_means - mean) / max(len(sizes) - 1, 1)
    between = max(among - within, 0) / sizes.mean() if sizes.max() > 1 else 0.0
    never = (np.count_nonzero(np.bincount(blocks, values != 0) == 0) + 1) / (len(sizes) + 1)
    return mean, variance**0.5, min(between / variance, 1), len(np.unique(units[known])), sizes.mean(), never
