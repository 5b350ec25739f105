"""A round of marks: which segments to show, and what their marks say about all the others."""

from typing import NamedTuple

import numpy as np

from segtrust._learn.logistic import fit_logistic, log_odds, sigmoid
from segtrust._runtime.errors import InputError

ROUND_SIZE = 100
"""About ten minutes of marking, for an interval of ±9 points at worst."""
_GIVEN_UP = 5
"""So many unmarked draws in a row end the round. Later marks were made outside it, by choice."""
_PRIOR, _L2_PENALTY = np.array([0.0, 1.0]), np.array([0.3, 2.0])
"""The score starts out as its own probability. The penalties only keep a few marks from giving a step."""
_FLOOR = 0.01  # A hundred marks cannot tell smaller probabilities apart.


class FalseRate(NamedTuple):
    """The share of false segments, and its interval."""

    rate: float
    low: float
    high: float
    marked: int
    skipped: int
    """Draws that were passed over. The interval holds whichever way they would have gone."""


def draw_ranks(population: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draw one segment from each of `size` equal strata of the ranking, and shuffle them.

    Every segment is equally likely, so the marks need no weights, and a round may stop anywhere. A segment on the
    border of two strata can come twice.

    Parameters
    ----------
    population : int
        How many segments there are. All are taken if they are no more than `size`.
    size : int
    rng : numpy.random.Generator

    Returns
    -------
    numpy.ndarray
        Places in the ranking, in the order in which they are to be shown.
    """
    if population <= size:
        return rng.permutation(population)
    return (rng.permutation(size) * population + rng.integers(population, size=size)) // size


def reached(is_false: np.ndarray) -> np.ndarray:
    """The beginning of a round, as far as it was worked through. `is_false` is 1, 0, or NaN without a mark."""
    marked = np.append(-1, np.flatnonzero(~np.isnan(is_false)))
    gap_follows = np.diff(marked, append=np.inf) > _GIVEN_UP
    return is_false[: marked[gap_follows.argmax()] + 1]


def false_rate(is_false: np.ndarray, population: int, confidence: float = 0.9) -> FalseRate:
    """Estimate the share of false segments from a round's marks.

    The count of false draws is a sum of independent trials whose chances average to that share. By Hoeffding's theorem
    its tails are no heavier than a binomial's, so Clopper and Pearson's interval holds, whatever the scores are worth.

    Parameters
    ----------
    is_false : numpy.ndarray
        For each draw in its order: 1 if it was rejected, 0 if accepted, and NaN if it has no mark.
    population : int
        How many segments were drawn from.
    confidence : float

    Returns
    -------
    FalseRate
    """
    if not 0.5 <= confidence < 1:
        raise InputError(f"confidence must be at least 0.5 and below 1, not {confidence:g}.")
    is_census, is_false = len(is_false) == population, reached(is_false)
    count, false, skipped = len(is_false), int(np.nansum(is_false)), int(np.isnan(is_false).sum())
    if not count:
        raise InputError("The round's first segments have no marks. On the page, start the round, and export again.")
    if is_census and count == population:
        low, high = false / count, (false + skipped) / count
    else:
        risk = (1 - confidence) / 2
        low, high = _lower_bound(false, count, risk), 1 - _lower_bound(count - false - skipped, count, risk)
    return FalseRate(false / (count - skipped), low, high, count - skipped, skipped)


def _lower_bound(successes: int, trials: int, risk: float) -> float:
    """Clopper and Pearson's lower bound on the chance of a success."""
    from scipy.special import betaincinv

    # The theorem does not cover a single success. Markov's inequality does.
    return successes * risk / trials if successes < 2 else float(betaincinv(successes, trials - successes + 1, risk))


def calibrated(scores: np.ndarray, drawn_scores: np.ndarray, is_false: np.ndarray) -> np.ndarray:
    """Turn scores into probabilities of being false, by a logistic curve through a round's marks.

    Parameters
    ----------
    scores : numpy.ndarray
        From 0 to 1; higher is worse.
    drawn_scores, is_false : numpy.ndarray
        Each draw's score, and its mark as for `false_rate`.

    Returns
    -------
    numpy.ndarray
        A probability for each of `scores`. It never falls as the score rises.
    """
    marked = np.flatnonzero(~np.isnan(reached(is_false)))
    drawn = log_odds(drawn_scores[marked].astype(float), _FLOOR)
    rows, targets = np.column_stack([np.ones(len(marked)), drawn]), is_false[marked]
    intercept, slope = fit_logistic(rows, targets, _PRIOR, _L2_PENALTY)
    if slope <= 0:
        return np.full(len(scores), targets.mean())
    return sigmoid(intercept + slope * log_odds(scores.astype(float), _FLOOR))
