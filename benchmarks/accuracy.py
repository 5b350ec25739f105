"""The estimator's accuracy on all workloads, with and without the backbone, beside the strongest baselines.

python -m benchmarks.accuracy WORKLOADS MODELS [NAME ...] [--frames N] [--video] [--bank]

MODELS is a folder that keeps each fitted model and its figures, so that a run resumes.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

import segtrust
from benchmarks import workloads
from segtrust.metrics.pixels import PixelMetrics
from segtrust.pixels.softmax import softmax_maps

NAMES = ("strong", "aerial", "clothes", "defects", "heart", "polyps", "drive", "video")
FAMILIES = {"held": "familiar", "new": "unfamiliar"}
TABLES = {
    "false segments, AUROC": ("auroc", ("backbone", "plain", "boosting", "softmax")),
    "segment IoU, R²": ("r2", ("backbone", "plain", "boosting")),
    "frames, Spearman": ("spearman", ("backbone", "plain", "softmax")),
    "wrong pixels, average precision": ("pixels", ("backbone", "plain", "softmax")),
    "missed objects found": ("missed", ("backbone", "plain")),
    "mIoU gained by repair": ("repair", ("backbone", "plain")),
    "calibration error": ("calibration_error", ("backbone", "plain")),
}


def figures(estimator, frames, pixels):
    """Its own, and those of the baselines that need no fitting: the highest probability and soft IoU."""
    found = segtrust.evaluate(estimator, frames, pixels=pixels, resamples=0).metrics
    own = {name: found[name] for name in ("auroc", "r2", "calibration_error")} | {
        "spearman": found["frame_miou"]["spearman"],
        "pixels": found["pixels"]["average_precision"] if pixels else None,
        "missed": found["missed"]["found"],
        "repair": found["repair"]["repaired_miou"] - found["repair"]["miou"],
    }
    return own, {"auroc": found["probability_auroc"], "spearman": found["frame_miou"]["soft_spearman"]}


def softmax_precision(estimator, frames):
    metrics = PixelMetrics()
    for source in estimator._open(replace(frames, flips=False, video=False)):
        maps = softmax_maps(frame := source.load())
        metrics.add(maps.doubt, maps.predicted != frame.labels, frame.labels >= 0)
    return metrics.summary()["average_precision"]


def measure(root, name, models, frames=None, **options):
    """The figures of each part by method. With few `frames`, pixels are left out."""
    fitting = workloads.inputs(root, name, "fit")
    if frames:
        files = [sorted(folder.iterdir()) for folder in (fitting.outputs, fitting.labels, fitting.images)]
        chosen = np.linspace(0, len(files[0]) - 1, frames).round().astype(int)
        outputs, labels, images = ([each[i] for i in chosen] for each in files)
        fitting = replace(fitting, outputs=outputs, labels=labels, images=images)
    if not (file := Path(models, f"{name}.segtrust")).exists():
        segtrust.QualityEstimator().fit(fitting, backbone="dinov2", quiet=True, **options).save(file)
    advised, boosting = segtrust.load(file), segtrust.QualityEstimator("boosting").fit(fitting, quiet=True)
    found = {}
    for part in workloads.parts(root, name):
        tested, row = workloads.inputs(root, name, part), {}
        for method, estimator in (("backbone", advised), ("plain", advised.without()), ("boosting", boosting)):
            row[method], row["softmax"] = figures(estimator, tested, not frames and method != "boosting")
        row["softmax"]["pixels"] = None if frames else softmax_precision(advised, tested)
        found[f"{name}/{part}"] = row
    return found


def show(rows):
    for title, (figure, methods) in TABLES.items():
        print(f"\n| {title} | {' | '.join(methods)} |\n| --- |{' ---: |' * len(methods)}")
        for part, family in FAMILIES.items():
            table = {
                f"`{name}`": [row[method][figure] for method in methods]
                for name, row in rows.items()
                if name.endswith(part)
            }
            table |= {f"**{family}**": np.array(list(table.values()), float).mean(0)} if table else {}
            for name, values in table.items():
                print(f"| {name} | {' | '.join(f'{value:.1f}' for value in 100 * np.array(values, float))} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--frames", type=int, help="fit on so many frames only")
    parser.add_argument("--video", action="store_true", help="add the frame before as an opinion")
    parser.add_argument("--bank", action="store_true", help="let the read-out learn from the part `bank` too")
    arguments, rows = parser.parse_args(), {}
    arguments.models.mkdir(parents=True, exist_ok=True)
    for name in arguments.names:
        if not (file := arguments.models / f"{name}.json").exists():
            bank = {f"bank_{kind}": arguments.workloads / name / "bank" / kind for kind in ("images", "labels")}
            options = (bank if arguments.bank else {}) | {"video": arguments.video}
            file.write_text(
                json.dumps(measure(arguments.workloads, name, arguments.models, arguments.frames, **options))
            )
        rows |= json.loads(file.read_text())
    show(rows)


if __name__ == "__main__":
    main()
