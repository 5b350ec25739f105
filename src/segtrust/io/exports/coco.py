"""Segments as COCO's run-length masks."""

import json
import os
from collections.abc import Iterable, Sequence
from itertools import starmap
from typing import TYPE_CHECKING, Any

import numpy as np

from segtrust.io.atomic import writing
from segtrust.io.exports.segments import check_flat, records
from segtrust.io.files import Location, read_bytes

if TYPE_CHECKING:
    import pandas as pd


def write_coco(
    path: Location, frames: Iterable[tuple[str, np.ndarray, "pd.DataFrame"]], class_names: Sequence[str]
) -> str:
    """One COCO file for any number of (image's file name, segment map, segments), which are taken one at a time.

    `segments` needs `id`, `class` (a number) and `p_false` or `suspicion`. An annotation's `score` is 1 minus that,
    and it carries the other columns too.
    """
    categories = [{"id": c, "name": name} for c, name in enumerate(class_names)]

    def of_frame(name: str, segment_map: np.ndarray, segments: "pd.DataFrame") -> dict[str, Any]:
        check_flat(segment_map, "COCO")
        image = {"file_name": name, "height": len(segment_map), "width": segment_map.shape[1]}
        return {"annotations": _annotations(segment_map, segments), "images": [image], "categories": categories}

    return _write_joined(path, starmap(of_frame, frames))


def merge_coco(path: Location, files: Iterable[str]) -> str:
    """One COCO file from those of single frames."""
    return _write_joined(path, map(read_coco, files))


def read_coco(file: str) -> dict[str, Any]:
    """The content of one of those files."""
    return json.loads(read_bytes(file))


def _write_joined(path: Location, frames: Iterable[dict[str, Any]]) -> str:
    """Stream the frames into one file, and number their images and annotations."""
    images, categories, count = [], [], 0
    with writing(path) as temporary, open(temporary, "w", encoding="utf-8") as file:
        file.write('{"annotations": [')
        for image_id, frame in enumerate(frames, 1):
            images.append(frame["images"][0] | {"id": image_id})
            categories = frame["categories"]
            for annotation in frame["annotations"]:
                count += 1
                file.write("," * (count > 1) + json.dumps(annotation | {"id": count, "image_id": image_id}))
        file.write("], " + json.dumps({"images": images, "categories": categories, "info": {}, "licenses": []})[1:])
    return os.fspath(path)


def _annotations(segment_map: np.ndarray, segments: "pd.DataFrame") -> Iterable[dict[str, Any]]:
    """Each segment with its run lengths down the columns, from one pass over the map."""
    flat, height = segment_map.ravel(order="F"), len(segment_map)
    starts = np.flatnonzero(np.diff(flat, prepend=flat[0] - 1))
    order = np.argsort(flat[starts], kind="stable")
    runs, owners = np.column_stack([starts, np.append(starts[1:], flat.size)])[order], flat[starts][order]
    firsts, lasts = (np.searchsorted(owners, segments["id"].to_numpy(), side) for side in ("left", "right"))
    for record, first, last in zip(records(segments), firsts, lasts, strict=True):
        own = runs[first:last]
        (left, top), (right, bottom) = np.divmod(own[:, 0], height), np.divmod(own[:, 1] - 1, height)
        # A run that goes on in the next column touches both the bottom and the top.
        y0, y1 = (0, height - 1) if (left < right).any() else (int(top.min()), int(bottom.max()))
        counts = np.diff(own.ravel(), prepend=0, append=flat.size).tolist()
        yield {name: value for name, value in record.items() if name not in ("class", "box")} | {
            "segment": record["id"],
            "category_id": record["class"],
            "segmentation": {"size": segment_map.shape, "counts": counts if counts[-1] else counts[:-1]},
            "area": sum(counts[1::2]),
            "bbox": [int(left[0]), y0, int(right[-1] - left[0]) + 1, y1 - y0 + 1],
            "iscrowd": 0,
            "score": 1 - record["p_false" if "p_false" in record else "suspicion"],
        }
