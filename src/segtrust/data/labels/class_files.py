"""A class table's rows, from CSV as spreadsheets save it, or from the JSON that other tools write."""

import csv
import io
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from segtrust._runtime.errors import InputError
from segtrust.io.files import Location, on_disk, split_suffix

# Headings without case, spaces or punctuation, the most telling first.
_HEADINGS = {
    "name": ("name", "classname", "labelname", "categoryname", "classnames", "names", "class", "label", "category"),
    "id": ("id", "labelid", "classid", "value", "pixelvalue", "labelvalue", "index", "idx", "code", "class", "label"),
    "channel": ("channel", "trainid"),
    "colour": ("colour", "color", "rgb", "hex", "hexcolor", "hexcolour", "colorhex", "colourhex"),
    "red": ("r", "red"),
    "green": ("g", "green"),
    "blue": ("b", "blue"),
    "ignore": ("ignore", "ignoreineval", "ignored"),
}
_YES, _NO = ("1", "true", "yes", "y", "x"), ("", "0", "false", "no", "n")
_WHOLE_NUMBER = re.compile(r"'?([+-]?\d{1,9})([.,]0{1,2})?")
_MAX_CHARACTERS = 2**24
"""No more is read, in case some large file was named by mistake."""
_MOST_TITLE_ROWS = 20
_CVAT_HEADING = "# label:color_rgb"


class Row(NamedTuple):
    """One line of a class table. What it does not say is None."""

    name: str
    id: int | None
    channel: int | None
    """-1 for unlabelled."""
    colour: tuple[int, ...] | None
    region: tuple[int, ...] | None = None
    """The label values in one of nnU-Net's regions."""


