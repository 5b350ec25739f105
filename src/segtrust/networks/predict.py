"""Saving a network's scores for a folder of images."""

import os
from pathlib import Path

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.progress import track
from segtrust._runtime.tensors import on_host
from segtrust.data.columns import named_images
from segtrust.io.atomic import writing
from segtrust.io.files import Location, join
from segtrust.networks.network import Network

_MOST_LISTED = 5


def write_outputs(network: Network, images: Location, folder: Location, half: bool = False) -> int:
    """Write NAME.npy for each image, and count them. Images that fail are reported after the rest are done."""
    names, image_column = named_images(images)
    scores_of = network._score_column([image_column(i) for i in range(len(names))])
    targets = [join(folder, f"{name}.npy") for name in names]
    if any(Path(target).resolve().is_relative_to(Path(images).resolve()) for target in targets):
        raise InputError(f"{os.fspath(folder)}: outputs would be mixed with the images. Name another folder with -o.")
    network._load()  # A network that cannot be loaded is one error, not one for each image.
    failures = {}
    for position, (name, target) in track(enumerate(zip(names, targets, strict=True)), "Predicting", len(names)):
        try:
            with np.errstate(over="ignore"):
                scores = on_host(scores_of(position)()).astype(np.float16 if half else np.float32, copy=False)
            if half and np.isinf(scores).any():
                raise InputError("The scores are too large for float16. Leave out --half.")
        except InputError as error:
            failures[name] = str(error)
            continue
        with writing(target) as temporary:
            np.save(temporary, scores)
    if failures:
        listed = ", ".join(list(failures)[:_MOST_LISTED]) + (", ..." if len(failures) > _MOST_LISTED else "")
        raise InputError(f"{len(failures)} of {len(names)} images failed ({listed}).\n{next(iter(failures.values()))}")
    return len(names)
