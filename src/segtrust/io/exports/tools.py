"""The exports for other tools. Each takes a part from every frame, and joins the parts for the folder."""

from collections.abc import Iterable, Sequence
from typing import Any

from segtrust._runtime.errors import InputError, import_extra
from segtrust.io.exports.cvat import cvat_part, write_cvat
from segtrust.io.exports.gpkg import gpkg_part, write_gpkg
from segtrust.io.exports.label_studio import label_studio_part, write_label_studio
from segtrust.io.exports.rated import Legend, RatedFrame
from segtrust.io.exports.slicer import SUFFIX, write_slicer
from segtrust.io.files import join
from segtrust.io.tables import write_csv

TOOL_FILES = {
    "cvat": ("cvat.zip",),
    "label-studio": ("label-studio.json", "label-studio.xml"),
    "slicer": ("slicer/mapping.csv",),
    "gpkg": ("segments.gpkg",),
}
_ONLY_2D = ("geojson", "coco", "cvat", "label-studio", "gpkg")


def checked_kinds(kinds: Sequence[str], offered: Sequence[str], dimensions: int, image: Any) -> tuple[str, ...]:
    """Refuse exports that cannot be made, before any work is done. `image` is what a frame has as its image."""
    kinds = [kinds] if isinstance(kinds, str) else sorted(set(kinds))
    for kind in kinds:
        if kind not in offered:
            raise InputError(f"There is no export {kind!r}. Choose from {', '.join(offered)}.")
        if kind in _ONLY_2D and dimensions == 3:
            others = " or ".join(each for each in ("segment_map", "slicer") if each in offered)
            raise InputError(f"{kind} describes 2D frames, and these are volumes. Export {others} instead.")
    if "label-studio" in kinds and not isinstance(image, str | tuple):
        raise InputError("A task of Label Studio points to its image's file. Give the folder of those with --images.")
    for module in ("pyogrio", "rasterio", "shapely") if "gpkg" in kinds else ():
        import_extra(module, "geo")
    return tuple(kinds)


def own_files(kind: str, name: str) -> list[str]:
    """The files below the folder that `tool_part` writes for a frame."""
    return [f"slicer/{name}{SUFFIX}"] if kind == "slicer" else []


def tool_part(kind: str, frame: RatedFrame, folder: str) -> Any:
    """One frame's share of an export, as JSON values. Its `own_files` are written at once."""
    if kind != "slicer":
        return {"cvat": cvat_part, "label-studio": label_studio_part, "gpkg": gpkg_part}[kind](frame)
    write_slicer(join(folder, *own_files(kind, frame.name)), frame)
    return [frame.image, f"./{frame.name}{SUFFIX}", frame.name]  # With "./", no name passes for a formula.


def write_tool_files(kind: str, folder: str, parts: Iterable[Any], legend: Legend) -> None:
    """Write an export's `TOOL_FILES` from the frames' parts, which come worst first."""
    path, *others = (join(folder, name) for name in TOOL_FILES[kind])
    if kind == "slicer":
        write_csv(path, ["img_path", "mask_path", "frame"], parts)
    elif kind == "label-studio":
        write_label_studio(path, others[0], parts, legend)
    else:
        (write_cvat if kind == "cvat" else write_gpkg)(path, parts, legend)