def read_rows(path: Location) -> list[Row]:
    """The rows of a JSON file, of CVAT's labelmap.txt, or of any other text as CSV."""
    try:
        with on_disk(path) as local, open(local, encoding="utf-8-sig", newline="") as file:
            text = file.read(_MAX_CHARACTERS)
        if split_suffix(str(path))[1] != ".json":
            records = _cvat_records(text) if text.lstrip().startswith(_CVAT_HEADING) else _csv_records(text)
        elif isinstance(content := json.loads(text), dict) and content.get("regions_class_order"):
            return _region_rows(content["labels"])
        else:
            records = _json_records(content)
        return [_row(cells, place) for place, cells in records]
    except UnicodeDecodeError:
        raise InputError(f"{path}: the class table is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, csv.Error, RecursionError) as error:
        raise InputError(f"{path}: {error}") from error


def _column_positions(headings: list[Any]) -> dict[str, int]:
    """Where each known column is."""
    plain = [re.sub(r"[\W_]", "", str(heading).casefold()) for heading in headings]
    columns: dict[str, int] = {}
    for column, spellings in _HEADINGS.items():
        found = [s for s in spellings if s in plain and plain.index(s) not in columns.values()]
        if found and plain.count(found[0]) > 1:
            raise ValueError(f"two columns are called {found[0]}. Keep one.")
        if found:
            columns[column] = plain.index(found[0])
    return columns


def _csv_records(text: str) -> list[tuple[str, dict[str, Any]]]:
    # The heading row may stand below a title. Of all rows and separators, it shows the most known columns.
    tables = [list(csv.reader(io.StringIO(text, newline=""), delimiter=d, skipinitialspace=True)) for d in ",;\t|"]
    starts = [(_column_positions(row), rows, n) for rows in tables for n, row in enumerate(rows[:_MOST_TITLE_ROWS], 1)]
    starts = [start for start in starts if "name" in start[0]]
    if not starts:
        if re.search(r"[,;\t|\0]", text):
            raise ValueError("no column is called name. The headings are name, and as needed id, r, g, b and ignore.")
        starts = [({"name": 0}, tables[0], 0)]  # A plain list of names.
    columns, rows, start = max(starts, key=lambda start: len(start[0]))
    records = []
    for number, row in enumerate(rows[start:], start + 1):
        if start and any(map(str.strip, row[len(rows[start - 1]) :])):
            raise ValueError(
                f"row {number} has more cells than there are headings. Put quotes round a cell with commas."
            )
        if "".join(row).strip():
            records.append((f"row {number}", {c: row[i] if i < len(row) else "" for c, i in columns.items()}))
    return records


def _cvat_records(text: str) -> list[tuple[str, dict[str, Any]]]:
    """CVAT's labelmap.txt, with a line name:r,g,b:parts:actions for each class."""
    lines = [(number, line.rsplit(":", 3)) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    return [
        (f"line {number}", dict(zip(("name", "colour"), cells, strict=False)))
        for number, cells in lines
        if not cells[0].lstrip().startswith("#")
    ]


def _region_rows(labels: Mapping[str, Any]) -> list[Row]:
    """nnU-Net's labels, of which all but the background and the ignored one are regions: a value, or a list."""
    rows = []
    for name, given in labels.items():
        values = tuple(map(int, given if isinstance(given, list) else [given]))
        row = _row({"name": name, "id": values[0], "ignore": name == "ignore"}, f"label {name!r:.40}")
        rows.append(row if name == "ignore" or values == (0,) else row._replace(region=values))
    return rows


def _json_records(content: Any) -> list[tuple[str, dict[str, Any]]]:
    for key in ("id2label", "labels", "classes", "categories"):  # Hugging Face, nnU-Net, plain, COCO.
        if isinstance(content, dict) and isinstance(content.get(key), dict | list):
            content = content[key]
    if isinstance(content, dict):
        content = [_json_entry(key, value) for key, value in content.items()]
    if not isinstance(content, list):
        raise ValueError("a class table is a list of names or of objects, or maps ids to names.")
    entries = [entry if isinstance(entry, dict) else {"name": entry} for entry in content]
    return [
        (f"entry {number}", {column: list(entry.values())[i] for column, i in _column_positions(list(entry)).items()})
        for number, entry in enumerate(entries, 1)
    ]


def _json_entry(key: str, value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {"id" if _WHOLE_NUMBER.fullmatch(key) else "name": key} | value
    if isinstance(value, str) and _WHOLE_NUMBER.fullmatch(key):
        return {"id": key, "name": value}
    if isinstance(value, list) or str(value).startswith("#"):
        return {"name": key, "colour": value}
    return {"name": key, "id": value, "ignore": key == "ignore"}


def _row(cells: Mapping[str, Any], place: str) -> Row:
    def text(column: str) -> str:
        return "" if cells.get(column) is None else str(cells[column]).strip()

    def number(column: str) -> int | None:
        if column not in cells:
            return None
        if not (match := _WHOLE_NUMBER.fullmatch(text(column).replace("−", "-"))):
            raise ValueError(f"{place}: {column} must be a whole number, not {text(column)!r:.40}.")
        return int(match[1])

    name = " ".join(text("name").split())
    if not name or re.search(r"[\x00-\x1f\ud800-\udfff]", name):
        raise ValueError(f"{place} has no readable name.")
    if (ignore := text("ignore").casefold()) not in _YES + _NO:
        raise ValueError(f"{place}: ignore must be yes or no, not {text('ignore')!r:.40}.")
    if name == "__ignore__":  # labelme lists it first, but gives it no value.
        ignore = _YES[0]
    channel = number("channel") if text("channel") or ignore not in _YES else None
    bands = " ".join(str(number(band)) for band in ("red", "green", "blue") if text(band))
    colour = _colour(text("colour") or bands, place)
    return Row(name, number("id"), -1 if ignore in _YES else channel, colour)


def _colour(text: str, place: str) -> tuple[int, ...] | None:
    if not text:
        return None
    if match := re.fullmatch(r"(?:#|0x)?([0-9a-fA-F]{6})", text):
        return tuple(bytes.fromhex(match[1]))
    match = re.fullmatch(r"(?:rgb)?[(\[]? *(\d+)[,; ]+(\d+)[,; ]+(\d+) *[)\]]?", text)
    if not match or max(map(int, match.groups())) > 255:
        raise ValueError(f"{place}: a colour is #rrggbb or three numbers from 0 to 255, not {text!r:.40}.")
    return tuple(map(int, match.groups()))
