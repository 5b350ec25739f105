"""Tasks for Label Studio with brush masks as predictions, and their labelling config."""

import os
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from segtrust.io.atomic import write_json_list, writing
from segtrust.io.brushes import encode_brush
from segtrust.io.exports.rated import DOUBTFUL, Legend, Piece, RatedFrame, hex_colour, run_lengths
from segtrust.io.files import Location, is_url

MOST_REGIONS = 30
"""A brush mask has its whole image's size. So only so many findings stand alone, and the others join their class."""


def label_studio_part(frame: RatedFrame) -> dict[str, Any]:
    """One frame's task. In Label Studio, a higher score is better."""
    (height, width), labels, doubt, results = frame.mask.shape, frame.legend.labels(), frame.legend.doubt, []
    for number, piece in enumerate(frame.pieces(MOST_REGIONS)):
        if piece.label is None:
            kind, value = "rectanglelabels", _rectangle(piece, height, width) | {"rectanglelabels": [DOUBTFUL]}
        else:
            rle = encode_brush(_runs(piece, height, width))
            kind, value = "brushlabels", {"format": "rle", "rle": rle, "brushlabels": [labels[piece.label]]}
        result = {"id": f"region{number}", "type": kind, "from_name": kind, "to_name": "image", "value": value}
        if piece.finding:
            result |= {"score": round(1 - piece.finding[doubt], 4)}
        results.append(result | {"original_width": width, "original_height": height, "image_rotation": 0})
    prediction = {"model_version": "segtrust", "score": round(float(frame.score), 4), "result": results}
    return {"data": {"image": _address(frame), "frame": frame.name}, "predictions": [prediction]}


def write_label_studio(path: Location, config_path: Location, parts: Iterable[dict[str, Any]], legend: Legend) -> str:
    """Write the tasks that `label_studio_part` gave, and their labelling config. Returns the tasks' path."""
    with writing(config_path) as temporary:
        temporary.write_text(_config(legend), "utf-8")
    return write_json_list(path, parts)


def _config(legend: Legend) -> str:
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    brushes = SubElement(view, "BrushLabels", name="brushlabels", toName="image")
    boxes = SubElement(view, "RectangleLabels", name="rectanglelabels", toName="image")
    for name, rgb in legend.palette().items():
        SubElement(boxes if name == DOUBTFUL else brushes, "Label", value=name, background=hex_colour(rgb))
    indent(view)
    return tostring(view, "unicode") + "\n"


def _address(frame: RatedFrame) -> str:
    """A local file is named below the folder that holds the images' folder, which is to be the document root."""
    assert frame.image is not None
    if is_url(frame.image):
        return frame.image
    below = frame.image.replace(os.sep, "/").split("/")[-frame.name.count("/") - 2 :]
    return "/data/local-files/?d=" + quote("/".join(below).lstrip("/"), errors="surrogateescape")


def _runs(piece: Piece, height: int, width: int) -> list[int]:
    """The piece's run lengths over the whole frame, computed from its own rows alone."""
    rows, columns = piece.inside.shape
    band = np.pad(piece.inside, ((0, 0), (piece.left, width - piece.left - columns)))
    runs = run_lengths(np.append(band, False)).tolist()
    runs[0] += piece.top * width
    runs[-1] += (height - piece.top - rows) * width - 1
    return runs


def _rectangle(piece: Piece, height: int, width: int) -> dict[str, Any]:
    shares = np.divide([piece.left, piece.top, *piece.inside.shape[::-1]], [width, height, width, height])
    return dict(zip(("x", "y", "width", "height"), (100 * shares).tolist(), strict=True)) | {"rotation": 0}
