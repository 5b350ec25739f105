"""Pre-annotations for CVAT, in its own format "CVAT 1.1"."""

import json
import os
import shutil
import zipfile
from collections.abc import Iterable
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from segtrust.io.atomic import writing
from segtrust.io.exports.rated import DOUBTFUL, Legend, RatedFrame, hex_colour, plain_text, run_lengths
from segtrust.io.files import Location, on_disk, split_suffix

_PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff")


def cvat_part(frame: RatedFrame) -> dict[str, Any]:
    """One frame's share of `write_cvat`, as JSON values."""
    labels, doubt, shapes = frame.legend.labels(), frame.legend.doubt, []
    for label, top, left, inside, finding in frame.pieces():
        height, width = inside.shape
        if label is None:
            shape = _element("box", label=DOUBTFUL, xtl=left, ytl=top, xbr=left + width, ybr=top + height)
        else:
            rle = ", ".join(map(str, run_lengths(inside.ravel()).tolist()))
            shape = _element("mask", label=labels[label], rle=rle, left=left, top=top, width=width, height=height)
        shape.attrib |= {"source": "auto", "occluded": "0", "z_order": "0"}
        if finding:
            SubElement(shape, "attribute", name=doubt).text = f"{finding[doubt]:.3f}"
        shapes.append(tostring(shape, "unicode"))
    return {"name": frame.file_name, "image": frame.image, "shape": frame.mask.shape, "shapes": "\n".join(shapes)}


def write_cvat(path: Location, parts: Iterable[dict[str, Any]], legend: Legend) -> str:
    """Write a zip with annotations.xml, the images, and labels.json for CVAT's editor of raw labels.

    `parts` are what `cvat_part` gave for each frame, and are taken one at a time. Returns the path.
    """
    labels, images = _labels(legend), {}
    with writing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        with archive.open(_entry("annotations.xml", zipfile.ZIP_DEFLATED), "w", force_zip64=True) as file:
            file.write(b'<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>\n')
            file.write(tostring(_meta(labels), "unicode").encode())
            for number, part in enumerate(parts):
                name, (height, width) = plain_text(part["name"]), part["shape"]
                image = _element("image", id=number, name=name, width=width, height=height)
                start = tostring(image, "unicode", short_empty_elements=False).removesuffix("</image>")
                file.write(f"\n{start}\n{part['shapes']}\n</image>".encode())
                if part["image"] and split_suffix(part["image"])[1] in _PICTURES:
                    images[name] = part["image"]
            file.write(b"\n</annotations>\n")
        archive.writestr(_entry("labels.json", zipfile.ZIP_DEFLATED), json.dumps(labels, indent=1))
        for name, source in images.items():
            entry = _entry(f"images/{name}", zipfile.ZIP_STORED)
            with on_disk(source) as local, open(local, "rb") as picture:
                entry.file_size = os.path.getsize(local)
                with archive.open(entry, "w") as file:
                    shutil.copyfileobj(picture, file)
    return os.fspath(path)


def _labels(legend: Legend) -> list[dict[str, Any]]:
    doubt = {"name": legend.doubt, "mutable": False, "input_type": "number", "default_value": "0"}
    attributes = [doubt | {"values": ["0", "1", "0.001"]}]
    return [
        {"name": name, "color": hex_colour(rgb), "type": "any", "attributes": attributes}
        for name, rgb in legend.palette().items()
    ]


def _meta(labels: list[dict[str, Any]]) -> Element:
    """The XML's header. A list under "labels" or "attributes" becomes an element for each of its items."""

    def add(parent: Element, tag: str, fields: dict[str, Any]) -> None:
        node = SubElement(parent, tag)
        for name, value in fields.items():
            child = SubElement(node, name)
            if name in ("labels", "attributes"):
                for each in value:
                    add(child, name.removesuffix("s"), each)
            else:
                child.text = "\n".join(value) if isinstance(value, list) else str(value)

    add(meta := Element("meta"), "task", {"name": "segtrust", "mode": "annotation", "labels": labels})
    return meta


def _element(tag: str, **attributes: Any) -> Element:
    return Element(tag, {name: str(value) for name, value in attributes.items()})


def _entry(name: str, compression: int) -> zipfile.ZipInfo:
    """It has no date, so that the same frames give the same file."""
    entry = zipfile.ZipInfo(name)
    entry.compress_type, entry.external_attr = compression, 0o644 << 16
    return entry
