"""CSV files in which text stays text."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from segtrust.io.atomic import writing

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else value
    if isinstance(value, float):
        return f"{value:.7g}" if value == value else ""
    return value


def write_csv(path: str | Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Stream rows to a file. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with writing(path) as temporary, open(temporary, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)


def write_table(path: str | Path, table: Any) -> None:
    """`write_csv` for a pandas table, without its index."""
    write_csv(path, list(table.columns), table.itertuples(index=False))
