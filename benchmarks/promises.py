"""Whether each promise holds on each workload: over many splits, as the saved model gives it, and under broken scores.

python -m benchmarks.promises WORKLOADS MODELS [NAME ...]

MODELS holds NAME.segtrust for each workload. One that is missing is fitted first.
"""

import logging
import sys
import tempfile
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import segtrust
from benchmarks import workloads
from segtrust.decisions.folder_drift import too_many_flagged
from segtrust.decisions.folder_miou import hidden_classes, miou_interval
from segtrust.decisions.guarantee import Calibration
from segtrust.decisions.history import History
from segtrust.decisions.verdicts import pass_mark
from segtrust.metrics.segments import spearman
from segtrust.models.heads.intervals import ClassIntervals
from segtrust.models.heads.means import dice_of

RATE, MIN_DICE, RISK, CONFIDENCE, SPLITS = 0.05, 0.7, 0.1, 0.9, 200
PROMISES = {
    "threshold": "5% false: broken in at most 10",
    "structures": "verdicts for structures: broken in at most 10",
    "cases": "verdicts for cases: broken in at most 10",
    "dice": "interval of Dice: covers 90",
    "size": "interval of size: covers 90",
    "folder": "interval of the folder's mIoU: covers 90",
    "alarms": "folders of 3 to 30 frames flagged: about 1",
}


def rows_of(owners, drawn):
    """The rows of the drawn owners, which may repeat, and the place in the draw that each row came with."""
    order = np.argsort(owners, kind="stable")
    starts, ends = (np.searchsorted(owners[order], drawn, side) for side in ("left", "right"))
    place = np.repeat(np.arange(len(drawn)), ends - starts)
    return order[np.arange(len(place)) + (ends - np.cumsum(ends - starts))[place]], place


