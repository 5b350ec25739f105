"""Whether the threshold keeps its promise, and how drift and the estimates behave on corrupted and dusk frames.

python -m benchmarks.accuracy_decisions guarantee WORKLOAD MODEL
python -m benchmarks.accuracy_decisions corruptions WORKLOAD MODEL NETWORK.onnx
python -m benchmarks.accuracy_decisions dusk WORKLOAD

WORKLOAD holds fit/ and held/, and MODEL was fitted on fit/ with its images.
"""

import logging
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import segtrust
from benchmarks.corruptions import CORRUPTIONS
from segtrust.decisions.cleaning import kept
from segtrust.decisions.guarantee import KEEP_NONE, Calibration
from segtrust.metrics.segments import auroc, r2
from segtrust.segments.graph import build_graph

RATE, SPLITS, DUSK = 0.05, 200, "0001TP"


def frames(estimator, part):
    return (source.load() for source in estimator.open(part / "outputs", part / "labels", part / "images"))


def has_target(result):
    return result.segments[~result.segments["background"] & result.segments["iou"].notna()]


def rated(estimator, part):
    """The judged segments of a part, with their frame as `unit`, and one minus their mean softmax."""
    tables = []
    for unit, frame in enumerate(frames(estimator, part)):
        graph, table = build_graph(frame), has_target(estimator.assess_frame(frame))
        tables.append(table.assign(unit=unit, softmax=1 - graph.probabilities[table.index, table["class"]]))
    return pd.concat(tables, ignore_index=True)


def threshold(table, score, units, **options):
    """From these units, which may repeat."""
    rows = table.groupby("unit").indices
    drawn = [rows.get(unit, np.zeros(0, int)) for unit in units]
    unit, chosen = np.repeat(range(len(units)), list(map(len, drawn))), table.iloc[np.concatenate(drawn)]
    columns = (chosen[name].to_numpy() for name in ("class", score, "iou_estimate", "iou"))
    try:
        return Calibration(unit, *columns, len(units)).threshold(RATE, **options)
    except segtrust.InputError:
        return KEEP_NONE


def outcome(table, score, limit, min_iou=None):
    """Whether the kept segments exceed the rate (in any class, for a dict), their rate, and the true ones kept."""
    chosen = table[kept(table.assign(p_false=table[score]), table["class"].max() + 1, limit)]
    false = chosen["iou"] < min_iou if min_iou else chosen["iou"] == 0
    worst = false.groupby(chosen["class"]).mean().max() if isinstance(limit, dict) else false.mean()
    return worst > RATE, false.mean(), (~false).sum() / table["unit"].nunique()


def splits(table, score, per_class=False, min_iou=None):
    """Calibrate on a random half and test on the other; and on a resample, for which all frames are the truth."""
    rng, count, rows = np.random.default_rng(0), table["unit"].max() + 1, []
    for _ in range(SPLITS):
        half, drawn = rng.permutation(count)[: count // 2], rng.integers(count, size=count // 2)
        limits = [threshold(table, score, units, per_class=per_class, min_iou=min_iou) for units in (half, drawn)]
        other_half = outcome(table[~table["unit"].isin(half)], score, limits[0], min_iou)
        rows.append((*other_half, outcome(table, score, limits[1], min_iou)[0], limits[0] == KEEP_NONE))
    return pd.DataFrame(rows, columns=["exceed", "rate", "true kept a frame", "resamples exceed", "refused"]).mean()


def guarantee(workload, model):
    logging.disable(logging.WARNING)
    estimator = segtrust.load(model)
    fit, held = (rated(estimator, Path(workload, part)) for part in ("fit", "held"))
    fit["p_false"] = estimator.fitted.calibration.p_false
    for name, table in (("fit, scored out of fold", fit), ("held", held)):
        rows = {"p_false": splits(table, "p_false"), "mean softmax": splits(table, "softmax")}
        rows |= {"per class": splits(table, "p_false", True), "IoU of 0.5": splits(table, "p_false", min_iou=0.5)}
        print(f"{SPLITS} splits of {name}\n{pd.DataFrame(rows).T.round(3)}\n", flush=True)
    print("From all of fit to held: exceeds, rate, true kept a frame")
    everything = range(fit["unit"].max() + 1)
    for score, options in (
        ("p_false", {}),
        ("softmax", {}),
        ("p_false", {"per_class": True}),
        ("p_false", {"min_iou": 0.5}),
    ):
        limit = threshold(fit, score, everything, **options)
        print(score, options, np.round(outcome(held, score, limit, options.get("min_iou")), 3), limit)


def observe(estimator, frame):
    result = estimator.assess_frame(frame)
    blind = estimator.assess_frame(replace(frame, image=None))
    numbers = {"flagged": result.drifted, "without image": blind.drifted, "mIoU": result.true_miou}
    return numbers | {"estimated": result.miou, "segments": has_target(result)[["p_false", "iou_estimate", "iou"]]}


def summarise(observed, limit):
    table = pd.DataFrame(observed)
    p_false, estimate, iou = pd.concat(list(table.pop("segments"))).to_numpy().T
    scores = {"mIoU error": (table["mIoU"] - table["estimated"]).abs().mean(), "AUROC": auroc(iou == 0, p_false)}
    scores |= {"R²": r2(iou, estimate), "false among kept": (iou[p_false <= limit] == 0).mean()}
    return dict(100 * table.mean()) | {name: 100 * score for name, score in scores.items()}


def report(cases, estimator):
    rows = {name: summarise(observed, estimator.threshold(RATE)) for name, observed in cases.items()}
    print(pd.DataFrame(rows).T.round(1).to_string())


def corruptions(workload, model, network):
    estimator, run, cases, hurt = segtrust.load(model), segtrust.Network(network), {"clean": []}, []
    for number, frame in enumerate(frames(estimator, Path(workload, "held"))):
        cases["clean"].append(clean := observe(estimator, frame))
        for name, corrupt in CORRUPTIONS.items() if number % 2 == 0 else ():
            for severity in (1, 3, 5):
                image = corrupt(frame.image, severity, number)
                seen = observe(estimator, replace(frame, scores=run(image), image=image))
                cases.setdefault(f"{name} {severity}", []).append(seen)
                if clean["mIoU"] - seen["mIoU"] > 0.15:
                    hurt.append((name, seen["flagged"], seen["without image"]))
    report(cases, estimator)
    table = pd.DataFrame(hurt, columns=["corruption", "flagged", "without image"])
    print("Frames that lost over 15 points of mIoU", table.groupby("corruption").agg(["sum", "size"]), sep="\n")


def dusk(workload):
    def files(parts, at_dusk):
        folders = ([Path(workload, part, kind) for part in parts] for kind in ("outputs", "labels", "images"))
        return [
            sorted(file for folder in each for file in folder.iterdir() if file.name.startswith(DUSK) == at_dusk)
            for each in folders
        ]

    estimator = segtrust.QualityEstimator().fit(*files(["fit"], False), ignore=11, quiet=True)
    cases = {"daylight of held": files(["held"], False), "dusk": files(["fit", "held"], True)}
    report(
        {name: [observe(estimator, s.load()) for s in estimator.open(*paths)] for name, paths in cases.items()},
        estimator,
    )


if __name__ == "__main__":
    {"guarantee": guarantee, "corruptions": corruptions, "dusk": dusk}[sys.argv[1]](*sys.argv[2:])
