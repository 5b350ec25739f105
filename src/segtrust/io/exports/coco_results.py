"""The list of detections that pycocotools' `loadRes` takes."""

from collections.abc import Iterable, Sequence
from typing import Any

from segtrust.io.atomic import write_json_list
from segtrust.io.files import Location


def write_coco_results(path: Location, frames: Iterable[dict[str, Any]]) -> str:
    """Write the content of single frames' COCO files as results, with the image ids that `merge_coco` gives."""
    # With a bbox, `loadRes` would take a mask's area from it.
    results = (
        {"image_id": image_id, "file_name": frame["images"][0]["file_name"]}
        | {name: each[name] for name in ("segment", "category_id", "score")}
        | {"segmentation": each["segmentation"] | {"counts": _as_text(each["segmentation"]["counts"])}}
        for image_id, frame in enumerate(frames, 1)
        for each in frame["annotations"]
    )
    return write_json_list(path, results)


def _as_text(counts: Sequence[int]) -> str:
    """COCO's compressed runs: from the fourth on as differences, five bits to a character, with a bit for "more"."""
    characters = []
    for position, count in enumerate(counts):
        value, has_more = count - (counts[position - 2] if position > 2 else 0), True
        while has_more:
            value, low = divmod(value, 32)
            has_more = value != (-1 if low >= 16 else 0)  # The fifth bit of the last character is the sign.
            characters.append(ord("0") + low + 32 * has_more)
    return bytes(characters).decode()
