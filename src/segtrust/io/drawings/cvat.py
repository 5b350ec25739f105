"""CVAT's exports "CVAT for images 1.1" and "Segmentation mask 1.1"."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any
from xml.etree.ElementTree import Element, iterparse

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.io.drawings.shapes import Drawing, Shape, Size, ellipse, from_runs, polygon, turned
from segtrust.io.exports.rated import DOUBTFUL
from segtrust.io.files import on_disk
from segtrust.io.geometry import Raster
from segtrust.io.limits import check_pixels
from segtrust.io.pictures import open_picture, packed

MASKS = "SegmentationClass/"


def read_cvat_xml(file: IO[bytes], origin: str) -> Iterator[tuple[str, Drawing]]:
    """Each image's file name and drawing. Lines, points and tags cover no pixel, and are passed over."""
    for _, node in iterparse(file):
        if node.tag == "track":
            raise InputError(f"{origin}: this has tracks. Export it as 'CVAT for images 1.1'.")
        if node.tag == "image":
            name, size = node.attrib["name"], (int(node.attrib["height"]), int(node.attrib["width"]))
            shapes = map(_shape, sorted(node, key=lambda each: int(each.get("z_order", 0))))
            yield name, Drawing(f"{origin} ({name})", size, [shape for shape in shapes if shape])
            node.clear()


def _shape(node: Element) -> Shape | None:
    def numbers(*names: str) -> list[float]:
        return [float(node.attrib[name]) for name in names]

    if node.tag == "mask":
        return Shape(
            node.attrib["label"], _mask, (node.attrib["rle"], *map(int, numbers("top", "left", "height", "width")))
        )
    if node.tag == "polygon":
        points = np.array([point.split(",") for point in node.attrib["points"].split(";")], float)
    elif node.tag == "box":
        points = np.reshape(numbers("xtl", "ytl", "xbr", "ytl", "xbr", "ybr", "xtl", "ybr"), (4, 2))
    elif node.tag == "ellipse":
        points = ellipse(numbers("cx", "cy"), numbers("rx", "ry"))
    else:
        return None
    return Shape(node.attrib["label"], polygon, turned(points, float(node.get("rotation", 0))))


def _mask(data: Any, size: Size) -> np.ndarray:
    rle, top, left, height, width = data
    if min(top, left) < 0 or height * width > 4 * size[0] * size[1]:  # It may stick out, but not exhaust the memory.
        raise ValueError("a mask lies outside its image")
    covered = np.zeros(size, bool)
    window = covered[top : top + height, left : left + width]
    window[:] = from_runs([int(run) for run in rle.split(",")], (height, width))[: len(window), : window.shape[1]]
    return covered


@dataclass(frozen=True)
class ColourMask:
    """A picture in a zip, whose colours stand for names. Calling it reads it."""

    archive: str
    member: str
    checksum: int
    """It makes a changed mask another input, for a run that resumes."""
    names: dict[tuple[int, ...], str]

    def __call__(self) -> Raster:
        origin = f"{self.archive} ({self.member})"
        try:
            with on_disk(self.archive) as local, zipfile.ZipFile(local) as archive, archive.open(self.member) as file:
                picture = open_picture(file)
                check_pixels(picture.width * picture.height, origin)
                bands = np.array(picture.convert("RGB"))
        except InputError:
            raise
        except Exception as error:  # Zip and Pillow each have errors of their own for a damaged file.
            raise InputError(f"{origin}: the file is damaged ({error}).") from error
        used, values = np.unique(packed(bands), return_inverse=True)
        colours = [tuple(colour.to_bytes(3)) for colour in used.tolist()]
        if strays := [colour for colour in colours if colour not in self.names]:
            raise InputError(
                f"{origin}: the colour {strays[0]} is no single label's in labelmap.txt. Give each its own."
            )
        # Where a box that only points at a place was painted too, it hides the label.
        names = tuple(self.names[colour].replace(DOUBTFUL, "unlabelled") for colour in colours)
        return Raster((values + 1).astype(np.int16).reshape(bands.shape[:2]), origin, "single", names=names)


def read_cvat_masks(archive: zipfile.ZipFile, labelmap: str, origin: str) -> Iterator[tuple[str, ColourMask]]:
    """Each image's name and mask. `labelmap` is the member with a line name:r,g,b:parts:actions for each label."""
    lines = [line.rsplit(":", 3) for line in archive.read(labelmap).decode("utf-8-sig").splitlines()]
    labels = [(tuple(map(int, line[1].split(","))), line[0]) for line in lines if len(line) > 1 and line[0][0] != "#"]
    colours = [colour for colour, _ in labels]
    names = {colour: name for colour, name in labels if colours.count(colour) == 1}
    folder = labelmap.removesuffix("labelmap.txt") + MASKS
    for member in archive.infolist():
        if member.filename.startswith(folder) and member.filename.endswith(".png"):
            yield member.filename.removeprefix(folder), ColourMask(origin, member.filename, member.CRC, names)
