"""The estimator's figures on `held`: python -m benchmarks.accuracy_segments WORKLOADS [NAME ...] [--model NAME]."""

import argparse
import time
from pathlib import Path

import segtrust


def folders(part: Path) -> list[Path]:
    return [part / name for name in ("outputs", "labels", "images")]


def report(workload: Path, model: str, frames: int | None, groups: str | None) -> None:
    fitting: list = folders(workload / "fit")
    if frames:
        files = [sorted(folder.iterdir()) for folder in fitting]
        fitting = [each[:: len(each) // frames][:frames] for each in files]
    start = time.perf_counter()
    estimator = segtrust.QualityEstimator(model).fit(*fitting, None if workload.name == "hippocampus" else 11, groups)
    print(
        f"{workload.name}, {model}, {estimator.validation['frames']} frames: fit in {time.perf_counter() - start:.0f} s"
    )
    outputs, labels, images = folders(workload / "held")
    for title, given in (("with images", images), ("without", None))[: 1 + (model == "default")]:
        evaluation = segtrust.evaluate(estimator, outputs, labels, given, resamples=0)
        metrics, large = evaluation.metrics, evaluation.metrics["per_size"][-1]
        figures = {name: metrics[name] for name in ("auroc", "r2", "calibration_error", "interval_coverage")}
        figures |= {
            "auroc from 50 px": large["auroc"],
            "r2 from 50 px": large["r2"],
        }
        print(f"  {title}:", ", ".join(f"{name} {value:.4f}" for name, value in figures.items() if value is not None))
        frame = metrics.get("foreground_dice", metrics["frame_miou"])
        print(
            "    frames:", ", ".join(f"{name} {value:.4f}" for name, value in frame.items() if isinstance(value, float))
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", type=Path)
    parser.add_argument("names", nargs="*", default=["strong", "weak", "hippocampus"])
    parser.add_argument("--model", action="append")
    parser.add_argument("--frames", type=int, help="fit on so many frames only")
    parser.add_argument("--groups", metavar="REGEX", help="as for fit, whose score is printed")
    arguments = parser.parse_args()
    for name in arguments.names:
        for model in arguments.model or ["default"]:
            report(arguments.workloads / name, model, arguments.frames, arguments.groups)
