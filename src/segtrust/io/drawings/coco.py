"""COCO, as both CVAT and Label Studio export it: polygons, and masks as lists of runs."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.io.drawings.label_studio import without_upload_prefix
from segtrust.io.drawings.shapes import Drawing, Shape, Size, from_runs, polygon


def read_coco_drawings(content: dict[str, Any], origin: str) -> Iterator[tuple[str, Drawing]]:
    """Each image's file name and drawing."""
    labels = {each["id"]: each["name"] for each in content["categories"]}
    shapes: dict[Any, list[Shape]] = defaultdict(list)
    for annotation in content["annotations"]:
        label, outline = labels[annotation["category_id"]], annotation.get("segmentation") or []
        if isinstance(outline, list):
            shapes[annotation["image_id"]] += [Shape(label, polygon, np.array(each, float)) for each in outline]
        elif isinstance(outline["counts"], list):
            shapes[annotation["image_id"]].append(Shape(label, _mask, outline["counts"]))
        else:
            raise InputError(f"{origin}: its masks are compressed, which is not read. Export polygons or PNG masks.")
    is_label_studio = content.get("info", {}).get("contributor") == "Label Studio"
    for image in content["images"]:
        name = without_upload_prefix(image["file_name"]) if is_label_studio else image["file_name"]
        yield name, Drawing(f"{origin} ({name})", (int(image["height"]), int(image["width"])), shapes[image["id"]])


def _mask(runs: list[int], size: Size) -> np.ndarray:
    return from_runs(runs, size[::-1]).T
