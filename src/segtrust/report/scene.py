"""One frame for the review page: a thumbnail, and a script with its pixels and segments (see page/scene.js)."""

import base64
import hashlib
import io
import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from segtrust.data.frame import Frame
from segtrust.data.source import Source
from segtrust.io.atomic import writing
from segtrust.io.files import join
from segtrust.io.names import readable
from segtrust.report import views
from segtrust.report.colours import as_bytes

MOST_PIXELS = 2**22
"""Of a picture. A larger frame shows every n-th pixel."""
MOST_VOXELS = 2**24
MOST_EXPLAINED = 500
"""So many of a frame's largest segments get their reasons."""
MOST_MISSED, LEAST_MISSED_SCORE = 20, 0.05
"""The page shows so many of a frame's proposals for missed objects, from this probability or suspicion on."""
THUMBNAIL = (400, 300)
_PLANES = ("Sagittal", "Coronal", "Axial")
_THICKER = 1.2  # An axis whose voxels are so much longer is the one that a scan was sliced along.


def frame_key(name: str, segments: views.Columns) -> str:
    """It names a frame's pictures, and its marks in the browser: to change it is to lose users' marks."""
    identity = name.encode() + segments["class"].astype("<i4").tobytes() + segments["size"].astype("<i8").tobytes()
    return hashlib.sha256(identity).hexdigest()[:20]


