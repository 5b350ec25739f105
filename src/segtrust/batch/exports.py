"""The files that a user can ask for of each frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.data.spec import InputSpec
from segtrust.decisions.guarantee import Threshold
from segtrust.estimator.assessment import Assessment
from segtrust.io.exports import write_coco, write_geojson, write_map
from segtrust.io.files import join, split_suffix
from segtrust.io.geometry import Geometry

KINDS = ("quality", "p_error", "segment_map", "repaired", "geojson", "coco")
CLEANED, PENDING = "cleaned", ".segtrust-pending"
"""The subfolder of the cleaned masks, and where they wait for the folder's drift test."""


@dataclass(frozen=True)
class Exports:
    kinds: tuple[str, ...]
    """Some of KINDS, and "cleaned" where there is a threshold. Each names a subfolder."""
    threshold: Threshold | None
    fill: str
    despite_drift: bool

    @classmethod
    def checked(
        cls, kinds: Sequence[str], threshold: Threshold | None, fill: str, despite_drift: bool, spec: InputSpec
    ) -> "Exports":
        kinds = [kinds] if isinstance(kinds, str) else sorted(set(kinds))
        for kind in kinds:
            if kind not in KINDS:
                raise InputError(f"There is no export {kind!r}. Choose from {', '.join(KINDS)}.")
            if kind in ("geojson", "coco") and spec.dimensions == 3:
                raise InputError(f"{kind} describes 2D frames, and these are volumes. Export segment_map instead.")
        if threshold is None and fill != "unlabelled":
            raise InputError("fill is for cleaned masks. Give a threshold too, or --max-false-rate.")
        return cls((*kinds, CLEANED) if threshold is not None else tuple(kinds), threshold, fill, despite_drift)

    def write(self, folder: str, name: str, result: Assessment, geometry: Geometry | None, image: Any) -> list[str]:
        """Write one frame's files, and give their paths below the folder. `image` is its file, if it has one."""
        paths, ids = [], result.segment_map
        for kind in self.kinds:
            if kind == CLEANED and result.drifted and not self.despite_drift:
                continue
            stem = join(folder, below := f"{PENDING if kind == CLEANED else kind}/{name}")
            if kind == "geojson":
                path = write_geojson(f"{stem}.geojson", ids, _foreground(result), geometry)
            elif kind == "coco":
                frame = (_image_file(name, image), ids, _foreground(result))
                path = write_coco(f"{stem}.json", [frame], result.class_names)
            else:
                path = write_map(self._map(kind, result), stem, geometry)
            paths.append(below + split_suffix(path)[1])
        return paths

    def _map(self, kind: str, result: Assessment) -> np.ndarray:
        if kind == "quality":
            return np.append(result.segment_columns["iou_estimate"], np.float32("nan"))[result.segment_map]
        if kind == CLEANED:
            assert self.threshold is not None
            return result.cleaned(self.threshold, self.fill, despite_drift=self.despite_drift)
        return result.repaired() if kind == "repaired" else getattr(result, kind)


def _foreground(result: Assessment) -> Any:
    table = result.segments.assign(class_name=np.take(result.class_names, result.segment_columns["class"]))
    return table[~table.pop("background")]


def _image_file(name: str, image: Any) -> str:
    """What COCO calls the frame: its image's file, in the frame's subfolder."""
    if not isinstance(image, str):
        return name
    subfolder, slash, _ = name.rpartition("/")
    return subfolder + slash + image.replace("\\", "/").rpartition("/")[2]
