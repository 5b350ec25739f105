"""segtrust search"""

from typing import Annotated

import typer

from segtrust.cli import network_options as network
from segtrust.cli import options, pixel_options
from segtrust.cli.frame_options import FrameOptions


def search(
    outputs: network.OutputsOrNetwork,
    labels: options.Labels,
    folder: Annotated[
        str, typer.Option("--output", "-o", metavar="DIR", help="For the study and its plot. A search there resumes.")
    ],
    task: Annotated[str, typer.Option(metavar="p_false|iou", help="Rank by this task's AUROC or R².")] = "p_false",
    trials: Annotated[int, typer.Option(min=1, help="Stop when the study has this many trials.")] = 50,
    epochs: Annotated[int, typer.Option(min=1, help="The epochs of a trial that is not pruned.")] = 200,
    seed: options.Seed = 0,
    heatmaps: pixel_options.Heatmaps = None,
    device: Annotated[str, typer.Option(metavar="NAME", help="Where to train: cpu, cuda or cuda:1.")] = "cpu",
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    *,
    frames: FrameOptions,
) -> None:
    """Find the best of the graph paper's architectures for your data.

    The winner is a value for `fit --model`.
    """
    from segtrust._runtime.errors import import_extra
    from segtrust._runtime.progress import showing
    from segtrust.cli.printing import print_json, print_table
    from segtrust.metrics.words import percent
    from segtrust.studies import searching

    optuna = import_extra("optuna", "search")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with showing():
        table = searching.search(
            frames.inputs(outputs, labels),
            None,
            folder,
            task=task,
            trials=trials,
            epochs=epochs,
            seed=seed,
            heatmaps=pixel_options.parse_heatmaps(heatmaps),
            device=device,
            scheduler=scheduler,
        )
    if as_json:
        print_json({"model": table.spec[0], "score": table.score[0], "trials": table.to_dict("records")})
        return
    best = table[table.outcome == "complete"].head(5)
    print_table(["model", f"{searching.SCORE_NAMES[task]} (%)"], zip(best.spec, map(percent, best.score), strict=True))
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in table.outcome.value_counts().items())
    print(f"Trials: {outcomes}. Wrote trials.csv and search.png to {folder}")
    print(f"Fit the winner with: --model {table.spec[0]}")
