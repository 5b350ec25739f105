"""How nnU-Net names and lays out its files."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from segtrust._runtime.errors import InputError
from segtrust.io.files import exists, join, on_disk, split_folder, split_suffix
from segtrust.io.readers import SCAN_SUFFIXES

_CHANNEL = re.compile(r"(.+)_(\d{4})")
_HARD_MASKS = (*SCAN_SUFFIXES, ".tif", ".tiff")
_TRAINING_LOG = re.compile(r"(^|/)fold_(\d+|all)/(checkpoint_\w+\.pth|model_\w+\.model|debug\.json|progress\.png)$")
_VALIDATION = re.compile(r"(^|/)fold_\d+/validation(_raw)?/[^/]+\.npz$")
_SAVE_THEM = "Save them for each of the folds 0 to 4: nnUNetv2_train DATASET CONFIGURATION FOLD --val --npz"


def channel_files(files: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """For each CASE, the files CASE_0000, CASE_0001 and so on. Names alone do not show that they are channels."""
    cases = defaultdict(list)
    for file in files:
        if match := _CHANNEL.fullmatch(split_suffix(file)[0]):
            cases[match[1]].append((int(match[2]), file))
    return {
        case: tuple(file for _, file in sorted(bands))
        for case, bands in cases.items()
        if sorted(number for number, _ in bands) == list(range(len(bands)))
    }


def without_training_files(root: str, files: Sequence[str]) -> list[str]:
    """Of a trained model's folder or one fold's, the probabilities of held-out cases. Of any other folder, all."""
    above, name = split_folder(root)
    here = f"{split_folder(above)[1]}/{name}"
    if here == "fold_all/validation":
        logging.getLogger("segtrust").warning("%s: nnU-Net trained fold_all on these cases. Do not fit on them.", root)
    is_validation = _VALIDATION.search(f"{here}/case.npz") and dataset_file(root)
    in_folds = (path for file in files if "fold_" in (path := f"{here}/{file}"))
    is_trained = is_validation or any(map(_TRAINING_LOG.search, in_folds))
    if is_trained and (held_out := [file for file in files if _VALIDATION.search(f"{here}/{file}")]):
        return held_out
    if not is_trained or any(file.endswith(".npy") for file in files):  # Other trainers have folds too.
        return list(files)
    raise InputError(f"{root}: this nnU-Net model has no probabilities of cases that it held out. {_SAVE_THEM}")


def without_hard_masks(files: Sequence[str]) -> list[str]:
    """Leave out the hard prediction that nnU-Net saves beside each case's probabilities."""
    cases = {file[:-4] for file in files if file.endswith(".npz")}
    return [file for file in files if not (file.endswith(_HARD_MASKS) and split_suffix(file)[0] in cases)]


def dataset_file(folder: str) -> str | None:
    """The dataset.json of a folder of outputs: its own, or the trained model's if the folder belongs to a fold."""
    while not exists(path := join(folder, "dataset.json")):
        folder, name = split_folder(folder)
        if not re.fullmatch(r"validation(_raw)?|fold_(\d+|all)", name):
            return None
    return path


def declared_channels(folder: str) -> int | None:
    """How many channels the dataset.json in or beside a folder of images names."""
    for place in (folder, split_folder(folder)[0]):
        try:
            with on_disk(join(place, "dataset.json")) as path, open(path, "rb") as file:
                content: Any = json.load(file)
            return len(content.get("channel_names") or content["modality"])
        except (OSError, ValueError, LookupError, TypeError, AttributeError):  # None is there, or not nnU-Net's.
            continue
    return None