@dataclass(frozen=True, eq=False)
class Scene:
    """All that the frame view can show of one frame. What is None gets no layer."""

    source: Source
    frame: Frame
    segment_map: np.ndarray
    segments: Mapping[str, np.ndarray]
    edges: np.ndarray | None = None
    reasons: Callable[[np.ndarray], Sequence[Sequence[str]]] | None = None
    p_error: np.ndarray | None = None
    missed: Mapping[str, np.ndarray] | None = None
    predicted: np.ndarray | None = None
    """Each pixel's class, where the segments do not tell it."""

    def write(self, folder: str, subfolder: str, key: str) -> list[str]:
        """Write both files, and give their paths below the folder."""
        contents = {f"{subfolder}/{key}.js": self._script(key), f"{subfolder}/{key}.jpg": self._thumbnail()}
        for path, content in contents.items():
            with writing(join(folder, path)) as temporary:
                temporary.write_bytes(content)
        return list(contents)

    def _script(self, key: str) -> bytes:
        index = views.reduction(self.frame.shape, MOST_PIXELS if self.segment_map.ndim == 2 else MOST_VOXELS)
        ids, image, count = self.segment_map[index], self.frame.image, len(self.segments["size"])
        shape = (1, *ids.shape)[-3:]
        rgb = views.displayable(None if image is None else image[index], ids.shape, ids.ndim).reshape(*shape, 3)
        largest = np.argsort(-self.segments["size"], kind="stable")[:MOST_EXPLAINED]
        explained = dict(zip(largest.tolist(), self.reasons(largest), strict=True)) if self.reasons else {}
        columns = {
            name: plain(values) for name, values in {**self.segments, "weight": views.weight(self.segments)}.items()
        }
        paths = {"Image": self.source.image_file, "Labels": self.source.labels, "Outputs": self.source.scores}
        scene = {
            "shape": shape,
            "step": index[0].step,
            **self._axes(),
            "paths": {
                name: readable(path).removeprefix("file://") for name, path in paths.items() if isinstance(path, str)
            },
            "segments": columns | {"reasons": [explained.get(row, ()) for row in range(count)]},
            "edges": None if self.edges is None else self.edges.tolist(),
            "missed": None if self.missed is None else _likeliest(self.missed),
            "ids": _packed(ids.astype(np.int16 if count < 2**15 else np.int32)),
            "pError": None if self.p_error is None else _packed(as_bytes(self.p_error[index])),
            "labels": None if self.frame.labels is None else _packed(self.frame.labels[index]),
            "predicted": None if self.predicted is None else _packed(self.predicted[index].astype(np.int16)),
            "images": [
                "data:image/jpeg;base64," + base64.b64encode(_jpeg(Image.fromarray(one))).decode() for one in rgb
            ],
        }
        return f"receiveScene({json.dumps(key)}, {json.dumps(scene, separators=(',', ':'))});\n".encode()

    def _axes(self) -> dict[str, Any]:
        """A voxel's sides, each axis's name, the one to slice along at first, and the one that runs to the head."""
        geometry, is_volume = self.frame.geometry, self.segment_map.ndim == 3
        is_scan = geometry is not None and geometry.format == "nifti"
        spacing = np.array((1, *geometry.spacing)[-3:] if is_scan and min(geometry.spacing) > 0 else (1, 1, 1))
        found = {"spacing": spacing.tolist(), "axes": ["Axis 0", "Axis 1", "Axis 2"], "axis": 0, "upwards": None}
        if is_volume and spacing.max() > _THICKER * spacing[0]:
            found["axis"] = int(spacing.argmax())
        if is_volume and is_scan:
            # For each axis of the frame, the world axis that it runs along most: right, front or up.
            steps = geometry.affine[:3, :3].T[:: -1 if geometry.reversed else 1]
            if sorted(nearest := np.abs(steps).argmax(1).tolist()) == [0, 1, 2] and geometry.is_placed:
                found["axes"] = [_PLANES[each] for each in nearest]
                found["upwards"] = nearest.index(2) if steps[nearest.index(2), 2] > 0 else None
        return found

    def _thumbnail(self) -> bytes:
        """The estimated quality over the image, as a JPEG. Of a volume, its most doubtful slice."""
        axes = self._axes()
        ids = np.moveaxis(self.segment_map, axes["axis"], 0)
        # Twice the thumbnail's sides, so that shrinking smooths it.
        plane = views.plane(ids, self.segments, None, 4 * THUMBNAIL[0] * THUMBNAIL[1])
        image = None if self.frame.image is None else np.moveaxis(self.frame.image, axes["axis"], 0)[plane]
        pixels = views.quality_view(views.displayable(image, ids[plane].shape, ids.ndim), ids[plane], self.segments)
        down, across = (each for each in range(3) if each != axes["axis"])
        picture = Image.fromarray(pixels[::-1] if axes["upwards"] == down else pixels)
        spacing = axes["spacing"][across], axes["spacing"][down]
        sides = np.multiply(picture.size, spacing)
        scale = min(*(THUMBNAIL / sides), 1 / min(spacing))  # In true proportions, and never enlarged.
        width, height = (sides * scale).round().clip(1).astype(int).tolist()
        return _jpeg(picture.resize((width, height)))


def plain(values: np.ndarray) -> list[Any]:
    """As JSON values. A float has the fewest digits that give the same float32 back."""
    if values.dtype.kind != "f":
        return values.tolist()
    return [None if text == "nan" else float(text) for text in values.astype(np.float32).astype(str).tolist()]


def _likeliest(missed: Mapping[str, np.ndarray]) -> dict[str, list[Any]]:
    score = missed["p_missed" if "p_missed" in missed else "suspicion"]
    columns = {"class": missed["class"], "box": missed["box"], "score": score}
    return {name: plain(values[score >= LEAST_MISSED_SCORE][:MOST_MISSED]) for name, values in columns.items()}


def _jpeg(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    # The page enlarges small pictures, and JPEG's blocks with them.
    picture.save(buffer, "jpeg", quality=98 if max(picture.size) < 256 else 88, subsampling=0)
    return buffer.getvalue()


def _packed(values: np.ndarray) -> dict[str, str]:
    """Deflated bytes rather than a PNG: browsers that resist fingerprinting add noise to what a canvas reads back."""
    return {"type": values.dtype.name, "data": base64.b64encode(zlib.compress(values.tobytes(), 3)).decode()}