class Population:
    """The units of `fit`, rated out of fold, and those of `held`, rated by the model."""

    def __init__(self, heads):
        names = ("unit", "classes", "p_false", "iou_estimate", "iou")
        segments, frames, classes, self.units, count = [], [], [], 0, 0
        for each in heads:
            calibration, history = each.calibration, each.history
            segments.append(
                {name: getattr(calibration, name) for name in names} | {"unit": calibration.unit + self.units}
            )
            frames.append(history.frames | {"unit": history.frames["unit"] + self.units})
            classes.append(history.classes | {"frame": history.classes["frame"] + count})
            self.units, count = self.units + calibration.units, count + len(history.frames["unit"])
        self.lengths = np.concatenate([each.calibration.frames for each in heads])
        self.segments, self.frames, self.classes = (
            {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
            for tables in (segments, frames, classes)
        )

    def calibration(self, drawn):
        rows, unit = rows_of(self.segments["unit"], drawn)
        return Calibration(
            **{name: column[rows] for name, column in self.segments.items()} | {"unit": unit},
            frames=self.lengths[drawn],
        )

    def history(self, drawn):
        frames, unit = rows_of(self.frames["unit"], drawn)
        rows, frame = rows_of(self.classes["frame"], frames)
        return History(
            {name: column[frames] for name, column in self.frames.items()} | {"unit": unit},
            {name: column[rows] for name, column in self.classes.items()} | {"frame": frame},
        )


def unless_refused(promise, *given):
    try:
        return promise(*given)
    except segtrust.InputError:
        return None


def broken(accepted, bad, rate):
    """NaN for a promise that was refused, and so accepts nothing."""
    return bad[accepted].mean() > rate if accepted.any() else np.nan


def folder_is_covered(history, folder, n_classes):
    rows, frames = folder.classes, len(folder.frames["unit"])
    shown = rows["union_estimate"] * rows["listed"]
    hits, union, true_hits, true_union = (
        np.bincount(rows["class"], each, n_classes)
        for each in (rows["iou_estimate"] * shown, shown, rows["iou"] * rows["union"], rows["union"])
    )
    predicted = np.unique(rows["class"][rows["predicted"]])
    counted = np.union1d(predicted, np.flatnonzero(hidden_classes(history, frames, n_classes)))
    low, high = miou_interval(history, (hits / union.clip(1))[counted].mean(), frames, frames, predicted)
    return low <= (true_hits[true_union > 0] / true_union[true_union > 0]).mean() <= high


def one_split(population, units, n_classes, rng):
    """Calibrate on as many units as `fit` had, drawn with replacement. Rates are those of the whole population."""
    drawn = rng.integers(population.units, size=units)
    history, segments, frames = population.history(drawn), population.segments, population.frames
    limit = unless_refused(population.calibration(drawn).threshold, RATE, CONFIDENCE)
    mark = unless_refused(pass_mark, history, MIN_DICE, RISK, CONFIDENCE, {})
    rows = {name: column[population.classes["predicted"]] for name, column in population.classes.items()}
    least = (mark.structure, mark.case) if mark else (np.inf, np.inf)
    intervals = ClassIntervals.fit(history.classes, history.frames["unit"][history.classes["frame"]])
    iou = intervals.of_iou(rows["iou_estimate"], rows["predicted"])
    size = intervals.of_size(rows["size_estimate"], rows["iou_estimate"], rows["predicted"], np.inf)
    folder = population.history(rng.integers(population.units, size=units // 2))
    return {
        "threshold": broken(segments["p_false"] <= (-1 if limit is None else limit), segments["iou"] == 0, RATE),
        "structures": broken(dice_of(rows["iou_estimate"]) >= least[0], dice_of(rows["iou"]) < MIN_DICE, RISK),
        "cases": broken(frames["dice_estimate"] >= least[1], frames["dice"] < MIN_DICE, RISK),
        "dice": ((iou[0] <= rows["iou"]) & (rows["iou"] <= iou[1])).mean(),
        "size": ((size[0] <= rows["true_size"]) & (rows["true_size"] <= size[1])).mean(),
        "folder": folder_is_covered(history, folder, n_classes),
    }


def is_drift(estimator, results):
    shift = estimator._fitted.heads.folder_drift.test((each.trait_offsets, each.blank) for each in results)
    return shift.score > 1 or too_many_flagged(sum(each.drifted for each in results), len(results))


def over_splits(estimator, held):
    """Each promise's outcome in percent of all splits, and in brackets how often it was refused."""
    heads, rng = [estimator._fitted.heads], np.random.default_rng(0)
    heads += [copy(estimator).calibrate(held)._fitted.heads] if held else []
    population, n_classes = Population(heads), estimator.conventions.n_classes
    table = pd.DataFrame(
        [one_split(population, heads[0].calibration.units, n_classes, rng) for _ in range(SPLITS)], dtype=float
    )
    cells = {name: f"{100 * column.fillna(0).mean():.0f}" for name, column in table.items()}
    for name in ("threshold", "structures", "cases"):
        cells[name] += f" ({100 * table[name].isna().mean():.0f})"
    if held:
        results = [estimator._assess_frame(source.load()) for source in estimator._open(held)]
        draws = (rng.permutation(len(results))[: rng.integers(3, 31)] for _ in range(SPLITS))
        cells["alarms"] = f"{100 * np.mean([is_drift(estimator, [results[i] for i in draw]) for draw in draws]):.0f}"
    return {title: cells.get(name, "") for name, title in PROMISES.items()}


def as_saved(estimator, inputs):
    """What `assess` gives on one part. A drifted folder's rates are those that `--despite-drift` would give."""
    threshold = unless_refused(estimator.threshold, RATE)
    mark = unless_refused(estimator.pass_mark, MIN_DICE, RISK)
    with tempfile.TemporaryDirectory() as folder:
        summary = segtrust.assess_folder(estimator, inputs, folder, pictures=0)
        segments, classes = (pd.read_parquet(Path(folder, f"{name}.parquet")) for name in ("segments", "frame_classes"))
        frames = pd.read_csv(Path(folder, "frames.csv"), dtype={"frame": str}).dropna(subset="true_miou")
    promised = frames.frame[summary.folder_drifted | ~frames.drifted]
    segments = segments[~segments.background & segments.iou.notna() & segments.frame.isin(promised)]
    classes = classes.dropna(subset="dice")
    good, predicted = classes.dice >= MIN_DICE, classes[classes["size"] > 0]
    shares = {
        "flagged": frames.drifted.mean(),
        "false among kept": np.nan,
        "true that are kept": np.nan,
        "bad among passed": np.nan,
        "good that pass": np.nan,
    }
    if threshold is not None:
        shares["false among kept"] = (segments.iou[segments.p_false <= threshold] == 0).mean()
        shares["true that are kept"] = (segments.p_false[segments.iou > 0] <= threshold).mean()
    if mark and (passed := (mark.of_structures(classes) == "pass") & classes.frame.isin(promised)).any():
        shares |= {"bad among passed": 1 - good[passed].mean(), "good that pass": passed[good].mean()}
    shares |= {
        "Dice covered": predicted.dice.between(predicted.dice_low, predicted.dice_high).mean(),
        "size covered": predicted.true_size.between(predicted.size_low, predicted.size_high).mean(),
        "mIoU": summary.miou,
        "true": summary.true_miou,
        "Spearman": spearman(frames.true_miou.to_numpy(), frames.miou.to_numpy()),
        "soft IoU": spearman(frames.true_miou.to_numpy(), frames.soft_iou.to_numpy()),
    }
    cells = {name: "refused" if np.isnan(share) else f"{100 * share:.1f}" for name, share in shares.items()}
    return {"units": estimator.validation["units"], "drift": "yes" if summary.folder_drifted else "no"} | cells


def when_broken(estimator, held):
    """Whether `held` counts as drift once its scores are tampered with. The classes are the two most segmented."""
    first, second = np.argsort(-np.bincount(estimator._fitted.heads.calibration.classes), kind="stable")[:2]
    swapped, found = np.arange(estimator.conventions.n_classes), {}
    swapped[[first, second]] = second, first
    lost = np.float32(1e4) * (np.arange(len(swapped)) == first)
    for source in estimator._open(replace(held, labels=None)):
        frame = source.load()
        logits = frame.scores.astype(np.float32) if frame.kind == "logits" else np.log(frame.scores + np.float32(1e-12))
        changes = {"logits doubled": 2 * logits, "channels swapped": logits[swapped], "class lost": (logits.T - lost).T}
        for name, scores in changes.items():
            found.setdefault(name, []).append(estimator._assess_frame(replace(frame, scores=scores, kind="logits")))
    return {name: "drift" if is_drift(estimator, results) else "missed" for name, results in found.items()}


def markdown(table):
    lines = [["", *table.columns], ["---", *["---:"] * table.shape[1]], *table.itertuples()]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines) + "\n"


def main(root, models, *names):
    logging.disable(logging.WARNING)
    splits, saved, tampered = {}, {}, {}
    for name in names or workloads.WORKLOADS:
        estimator = workloads.model(root, name, models)
        parts = {part: workloads.inputs(root, name, part) for part in workloads.parts(root, name)}
        splits[name] = over_splits(estimator, parts.get("held"))
        saved |= {f"{name}/{part}": as_saved(estimator, inputs) for part, inputs in parts.items()}
        if "held" in parts:
            tampered[name] = when_broken(estimator, parts["held"])
    print(*map(markdown, (pd.DataFrame(splits), pd.DataFrame(saved).T, pd.DataFrame(tampered))), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
