"""Made-up folders of frames, and what a run leaves in its own."""

import json

import numpy as np
from PIL import Image

from tests.scenes import scene

BROWSER_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
CLASSES = ["road", "<img src=x onerror=alert(1)>", "=SUM(A1)", "</script>{{ sky }}"]


def write_frames(root, names, first=100, **options):
    """root/{outputs,labels,images}, with one scene for each name."""
    for seed, name in enumerate(names, first):
        logits, labels, image = scene(seed, **options)
        for part in ("outputs", "labels", "images"):
            (root / part / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(root / "outputs" / f"{name}.npy", logits)
        Image.fromarray(labels).save(root / "labels" / f"{name}.png")
        Image.fromarray(image).save(root / "images" / f"{name}.png")
    return root


def contents(folder):
    """Every file but the journal, hidden ones included."""
    paths = (path for path in folder.rglob("*") if path.is_file() and "journal" not in path.name)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def submitted(tasks, path):
    """Label Studio's export, once somebody has submitted each of these tasks' predictions as it was."""
    content = [task | {"annotations": task.pop("predictions")} for task in json.loads(tasks.read_text())]
    path.write_text(json.dumps(content))
    return path
