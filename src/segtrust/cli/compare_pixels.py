"""The pixel half of `segtrust compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from segtrust.cli.printing import print_table
from segtrust.metrics.words import percent

if TYPE_CHECKING:
    import pandas as pd

    from segtrust.data.dataset import Dataset

Methods = Annotated[
    list[str] | None,
    typer.Option(
        "--method",
        metavar="NAME",
        help="A pixel score to compare; repeat it for several: softmax, entropy, margin, logit, energy, temperature, "
        "ddu, p_error, or qipf with a scope and a read-out, such as qipf:patch:mode.",
    ),
]
TestEnsemble = Annotated[
    list[str] | None, typer.Option(metavar="DIR", help="Each ensemble member's outputs for the test frames.")
]
Plots = Annotated[Path | None, typer.Option(metavar="DIR", help="Write the pixel scores' curves and maps here.")]

_SHARES = {
    "auroc": "AUROC",
    "average_precision": "AP",
    "fpr95": "FPR95",
    "aurc": "AURC",
    "calibration_error": "ECE",
    "patch_accuracy": "PA",
    "patch_uncertainty": "PU",
    "pavpu": "PAvPU",
}


def run(
    dataset: "Dataset",
    test: "Dataset | None",
    methods: list[str] | None,
    bank: str | None,
    ensemble: list[str] | None,
    test_ensemble: list[str] | None,
    plots: Path | None,
) -> "pd.DataFrame":
    """The table of pixel scores. With `plots`, their figures are written to that folder."""
    from segtrust.studies.pixel_comparison import compare_methods

    found = compare_methods(
        dataset, test, methods or None, bank=bank, ensemble=ensemble or (), test_ensemble=test_ensemble or ()
    )
    if plots:
        from segtrust.report.plots import save

        save(found.curves_plot(), plots / "patch_curves.png")
        save(found.maps_plot(), plots / "segment_maps.png")
    return found.table


def show(table: "pd.DataFrame") -> None:
    """Print the table in two parts: for pixels, and for segment means."""
    for averaged, rows in table.groupby("averaged"):
        print(f"\nFinding wrong pixels, in percent, {'pixel by pixel' if averaged == 'pixels' else 'by segment means'}")
        print_table(
            ["method", *_SHARES.values(), "ms a frame", "s to fit"],
            (
                [row["method"], *(percent(row[name]) for name in _SHARES), *map(_time, row[["ms", "fit_seconds"]])]
                for _, row in rows.iterrows()
            ),
        )
    print("\nPA, PU and PAvPU are means over thresholds. Read them beside the constant, which tells nothing.")


def _time(value: float) -> str:
    return f"{value:.1f}" if value >= 0 else "n/a"
