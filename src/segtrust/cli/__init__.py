"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys
from typing import Annotated

import typer

from segtrust._runtime.errors import InputError
from segtrust.cli.assess import assess
from segtrust.cli.audit import audit
from segtrust.cli.check import check
from segtrust.cli.compare import compare
from segtrust.cli.demo import demo
from segtrust.cli.evaluate import evaluate
from segtrust.cli.fit import fit
from segtrust.cli.groups import with_groups
from segtrust.cli.info import info
from segtrust.cli.marks import marks
from segtrust.cli.predict import predict
from segtrust.cli.rank import rank
from segtrust.cli.search import search

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (demo, check, rank, predict, fit, info, assess, marks, evaluate, audit, compare, search):
    app.command()(with_groups(command))


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"segtrust {version('segtrust')}")
        raise typer.Exit


@app.callback()
def segtrust(
    threads: Annotated[int | None, typer.Option(min=1, help="Use at most this many threads.")] = None,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Which pixels, segments and frames of a semantic segmentation to trust, without labels."""
    from segtrust._runtime.parallel import set_threads

    set_threads(threads)


def main() -> None:
    try:
        app()
    except (InputError, OSError) as error:
        print(f"segtrust: {error}", file=sys.stderr)
        sys.exit(2)
