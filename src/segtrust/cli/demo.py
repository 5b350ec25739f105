"""segtrust demo"""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

FOLDER = Path("segtrust-demo")


def demo(
    context: typer.Context,
    folder: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")] = FOLDER,
) -> None:
    """Try everything in a minute, on synthetic street scenes.

    The mistakes are those of a tiny network that is trained on the spot.
    """
    from segtrust._runtime.progress import showing
    from segtrust.demo.folder import CHECKED, MODEL, NOTICE, write_data

    print(NOTICE, flush=True)
    with showing():
        data = write_data(folder)
    model, labelled, new = folder / MODEL, data / "labelled", data / "new"

    def run(title: str, name: str, *given: str | Path) -> None:
        arguments = list(map(str, given))
        print(f"\n# {title}\n$ segtrust {name} {shlex.join(arguments)}", flush=True)
        commands: Any = context.find_root().command
        if status := commands.get_command(context, name).main(arguments, standalone_mode=False):
            raise typer.Exit(status)

    run(
        "Rank the network's segments with no labels and no model. Without --backbone none, it would download one.",
        *("check", new / "outputs", "--images", new / "images", "--classes", data / "classes.csv"),
        *("--backbone", "none", "-o", folder / CHECKED),
    )
    run(
        "Learn from labelled frames where the network goes wrong.",
        *("fit", labelled / "outputs", labelled / "labels", "--images", labelled / "images"),
        *("--classes", data / "classes.csv", "-o", model),
    )
    run(
        "Check the estimates on new frames.",
        *("evaluate", model, new / "outputs", new / "labels", "--images", new / "images"),
    )
    run(
        "Rate the new frames. This needs no labels: here they only add the truth to the page.",
        *("assess", model, new / "outputs", "--images", new / "images", "--labels", new / "labels", "-o", folder),
    )
    print(f"\nOpen {(folder / 'report.html').resolve().as_uri()} in a browser. Its scenes are synthetic.")
