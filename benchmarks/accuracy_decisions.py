"""How drift and the estimates behave on corrupted and dusk frames.

python -m benchmarks.accuracy_decisions corruptions WORKLOAD MODEL NETWORK.onnx
python -m benchmarks.accuracy_decisions dusk WORKLOAD

WORKLOAD holds fit/ and held/, and MODEL was fitted on fit/ with its images.
"""

import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd

import segtrust
from benchmarks.corruptions import CORRUPTIONS
from segtrust.metrics.segments import auroc, r2

RATE, DUSK = 0.05, "0001TP"


def frames(estimator, part):
    return (
        source.load() for source in estimator._open(segtrust.Inputs(part / "outputs", part / "labels", part / "images"))
    )


def has_target(result):
    return result.segments[~result.segments["background"] & result.segments["iou"].notna()]


def observe(estimator, frame):
    result = estimator._assess_frame(frame)
    blind = estimator._assess_frame(replace(frame, image=None))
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
        {
            name: [observe(estimator, s.load()) for s in estimator._open(segtrust.Inputs(*paths))]
            for name, paths in cases.items()
        },
        estimator,
    )


if __name__ == "__main__":
    {"corruptions": corruptions, "dusk": dusk}[sys.argv[1]](*sys.argv[2:])
