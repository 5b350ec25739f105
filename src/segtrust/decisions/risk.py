"""Learn-then-Test: the largest score up to which at most a given share of the accepted rows is bad.

At a threshold, a unit's excess is bad - rate * accepted. The pooled rate is within bounds if the mean excess is at
most zero, so each threshold is a test of one mean. docs/decisions.md states what the test assumes.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from segtrust._kernels.jit import kernel
from segtrust._runtime.errors import InputError

KEEP_NONE = -math.inf
_FEWEST_UNITS = 10
"""At any rate. The test takes its bound on a unit's excess from the data, and fewer units do not show it."""
_MOST_UNITS = 500
"""The time of a test is quadratic in the units, so more than these are joined into blocks."""
_GROWTH = 1.01
"""Each threshold accepts so many times the rows of the one before."""
_MULTIPLES = (1.25, 1.5, 2, 3, 5, 8)
"""How many times the units are tried, to say how many more would do."""


def check_shares(**shares: float) -> None:
    """Refuse any of these arguments that is not strictly between 0 and 1."""
    for name, value in shares.items():
        if not 0 < value < 1:
            raise InputError(f"{name} is a share between 0 and 1, not {value}.")


def lowest_rate(units: int, confidence: float) -> float | None:
    """The strictest rate that so many units can support at best, if they can any."""
    return 1 - (1 - confidence) ** (1 / units) if units >= _FEWEST_UNITS else None


@dataclass(frozen=True)
class RiskTest:
    """The test of one promise. A row is accepted if its score is at most the threshold."""

    rate: float
    """The largest share of bad rows among the accepted."""
    confidence: float
    fewest: float
    """The fewest rows that a threshold must accept."""
    promising: float
    """The score at which calibrated scores would give the strongest evidence."""
    starts: tuple[tuple[float, float], ...]
    """Testing starts at these multiples of `fewest` rows with these shares of the risk. `promising` has the rest."""
    frames: np.ndarray
    """How many frames each unit has."""
    reserve: float = 1.0
    """Of the safe thresholds, prefer those whose p-value is under this share of the risk."""

    @property
    def fewest_units(self) -> int:
        """With fewer, a kind of unit that fails altogether, and is as common as the rate, may well be missing."""
        return max(math.ceil(math.log(1 - self.confidence, 1 - self.rate) - 1e-9), _FEWEST_UNITS)

    def largest_safe(self, scores: np.ndarray, bad: np.ndarray, unit: np.ndarray, tests: int = 1) -> float:
        """The threshold, or `KEEP_NONE`. Each row has its `unit`, and so many `tests` share the risk.

        Rising thresholds follow the fallback procedure: a start adds a share of the risk, and a failure spends it.
        """
        if len(np.unique(unit)) < self.fewest_units or len(scores) < self.fewest:
            return KEEP_NONE
        order, risk, fewest = np.argsort(scores), (1 - self.confidence) / tests, self.fewest
        units = len(self.frames)
        block_of = np.arange(units) * min(units, max(_MOST_UNITS, 2 * self.fewest_units)) // units
        # A long unit has much evidence in favour, but that does not make a failing unit of usual length any worse.
        lengths = np.bincount(block_of, self.frames) / np.bincount(block_of)
        to_usual = np.minimum(np.median(lengths) / lengths.clip(1), 1)
        scores, excess, blocks = scores[order], bad[order] - self.rate, block_of[unit[order]]
        # The candidate thresholds accept ever more rows, and never split a tie.
        steps = 2 + int(math.log(len(scores) / fewest, _GROWTH))
        counts = np.geomspace(fewest, len(scores), steps).round().astype(int)
        ends = np.unique(np.searchsorted(scores, scores[counts - 1], "right"))
        # Each start gives its share of the risk to the last candidate at or before it.
        multiples, parts = np.transpose(self.starts)
        wanted = [*multiples * fewest, float((scores <= self.promising).sum())]
        shares = risk * np.bincount(
            (np.searchsorted(ends, wanted, "right") - 1).clip(0), [*parts, 1 - parts.sum()], len(ends)
        )
        # `level` is the risk that the present candidate may spend, and `safe` has the p-value of each that passed.
        totals, level, safe = np.zeros(len(lengths)), 0.0, {}
        for begin, end, share in zip((0, *ends), ends, shares, strict=False):
            totals += np.bincount(blocks[begin:end], excess[begin:end], len(totals))
            level += share
            if level and (p := p_value(totals, self.rate, to_usual)) <= level:
                safe[float(scores[end - 1])] = p
            else:
                level = 0.0
        margin = max(risk * self.reserve, min(safe.values(), default=0))
        return max((threshold for threshold, p in safe.items() if p <= margin), default=KEEP_NONE)

    def remedy(self, scores: np.ndarray, bad: np.ndarray, unit: np.ndarray) -> str:
        """For rows that support no threshold: how many more units would, if those were like these."""
        present, unit = np.unique(unit, return_inverse=True)
        count, looser = len(present), "allow a higher rate or a lower confidence"
        have = f"They come from {count:,} independent unit{'s' * (count != 1)} (related frames or a group count as one)"
        least = max(count, self.fewest_units)
        floor = f", and this level needs at least {least:,}" * (count < least)
        test = replace(self, frames=self.frames[present])
        for total in (least, *(math.ceil(least * each) for each in _MULTIPLES)):
            if 0 < count < total and test._passes_with_copies(scores, bad, unit, total):
                return f"{have}{floor}. Label about {total - count:,} more, or {looser}."
        if count < least:
            return f"{have}{floor}. Label {least - count:,} more at the least, or {looser}."
        return f"{have}. Even {_MULTIPLES[-1]} times as many would not do, as the best rated fail too often: {looser}."

    def _passes_with_copies(self, scores: np.ndarray, bad: np.ndarray, unit: np.ndarray, total: int) -> bool:
        """Whether `total` units, made of copies of these, would support some threshold."""
        count = unit.max() + 1
        copies = -(-total // count)
        # The last copy is a part of the units, spread evenly over them.
        last = np.isin(unit, np.arange(rest := total - (copies - 1) * count) * count // rest)
        rows = np.concatenate([*[np.arange(len(unit))] * (copies - 1), np.flatnonzero(last)])
        numbers = unit[rows] + count * (np.arange(len(rows)) // len(unit))
        larger = replace(self, frames=np.tile(self.frames, copies))
        # Real units will scatter where copies do not, so the copies must pass with half of the risk to spare.
        return larger.largest_safe(scores[rows], bad[rows], numbers, tests=2) != KEEP_NONE


def p_value(excess: np.ndarray, rate: float, to_usual: np.ndarray | float = 1.0) -> float:
    """Against a positive mean: the chance that the units' sum, under exponential weights, is positive.

    One unseen unit joins them, which is worse than any seen. With one segment a unit and none false, this is the
    binomial test. `to_usual` scales each unit down to one of usual length.
    """
    unseen = max(excess.max(), -(excess * to_usual).min()) + 1 - 2 * rate
    return _chance_of_larger_sum(np.append(excess[excess > 0], max(unseen, 1 - rate)), -excess[excess < 0])


@kernel
def _chance_of_larger_sum(these: np.ndarray, those: np.ndarray) -> float:
    """P(sum of these * E > sum of those * E), each E exponential: two queues of memoryless waits, run side by side."""
    chance = np.zeros(len(those) + 1)
    chance[0] = 1
    for this in these:
        for j, that in enumerate(those):
            chance[j + 1] = (this * chance[j] + that * chance[j + 1]) / (this + that)
    return chance[-1]
