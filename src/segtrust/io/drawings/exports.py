"""Which reader takes a labelling tool's export, zipped or not."""

import json
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from segtrust._runtime.errors import InputError
from segtrust.io.drawings.coco import read_coco_drawings
from segtrust.io.drawings.cvat import MASKS, read_cvat_masks, read_cvat_xml
from segtrust.io.drawings.label_studio import read_label_studio
from segtrust.io.drawings.shapes import DAMAGE
from segtrust.io.files import is_folder, on_disk, split_suffix
from segtrust.io.geometry import Raster
from segtrust.io.limits import check_size

Painter = Callable[[], Raster]
_BRUSH_PICTURE = re.compile(r"task-\d+-annotation-\d+-")
_FORMATS = "CVAT's 'CVAT for images', 'Segmentation mask' and COCO, and Label Studio's JSON and COCO"


def is_tool_export(given: Any) -> bool:
    """Whether these labels are one file from a labelling tool."""
    is_path = isinstance(given, str | os.PathLike)
    return is_path and split_suffix(os.fspath(given))[1] in (".zip", ".xml", ".json") and not is_folder(given)


def read_tool_export(path: str) -> dict[str, Painter]:
    """Read what CVAT or Label Studio exported. Nothing is unpacked onto the disk.

    Parameters
    ----------
    path : str
        A .zip, .xml or .json file, or its URL.

    Returns
    -------
    dict
        For each image's file name, a function that gives its mask as a `Raster` with `names`.
    """
    found: dict[str, Painter] = {}
    with on_disk(path) as local, open(local, "rb") as file:
        try:
            for name, painter in _in_zip(file, path) if split_suffix(path)[1] == ".zip" else _in_file(file, path, path):
                if found.setdefault(name, painter) is not painter:
                    raise InputError(f"{path}: {name} is in it twice. Export one task or job for each image.")
        except InputError:
            raise
        except (*DAMAGE, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(f"{path}: the file is damaged, or is none of {_FORMATS} ({error!r:.200}).") from error
    if not found:
        raise InputError(f"{path}: no image in it is labelled. These are read: {_FORMATS}. Submit the tasks first.")
    return found


def _in_file(file: IO[bytes], name: str, origin: str) -> Iterator[tuple[str, Painter]]:
    if split_suffix(name)[1] == ".xml":
        return read_cvat_xml(file, origin)
    content = json.load(file)
    return read_label_studio(content, origin) if isinstance(content, list) else read_coco_drawings(content, origin)


def _in_zip(file: IO[bytes], origin: str) -> Iterator[tuple[str, Painter]]:
    with zipfile.ZipFile(file) as archive:
        members = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]

        def ending(*ends: str) -> list[str]:
            found = [name for name in members if f"/{name}".endswith(ends)]
            for name in found:
                check_size((archive.getinfo(name).file_size,), 1, f"{origin} ({name})")
            return found

        if any(MASKS in name for name in members) and (labelmaps := ending("/labelmap.txt")):
            yield from read_cvat_masks(archive, labelmaps[0], origin)
        elif any(map(_BRUSH_PICTURE.search, members)):
            raise InputError(
                f"{origin}: Label Studio's brush pictures do not say which image they belong to. Export as JSON."
            )
        else:
            for name in ending("/annotations.xml") or ending(".json"):
                with archive.open(name) as member:
                    yield from _in_file(member, name, origin)
