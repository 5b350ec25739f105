"""segtrust compare"""

from typing import Annotated, Any

import typer

from segtrust._runtime.errors import InputError
from segtrust.cli import compare_pixels, options, pixel_options
from segtrust.cli import network_options as network
from segtrust.cli.frame_options import FrameOptions
from segtrust.cli.printing import print_json, print_table
from segtrust.metrics.words import percent


def compare(
    outputs: network.OutputsOrNetwork,
    labels: options.Labels,
    segments: Annotated[bool, typer.Option("--segments", help="Compare segment models, as --model does.")] = False,
    pixels: Annotated[bool, typer.Option("--pixels", help="Compare pixel scores, as --method does.")] = False,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="NAME",
            help="A segment model; repeat it for several. By default linear, boosting, LS:no-edges, LS and default.",
        ),
    ] = None,
    methods: compare_pixels.Methods = None,
    test_outputs: Annotated[
        str | None, typer.Option(metavar="DIR", help="Score on these frames, not on the last fifth of the others.")
    ] = None,
    test_labels: Annotated[str | None, typer.Option(metavar="DIR", help="Their labels.")] = None,
    test_images: Annotated[str | None, typer.Option(metavar="DIR", help="Their images.")] = None,
    bank: pixel_options.Bank = None,
    ensemble: pixel_options.Ensemble = None,
    test_ensemble: compare_pixels.TestEnsemble = None,
    plots: compare_pixels.Plots = None,
    seeds: Annotated[int, typer.Option(min=1, help="Train each segment model with this many seeds.")] = 5,
    device: Annotated[
        str, typer.Option(metavar="NAME", help="Where segment models train: cpu, cuda or cuda:1.")
    ] = "cpu",
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    *,
    frames: FrameOptions,
) -> None:
    """Put segment models and pixel scores side by side on your frames.

    Options that belong to one of the two tables select it. Without any, both are printed.
    """
    from segtrust._runtime.progress import showing
    from segtrust.studies.comparison import MODELS, compare_models, gather_test_inputs, open_sets

    segments, pixels = segments or bool(models), any((pixels, methods, bank, ensemble, test_ensemble, plots))
    if scheduler and not (segments and not pixels):
        raise InputError("Only the segment models run on a cluster. Give --scheduler with --segments alone.")
    test = gather_test_inputs(test_outputs and frames.running.outputs(test_outputs), test_labels, test_images)
    datasets = open_sets(frames.inputs(outputs, labels), test)
    tables = {}
    if segments or not pixels:
        with showing():
            tables["models"] = compare_models(*datasets, models or MODELS, seeds, device, scheduler)
        if not as_json:
            _show(tables["models"])
    if pixels or not segments:
        with showing():
            tables["pixels"] = compare_pixels.run(*datasets, methods, bank, ensemble, test_ensemble, plots)
        if not as_json:
            compare_pixels.show(tables["pixels"])
    if as_json:
        print_json({name: table.to_dict("records") for name, table in tables.items()})


def _show(table: Any) -> None:
    print_table(
        ["model", "AUROC (%)", "F1 (%)", "R² (%)", "collapsed runs", "failed seeds", "seconds"],
        (
            [row["model"]]
            + [f"{percent(row[name], 2)} ± {percent(row[f'{name}_std'], 2)}" for name in ("auroc", "f1", "r2")]
            + [row["collapsed"], row["failed"], f"{row['seconds']:.1f}"]
            for row in table.to_dict("records")
        ),
    )
