"""Label Studio's export "JSON", with brushes and polygons."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.io.brushes import decode_brush
from segtrust.io.drawings.shapes import Drawing, Shape, polygon

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_ADDRESS = re.compile(r"\.(png|jpe?g|bmp|webp|tiff?)\b", re.IGNORECASE)


def read_label_studio(tasks: list[Any], origin: str) -> Iterator[tuple[str, Drawing]]:
    """Each task's file name and its latest annotation. Tasks that nobody submitted are passed over."""
    for task in tasks:
        if "data" not in task:
            raise InputError(f"{origin}: these are not whole tasks. In Label Studio, export as JSON, not JSON-MIN.")
        submitted = [each for each in task.get("annotations", ()) if not each.get("was_cancelled")]
        if not submitted:
            continue
        latest = max(reversed(submitted), key=lambda each: each.get("updated_at") or "")
        name, results = _file_name(task["data"]), [each for each in latest["result"] if "original_width" in each]
        # An annotation without regions does not tell its size.
        predicted = [each for p in task.get("predictions", ()) if isinstance(p, dict) for each in p["result"]]
        if sized := [each for each in results + predicted if "original_width" in each]:
            size = int(sized[0]["original_height"]), int(sized[0]["original_width"])
            yield name, Drawing(f"{origin} ({name})", size, list(_shapes(results, size)))


def _shapes(results: list[dict[str, Any]], size: tuple[int, int]) -> Iterator[Shape]:
    # With a separate <Labels> tag, a region is two results of one id.
    regions: dict[Any, dict[str, Any]] = {}
    for number, result in enumerate(results):
        regions.setdefault(result.get("id", number), {}).update(result["value"])
    for value in regions.values():
        labels = value.get("brushlabels") or value.get("polygonlabels") or value.get("labels")
        if labels and "rle" in value:
            yield Shape(labels[0], decode_brush, np.array(value["rle"], np.uint8))
        elif labels and "points" in value:
            yield Shape(labels[0], polygon, np.multiply(value["points"], size[::-1]) / 100)


def _file_name(data: dict[str, Any]) -> str:
    if isinstance(data.get("frame"), str):  # The task is segtrust's own.
        return data["frame"] + ".png"
    addresses = [value for value in data.values() if isinstance(value, str) and _ADDRESS.search(value)]
    address = urlsplit(data.get("image") or addresses[0])
    path = parse_qs(address.query).get("d", [unquote(address.path)])[0]
    return without_upload_prefix(path) if "/upload/" in f"/{path}" else path.lstrip("/")


def without_upload_prefix(path: str) -> str:
    """Label Studio puts eight random characters before the name of a file that was uploaded."""
    return _UPLOAD_PREFIX.sub("", path.replace("\\", "/").rpartition("/")[2])
