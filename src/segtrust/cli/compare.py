"""segtrust compare"""

from typing import Annotated

import typer

from segtrust.cli import options
from segtrust.cli.printing import percent, print_json, print_table


def compare(
    outputs: options.Outputs,
    labels: options.Labels,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="NAME",
            help="A row of the table; repeat it. By default linear, boosting, LS:no-edges, LS and default.",
        ),
    ] = None,
    images: options.Images = None,
    ignore: options.Ignore = None,
    groups: options.Groups = None,
    test_outputs: Annotated[
        str | None, typer.Option(metavar="DIR", help="Score on these frames, not on the last fifth of the others.")
    ] = None,
    test_labels: Annotated[str | None, typer.Option(metavar="DIR", help="Their labels.")] = None,
    test_images: Annotated[str | None, typer.Option(metavar="DIR", help="Their images.")] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Train each model with this many seeds.")] = 5,
    classes: options.Classes = None,
    background: options.Background = None,
    layout: options.Layout = None,
    kind: options.Kind = None,
    size: options.Size = None,
    threshold: options.Threshold = None,
    device: Annotated[str, typer.Option(metavar="NAME", help="Where to train: cpu, cuda or cuda:1.")] = "cpu",
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Train several models on the same frames, and print each one's mean and deviation over seeds."""
    from segtrust.comparison import METRICS, MODELS, compare_models, open_sets
    from segtrust.progress import showing

    said = options.conventions(ignore, layout, kind, classes, background, size, threshold)
    with showing():
        datasets = open_sets((outputs, labels, images), (test_outputs, test_labels, test_images), said)
        rows = compare_models(*datasets, models or MODELS, groups, seeds, device, scheduler).to_dict("records")
    if as_json:
        print_json({"models": rows})
        return
    print_table(
        ["model", "AUROC (%)", "F1 (%)", "R² (%)", "collapsed runs", "failed seeds", "seconds"],
        (
            [row["model"]]
            + [f"{percent(row[metric], 2)} ± {percent(row[f'{metric}_std'], 2)}" for metric in METRICS]
            + [row["collapsed"], row["failed"], f"{row['seconds']:.1f}"]
            for row in rows
        ),
    )
