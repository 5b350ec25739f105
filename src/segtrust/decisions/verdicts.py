"""Pass or review, for each structure and each case, with a bound on the share of the passed that is below a Dice."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.decisions.history import History
from segtrust.decisions.risk import RiskTest, check_shares
from segtrust.io.names import printable
from segtrust.models.heads.means import dice_of

PASS, REVIEW = "pass", "review"
_STARTS = ((2, 0.25), (5, 0.25))
"""Cases are few, so testing also starts soon after the fewest rows that could pass at all."""
_log = logging.getLogger("segtrust")


class PassMark(NamedTuple):
    """The estimated Dice from which a structure or a case passes. `QualityEstimator.pass_mark` gives it.

    Attributes
    ----------
    min_dice, risk : float
        The promise: at most the share `risk` of the passed has a true Dice below `min_dice`.
    structure, case : float
        The least `dice_estimate` of a class in a frame, and the least `dice` of a frame, that pass. Infinite where
        the labelled frames cannot support the promise, so that all go to review.
    classes : tuple of int
        The classes that were predicted in the labelled frames. No other passes.

    Examples
    --------
    >>> mark = segtrust.load("model.segtrust").pass_mark(min_dice=0.6, risk=0.3)
    >>> mark.min_dice, mark.risk
    (0.6, 0.3)
    """

    min_dice: float
    risk: float
    structure: float
    case: float
    classes: tuple[int, ...]

    def of_structures(self, rows: Mapping[str, np.ndarray] | np.ndarray) -> np.ndarray:
        """Give a verdict for each row of a frame's class table. Unlike `Assessment.verdicts`, it does not heed drift.

        Parameters
        ----------
        rows : table
            With the columns `class`, `size` and `dice_estimate`.

        Returns
        -------
        numpy.ndarray
            For each row, "pass" or "review".

        Examples
        --------
        >>> estimator = segtrust.load("model.segtrust")
        >>> verdicts = estimator.pass_mark(0.6, risk=0.3).of_structures(estimator.assess("new/outputs/000.npy").classes)
        """
        passed = (rows["dice_estimate"] >= self.structure) & (rows["size"] > 0) & np.isin(rows["class"], self.classes)
        return np.where(passed, PASS, REVIEW)

    def of_case(self, dice: float) -> str:
        """Give the verdict for a frame. Unlike `Assessment.verdicts`, it does not heed drift.

        Parameters
        ----------
        dice : float
            The frame's estimated mean Dice.

        Returns
        -------
        str
            Either "pass" or "review".

        Examples
        --------
        >>> segtrust.load("model.segtrust").pass_mark(0.6, risk=0.3).of_case(0.5)
        'review'
        """
        return PASS if np.float32(dice) >= self.case else REVIEW


def pass_mark(
    history: History, min_dice: float, risk: float, confidence: float, class_names: Mapping[int, str]
) -> PassMark:
    """Calibrate structures and cases, each on their own. `class_names` has all classes but the background."""
    check_shares(min_dice=min_dice, risk=risk, confidence=confidence)
    frames, rows = history.frames, {name: each[history.classes["predicted"]] for name, each in history.classes.items()}
    levels = {
        "structures": (dice_of(rows["iou_estimate"]), dice_of(rows["iou"]), frames["unit"][rows["frame"]]),
        "cases": (frames["dice_estimate"], frames["dice"], frames["unit"]),
    }
    marks, refusals, lengths = [], [], np.bincount(frames["unit"])
    for name, (estimate, truth, unit) in levels.items():
        test, bad = _risk_test(estimate, truth, min_dice, risk, confidence, lengths), truth < np.float32(min_dice)
        # Many good rows would leave room in the risk for some that are expected to fail. Those never pass.
        marks.append(max(-test.largest_safe(-estimate, bad, unit), min_dice))
        if np.isinf(marks[-1]):
            refusals.append(
                f"{len(bad):,} labelled {name} cannot support at most {100 * risk:g}% of the passed below a Dice of "
                f"{min_dice:g} with {100 * confidence:g}% confidence. {test.remedy(-estimate, bad, unit)}"
            )
    if len(refusals) == len(levels):
        raise InputError(refusals[0])
    for refusal in refusals:
        _log.warning("%s Until then, all of them go to review.", refusal)
    known = tuple(np.unique(rows["class"]).tolist())
    if unknown := [printable(name) for index, name in class_names.items() if index not in known]:
        _log.warning("No labelled frame predicts these classes, so they always go to review: %s.", ", ".join(unknown))
    return PassMark(min_dice, risk, marks[0], marks[1], known)


def _risk_test(
    estimate: np.ndarray, truth: np.ndarray, min_dice: float, risk: float, confidence: float, frames: np.ndarray
) -> RiskTest:
    """The evidence is strongest where a row's own chance to fail equals the risk, which the usual errors tell."""
    margin = np.quantile(estimate - truth, 1 - risk) if len(truth) else 0.0
    fewest = np.ceil(np.log(1 - confidence) / np.log(1 - risk))
    return RiskTest(risk, confidence, fewest, -(min_dice + margin), _STARTS, frames)
