"""segtrust evaluate"""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from segtrust.cli import network_options as network
from segtrust.cli import options
from segtrust.cli.frame_options import FramesWithSideInputs
from segtrust.cli.printing import percent, print_json, print_table

_TITLES = {
    "auroc": "AUROC",
    "average_precision": "avg. precision",
    "f1": "F1",
    "r2": "R²",
    "residual_error": "residual error",
    "calibration_error": "calibration error",
    "interval_coverage": "90% coverage",
}
_PIXEL_TITLES = {name: _TITLES[name] for name in ("auroc", "average_precision", "calibration_error")} | {
    "fpr95": "FPR at 95% TPR",
    "aurc": "area under risk-coverage",
    "error_rate": "wrong pixels",
}


def evaluate(
    model: options.ModelFile,
    outputs: network.OutputsOrNetwork,
    labels: options.Labels,
    as_json: options.Json = False,
    folder: Annotated[
        str | None, typer.Option("--output", "-o", metavar="DIR", help="Write plots and tables here.")
    ] = None,
    pixels: Annotated[bool, typer.Option("--pixels", help="Also score each pixel's p_error.")] = False,
    resamples: Annotated[int, typer.Option(min=0, help="Bootstrap resamples of the frames; 0 for no intervals.")] = 500,
    seed: options.Seed = 0,
    device: network.Device = None,
    scheduler: options.Scheduler = None,
    *,
    frames: FramesWithSideInputs,
) -> None:
    """Measure how right a model's estimates are.

    Give labelled frames that it was not fitted on.
    """
    from segtrust._runtime.progress import showing
    from segtrust.estimator.quality_estimator import load
    from segtrust.studies import evaluation

    with showing():
        result = evaluation.evaluate(
            load(model),
            frames.inputs(outputs, labels, device),
            pixels=pixels,
            resamples=resamples,
            seed=seed,
            scheduler=scheduler,
        )
    (print_json if as_json else _print)(result.metrics)
    if folder is not None:
        result.save(folder)


def _print(metrics: Mapping[str, Any]) -> None:
    print(f"{metrics['segments']:,} segments of {metrics['frames']:,} frames; {metrics['false_segments']:,} are false.")
    brackets = " Brackets hold 95% intervals over frames." * any(metrics["intervals"].values())
    print(f"All figures are in percent.{brackets}\n")
    print_table(["segments", ""], [(title, _with_interval(metrics, name)) for name, title in _TITLES.items()])
    for part, title in (("per_class", "class"), ("per_size", "size in pixels")):
        rows = [[row["name"], row["segments"], *(percent(row[name]) for name in _TITLES)] for row in metrics[part]]
        print()
        print_table([title, "segments", *_TITLES.values()], rows)
    for part, title in (("frame_miou", "frame mIoU"), ("foreground_dice", "foreground Dice")):
        if part in metrics:
            rows = [
                [label, _with_interval(metrics[part], name), _with_interval(metrics[part], f"entropy_{name}")]
                for label, name in (("Spearman", "spearman"), ("absolute error", "absolute_error"))
            ]
            print()
            print_table([title, "segtrust", "mean entropy"], rows)
    if "pixels" in metrics:
        print()
        rows = [[title, percent(metrics["pixels"][name])] for name, title in _PIXEL_TITLES.items()]
        print_table(["pixels", "p_error"], rows)


def _with_interval(summary: Mapping[str, Any], name: str) -> str:
    interval = summary["intervals"][name]
    return percent(summary[name]) + (f" [{percent(interval[0]):>4}, {percent(interval[1]):>4}]" if interval else "")
