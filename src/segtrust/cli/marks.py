"""segtrust marks"""

from typing import Annotated

import typer

from segtrust.cli import options
from segtrust.cli.printing import print_json


def marks(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="Where check or assess wrote the review page.")],
    file: Annotated[str, typer.Argument(metavar="MARKS", help="The marks.csv that the page exported.")],
    confidence: Annotated[
        float, typer.Option(metavar="P", help="How sure the interval is to hold the true share.")
    ] = 0.9,
    as_json: options.Json = False,
) -> None:
    """Estimate the share of false segments from a round of marks.

    It also turns each segment's score into a probability, in DIR/marked_segments.parquet.
    """
    from segtrust.batch.marks import estimate_from_marks

    summary = estimate_from_marks(folder, file, confidence)
    if as_json:
        print_json(summary.as_dict())
    else:
        print(summary)
