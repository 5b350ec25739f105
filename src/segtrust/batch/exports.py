"""The files that a user can ask for of each frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.data.spec import InputSpec
from segtrust.decisions.guarantee import Threshold
from segtrust.estimator.assessment import Assessment, with_boxes
from segtrust.io.exports import write_coco, write_geojson, write_map
from segtrust.io.files import join, split_suffix
from segtrust.io.geometry import Geometry
from segtrust.unlabelled.findings import Findings

Result = Assessment | Findings
CHECK_KINDS = ("suspicion", "pixel_suspicion", "segment_map", "geojson", "coco")
KINDS = ("quality", "p_error", "segment_map", "repaired", "geojson", "coco")
CLEANED, PENDING = "cleaned", ".segtrust-pending"
"""The subfolder of the cleaned masks, and where they wait for the folder's drift test."""


@dataclass(frozen=True)
class Exports:
    kinds: tuple[str, ...]
    """Some of KINDS or CHECK_KINDS, and "cleaned" where there is a threshold. Each names a subfolder."""
    threshold: Threshold | None
    fill: str
    despite_drift: bool

    @classmethod
    def checked(
        cls,
        kinds: Sequence[str],
        spec: InputSpec,
        offered: Sequence[str] = KINDS,
        threshold: Threshold | None = None,
        fill: str = "unlabelled",
        despite_drift: bool = False,
    ) -> "Exports":
        kinds = [kinds] if isinstance(kinds, str) else sorted(set(kinds))
        for kind in kinds:
            if kind not in offered:
                raise InputError(f"There is no export {kind!r}. Choose from {', '.join(offered)}.")
            if kind in ("geojson", "coco") and spec.dimensions == 3:
                raise InputError(f"{kind} describes 2D frames, and these are volumes. Export segment_map instead.")
        if threshold is None and fill != "unlabelled":
            raise InputError("fill is for cleaned masks. Give a threshold too, or --max-false-rate.")
        return cls((*kinds, CLEANED) if threshold is not None else tuple(kinds), threshold, fill, despite_drift)

    @property
    def needs_pixels(self) -> bool:
        return "p_error" in self.kinds or "pixel_suspicion" in self.kinds

    def write(self, folder: str, name: str, result: Result, geometry: Geometry | None, image: Any) -> list[str]:
        """Write one frame's files, and give their paths below the folder. `image` is its file, if it has one."""
        paths, ids = [], result.segment_map
        for kind in self.kinds:
            if kind == CLEANED and isinstance(result, Assessment) and result.drifted and not self.despite_drift:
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

    def _map(self, kind: str, result: Result) -> np.ndarray:
        if column := {"quality": "iou_estimate", "suspicion": "suspicion"}.get(kind):
            return np.append(result.segment_columns[column], np.float32("nan"))[result.segment_map]
        if isinstance(result, Findings):
            return getattr(result, kind)
        if kind == CLEANED:
            assert self.threshold is not None
            return result.cleaned(self.threshold, self.fill, despite_drift=self.despite_drift)
        return result.repaired() if kind == "repaired" else getattr(result, kind)


def _foreground(result: Result) -> Any:
    table = with_boxes(result.segment_columns).assign(
        class_name=np.take(result.class_names, result.segment_columns["class"])
    )
    return table[~table.pop("background")]


def _image_file(name: str, image: Any) -> str:
    """What COCO calls the frame: its image's file, in the frame's subfolder."""
    if not isinstance(image, str):
        return name
    subfolder, slash, _ = name.rpartition("/")
    return subfolder + slash + image.replace("\\", "/").rpartition("/")[2]
