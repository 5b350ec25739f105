"""CSV files in which text stays text."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from segtrust._runtime.errors import InputError
from segtrust.io.atomic import writing
from segtrust.io.files import on_disk

BOX_COLUMNS = {
    2: ("top", "left", "bottom", "right"),
    3: ("start_0", "start_1", "start_2", "stop_0", "stop_1", "stop_2"),
}
"""A box's first index along each axis, and then one past its last."""
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def _cell(value: Any) -> Any:
    """A value as it is written: no formula, floats to float32's precision, and nothing for NaN."""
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


def read_table(path: str, text_columns: Sequence[str], as_text: bool = False) -> Any:
    """A pandas table from what `write_csv` or the review page wrote. It must have the `text_columns`."""
    import pandas as pd

    def text(cell: str) -> str:
        return cell[1:] if _cell(cell[1:]) == cell else cell  # Without the apostrophe that guards a formula.

    with on_disk(path) as local:
        try:
            header = pd.read_csv(local, nrows=0).columns
            if lacking := [name for name in text_columns if name not in header]:
                raise ValueError(f"it has no column {lacking[0]}")
            return pd.read_csv(local, converters=dict.fromkeys(header if as_text else text_columns, text))
        except ValueError as error:
            raise InputError(f"{path}: this is not the table that segtrust wrote ({error}).") from error


def with_box_columns(table: Any, dimensions: int = 2) -> Any:
    """A pandas table with `BOX_COLUMNS` in place of its box. `dimensions` serves a table without rows."""
    boxes = table["box"].tolist()
    names = BOX_COLUMNS[len(boxes[0]) // 2 if boxes else dimensions]
    return table.drop(columns="box").assign(**{name: [box[i] for box in boxes] for i, name in enumerate(names)})
