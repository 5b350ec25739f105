"""What nnU-Net and MetaSeg say about their outputs, outside the scores themselves."""

import os

from segtrust._runtime.errors import InputError, import_extra
from segtrust.data.labels.class_files import OVERLAPPING
from segtrust.data.labels.schemes import ClassTable, class_table
from segtrust.data.pairing import Listing
from segtrust.io.files import exists, join, on_disk, split_suffix


def nnunet_classes(outputs: Listing) -> ClassTable | None:
    """The classes in the dataset.json that nnU-Net copies into its output folder."""
    path = join(outputs.root, "dataset.json")
    if not outputs.files[0].endswith(".npz") or not exists(path):
        return None
    try:
        return class_table(path)
    except InputError as error:
        if OVERLAPPING in str(error):
            raise
        return None  # The user did not ask for this file, so it need not be nnU-Net's.


def metaseg_names(outputs: Listing) -> list[str] | None:
    """The names of the images behind MetaSeg's probs_0.hdf5, probs_1.hdf5 ..., which each file holds."""
    if not all(file.endswith((".h5", ".hdf5")) for file in outputs.files):
        return None
    names = []
    for index in range(len(outputs)):
        try:
            with on_disk(outputs.path(index)) as path, import_extra("h5py", "hdf5").File(path, "r") as file:
                names.append(split_suffix(os.path.basename(file["file_names"].asstr()[0]))[0])
        except (OSError, LookupError, TypeError, ValueError):  # Reading the frame will say what is wrong with it.
            names.append(outputs.name(index))
    return names
