"""Results on standard output, as aligned text or as JSON."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from segtrust.io.names import printable


def print_table(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """The first column to the left and the others to the right. Nothing is wrapped, cut or read as markup."""
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    for name, *cells in lines:
        print(name.ljust(first), *map(str.rjust, cells, widths), sep="  ")


def print_json(result: Any) -> None:
    """NaN, which JSON lacks, becomes null."""
    print(json.dumps(json.loads(json.dumps(result), parse_constant=lambda _: None), indent=2))
