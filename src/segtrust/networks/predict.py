"""Saving a network's scores for a folder of images."""

import os
from pathlib import Path

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.progress import track
from segtrust._runtime.tensors import on_host
from segtrust.io.atomic import writing
from segtrust.io.files import Location, join
from segtrust.networks.network import Network


def write_outputs(network: Network, images: Location, folder: Location, half: bool = False) -> int:
    """Write NAME.npy for each image, and count them. Images that fail are reported after the rest are done."""
    sources = network.as_sources(images)
    targets = [join(folder, f"{name}.npy") for name, _, _ in sources]
    if any(Path(target).resolve().is_relative_to(Path(images).resolve()) for target in targets):
        raise InputError(f"{os.fspath(folder)}: outputs would be mixed with the images. Name another folder with -o.")
    network.load()  # A network that cannot be loaded is one error, not one for each image.
    failures = {}
    for (name, _, score), target in track(zip(sources, targets, strict=True), "Predicting", len(sources)):
        try:
            with np.errstate(over="ignore"):
                scores = on_host(score()).astype(np.float16 if half else np.float32, copy=False)
            if half and np.isinf(scores).any():
                raise InputError("The scores are too large for float16. Leave out --half.")
        except InputError as error:
            failures[name] = str(error)
            continue
        with writing(target) as temporary:
            np.save(temporary, scores)
    if failures:
        names = ", ".join(list(failures)[:5]) + (", ..." if len(failures) > 5 else "")
        raise InputError(f"{len(failures)} of {len(sources)} images failed ({names}).\n{next(iter(failures.values()))}")
    return len(sources)
