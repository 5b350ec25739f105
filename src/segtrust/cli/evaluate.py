"""segtrust evaluate"""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from segtrust._runtime.errors import InputError
from segtrust.cli import network_options as network
from segtrust.cli import options
from segtrust.cli.frame_options import SideInputOptions
from segtrust.cli.printing import print_json, print_table
from segtrust.metrics.words import percent, with_interval

_TITLES = {
    "auroc": "AUROC",
    "average_precision": "avg. precision",
    "f1": "F1",
    "r2": "R²",
    "residual_error": "residual error",
    "calibration_error": "calibration error",
    "interval_coverage": "90% coverage",
}
_FRAME_TITLES = {"spearman": "Spearman", "absolute_error": "absolute error", "aurc": "area under risk-coverage"}
_STRUCTURE_TITLES = {
    "dice_error": "Dice, absolute error",
    "dice_coverage": "Dice, 90% coverage",
    "size_error": "size, relative error",
    "size_coverage": "size, 90% coverage",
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
    resamples: Annotated[
        int, typer.Option(min=0, help="Bootstrap resamples of whole units; 0 for no intervals.")
    ] = 500,
    seed: options.Seed = 0,
    backbone: options.StoredBackbone = None,
    device: network.Device = None,
    scheduler: options.Scheduler = None,
    *,
    frames: SideInputOptions,
) -> None:
    """Measure how right a model's estimates are.

    Give labelled frames that it was not fitted on. Those that it was are left out.
    """
    from segtrust._runtime.progress import showing
    from segtrust.estimator.quality_estimator import load
    from segtrust.studies import evaluation

    with showing():
        result = evaluation.evaluate(
            load(model, backbone),
            frames.inputs(outputs, labels, device),
            pixels=pixels,
            resamples=resamples,
            seed=seed,
            scheduler=scheduler,
        )
    if not result.metrics["frames"]:
        raise InputError("No frame is left to evaluate on. Give labelled frames that the model was not fitted on.")
    (print_json if as_json else _print)(result.metrics)
    if folder is not None:
        result.save(folder)


def _print(metrics: Mapping[str, Any]) -> None:
    print(
        f"{metrics['segments']:,} segments of {metrics['frames']:,} frames in {metrics['units']:,} independent units; "
        f"{metrics['false_segments']:,} are false."
    )
    if metrics["seen_frames"]:
        print(f"{metrics['seen_frames']:,} more frames are left out, as fit has seen them or near copies of them.")
    brackets = " Brackets hold 95% intervals over units." * any(metrics["frame_miou"]["intervals"].values())
    print(f"All figures are in percent.{brackets}\n")
    _print_beside(metrics, "segments", _TITLES, {"probability_": "highest probability"})
    for part, title in (("per_class", "class"), ("per_size", "size in pixels")):
        rows = [[row["name"], row["segments"], *(percent(row[name]) for name in _TITLES)] for row in metrics[part]]
        print()
        print_table([title, "segments", *_TITLES.values()], rows)
    for part, title, soft in (
        ("frame_miou", "frame mIoU", "soft IoU"),
        ("foreground_dice", "foreground Dice", "soft Dice"),
    ):
        if part in metrics:
            print()
            _print_beside(metrics[part], title, _FRAME_TITLES, {"soft_": soft, "entropy_": "mean entropy"})
    if "structures" in metrics:
        print()
        _print_beside(metrics["structures"], "classes of a frame", _STRUCTURE_TITLES, {"predicted_": "as predicted"})
    if missed := metrics.get("missed"):
        found = f" As many proposals find {percent(missed['found'])}% of them." if missed["objects"] else ""
        print(f"\nMissed objects: {missed['objects']:,}, where {missed['expected']:,.0f} were expected.{found}")
    repair = metrics["repair"]
    print(f"Repaired masks: mIoU {percent(repair['repaired_miou'])}, from {percent(repair['miou'])}.")
    if "pixels" in metrics:
        print()
        rows = [[title, percent(metrics["pixels"][name])] for name, title in _PIXEL_TITLES.items()]
        print_table(["pixels", "p_error"], rows)


def _print_beside(
    summary: Mapping[str, Any], title: str, rows: Mapping[str, str], baselines: Mapping[str, str]
) -> None:
    """`rows` are the metrics' titles by key, and `baselines` the baselines' titles by the prefix of their keys."""
    cells = [
        [label, *(with_interval(summary, key) if (key := each + name) in summary else "" for each in ("", *baselines))]
        for name, label in rows.items()
    ]
    print_table([title, "segtrust", *baselines.values()], cells)
