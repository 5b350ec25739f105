"""The demo's folder: synthetic scenes and a tiny network's outputs for them, laid out as a user would have theirs."""

from pathlib import Path

import numpy as np
from PIL import Image

from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import threads
from segtrust._runtime.progress import track
from segtrust._runtime.torch_threads import limited_threads
from segtrust.demo.scenes import CLASSES, street
from segtrust.demo.training import train
from segtrust.io.atomic import writing
from segtrust.io.tables import write_csv
from segtrust.networks.network import Network

NOTICE = "The demo's data is synthetic: drawn street scenes, and the real mistakes of a tiny network trained on them."
DATA, CHECKED, MODEL = "synthetic", "check", "demo.segtrust"
TRAINING_STEPS = 500
SEEDS = {"training": range(1000, 1080), "labelled": range(100, 130), "new": range(24)}


def write_data(folder: Path) -> Path:
    """Write `labelled` and `new`, each with outputs, labels and images, and `classes.csv`. Returns their folder."""
    data = _claim(folder)
    # Like most networks, it has seen better weather than it will meet.
    scenes = [street(seed, worst_weather=0.4) for seed in track(SEEDS["training"], "Drawing scenes")]
    pictures, labels = map(np.stack, zip(*scenes, strict=True))
    with limited_threads(threads()):
        network = Network(train(pictures, labels, len(CLASSES), TRAINING_STEPS))
    frames = [(part, seed) for part in ("labelled", "new") for seed in SEEDS[part]]
    for part, seed in track(frames, "Predicting"):
        picture, label = street(seed)
        for kind, pixels in (("images", picture), ("labels", label)):
            with writing(data / part / kind / f"street_{seed:03}.png") as temporary:
                Image.fromarray(pixels).save(temporary, compress_level=1)
        with writing(data / part / "outputs" / f"street_{seed:03}.npy") as temporary:
            np.save(temporary, network(picture).astype(np.float16))
    write_csv(data / "classes.csv", ["name", "red", "green", "blue"], ((name, *rgb) for name, rgb in CLASSES.items()))
    return data


def _claim(folder: Path) -> Path:
    """Only an earlier demo's files may be written over. The notice marks them."""
    notice = folder / DATA / "README.txt"
    if not notice.is_file() or notice.read_bytes().strip() != NOTICE.encode():
        for name in (DATA, CHECKED, MODEL, "report.html"):
            if (folder / name).exists():
                raise InputError(f"{folder / name}: the demo did not write this. Choose another folder with -o.")
        with writing(notice) as temporary:
            temporary.write_text(f"{NOTICE}\n")
    return notice.parent
