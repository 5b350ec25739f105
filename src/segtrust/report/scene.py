"""One frame for the review page: a thumbnail, and a script with its pixels and segments (see page/scene.js)."""

import base64
import io
import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from segtrust.report import views
from segtrust.report.colours import as_bytes

MOST_PIXELS = 2**22
"""Of a picture. A larger frame shows every n-th pixel."""
MOST_VOXELS = 2**24
MOST_EXPLAINED = 500
"""So many of a frame's largest segments get their reasons."""
MOST_MISSED, LEAST_P_MISSED = 20, 0.05
"""The page shows so many of a frame's proposals for missed objects, from this probability on."""
THUMBNAIL = (400, 300)


def scene_script(
    key: str,
    segment_map: np.ndarray,
    segments: Mapping[str, np.ndarray],
    *,
    edges: np.ndarray,
    centres: np.ndarray,
    reasons: Callable[[np.ndarray], Sequence[Sequence[str]]] | None,
    image: np.ndarray | None,
    p_error: np.ndarray | None,
    labels: np.ndarray | None,
    missed: Mapping[str, np.ndarray] | None,
) -> bytes:
    index = views.reduction(segment_map.shape, MOST_PIXELS if segment_map.ndim == 2 else MOST_VOXELS)
    ids = segment_map[index]
    shape = (1, *ids.shape)[-3:]
    rgb = views.displayable(None if image is None else image[index], ids.shape, ids.ndim).reshape(*shape, 3)
    largest = np.argsort(-segments["size"], kind="stable")[:MOST_EXPLAINED]
    explained = dict(zip(largest.tolist(), reasons(largest), strict=True)) if reasons else {}
    columns = {name: _plain(values) for name, values in {**segments, "centre": centres}.items()}
    scene = {
        "shape": shape,
        "step": index[0].step,
        "slice": views.most_doubtful_slice(ids.reshape(shape), segments),
        "segments": columns | {"reasons": [explained.get(row, ()) for row in range(len(centres))]},
        "edges": edges.tolist(),
        "missed": None if missed is None else _likeliest(missed),
        "ids": _packed(ids.astype(np.int16 if len(centres) < 2**15 else np.int32)),
        "pError": None if p_error is None else _packed(as_bytes(p_error[index])),
        "labels": None if labels is None else _packed(labels[index]),
        "images": ["data:image/jpeg;base64," + base64.b64encode(_jpeg(Image.fromarray(one))).decode() for one in rgb],
    }
    return f"receiveScene({json.dumps(key)}, {json.dumps(scene, separators=(',', ':'))});\n".encode()


def thumbnail(segment_map: np.ndarray, segments: views.Columns, image: np.ndarray | None) -> bytes:
    """The estimated quality over the image, as a JPEG."""
    plane = views.plane(segment_map, segments, None, 4 * THUMBNAIL[0] * THUMBNAIL[1])
    rgb = views.displayable(None if image is None else image[plane], segment_map[plane].shape, segment_map.ndim)
    picture = Image.fromarray(views.quality_view(rgb, segment_map[plane], segments))
    picture.thumbnail(THUMBNAIL)
    return _jpeg(picture)


def _likeliest(missed: Mapping[str, np.ndarray]) -> dict[str, list[Any]]:
    strength = missed["p_missed" if "p_missed" in missed else "suspicion"]
    return {name: _plain(values[strength >= LEAST_P_MISSED][:MOST_MISSED]) for name, values in missed.items()}


def _jpeg(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    # The page enlarges small pictures, and JPEG's blocks with them.
    picture.save(buffer, "jpeg", quality=98 if max(picture.size) < 256 else 88, subsampling=0)
    return buffer.getvalue()


def _packed(values: np.ndarray) -> dict[str, str]:
    """Deflated bytes rather than a PNG: browsers that resist fingerprinting add noise to what a canvas reads back."""
    return {"type": values.dtype.name, "data": base64.b64encode(zlib.compress(values.tobytes(), 3)).decode()}


def _plain(values: np.ndarray) -> list[Any]:
    if values.dtype.kind != "f":
        return values.tolist()
    return np.where(np.isnan(values), np.array(None), values.astype(float).round(4)).tolist()
