"""What nnU-Net and MetaSeg say about their outputs, outside the scores themselves."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError, import_extra
from segtrust.data.labels.schemes import ClassTable, class_table
from segtrust.data.nnunet_files import dataset_file
from segtrust.data.pairing import Listing
from segtrust.data.scores.volumes import reoriented, reversed_axes
from segtrust.io.files import exists, join, on_disk, read_bytes, split_folder, split_suffix, with_suffix
from segtrust.io.geometry import Raster
from segtrust.io.limits import check_size
from segtrust.io.readers import SCAN_SUFFIXES, read_geometry, read_raster

_RAS = np.array([[0, 1], [1, 1], [2, 1]])
"""nibabel's orientation of axes that run to the right, the front and the top."""
_POINTS = 5000
"""Voxels of the mask's foreground that are compared with the scores."""
_SAME_PREDICTION = 0.9
"""The share of those that must agree. Resampling and rounding may change a few."""


def nnunet_classes(outputs: Listing) -> ClassTable | None:
    """The classes in the dataset.json that nnU-Net copies into its output folder, or above fold_N/validation."""
    path = outputs.files[0].endswith(".npz") and dataset_file(outputs.root)
    try:
        return class_table(path) if path else None
    except InputError:
        return None  # The user did not ask for this file, so it need not be nnU-Net's.


def placed_by_mask(scores: Raster) -> Raster:
    """nnU-Net's (C, Z, Y, X) probabilities on the grid of the mask that it saves beside them, if it is there.

    Its reorienting readers leave the array in RAS, and its version 1 saves only the box that it cropped to. The mask
    is the same prediction on the scan's own grid, so it shows both.
    """
    path = next(filter(exists, (with_suffix(scores.origin, suffix) for suffix in SCAN_SUFFIXES)), None)
    if path is None:
        return scores
    geometry, shape = read_geometry(path), scores.values.shape[1:]
    directions = geometry.affine[:3, :3]
    is_ras = (np.abs(directions).argmax(0) == range(3)).all() and (directions.diagonal() > 0).all()
    if is_ras and geometry.shape[::-1] == shape:
        return scores._replace(geometry=replace(geometry, shape=shape, reversed=True))
    mask = read_raster(path, "labels")
    masks = [reversed_axes(each) for each in (mask, reoriented(mask, _RAS))]
    if _says_reoriented(scores.origin):  # It decides where the mask cannot: if that is empty.
        masks.reverse()
    candidates = [(scores.values, each) for each in masks if each.values.shape == shape]
    if not candidates and len(shape) == mask.values.ndim and all(np.less_equal(shape, mask.values.shape[::-1])):
        candidates = [(_uncropped(scores.values, mask.values.T), reversed_axes(mask))]
    shares = [_confirmed_share(values, each.values) for values, each in candidates]
    if max(shares, default=0) < _SAME_PREDICTION:
        raise InputError(
            f"{scores.origin}: nnU-Net's mask {path} does not show the same prediction, so it is unclear where these "
            "scores lie. Predict the case again, or move that mask away."
        )
    values, mask = candidates[int(np.argmax(shares))]
    return scores._replace(values=values, geometry=mask.geometry)


def _says_reoriented(scores: str) -> bool:
    """Whether nnU-Net's dataset.json or plans.json names one of its readers that turn scans to RAS."""
    if not (dataset := dataset_file(split_folder(scores)[0])):
        return False
    plans = join(split_folder(dataset)[0], "plans.json")
    return any(b"WithReorient" in read_bytes(path) for path in (dataset, plans) if exists(path))


def _uncropped(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The box lies where its foreground's profile along each axis matches the mask's. Outside it is background."""
    foreground, start = values.argmax(0) > 0, []
    for axis in range(3):
        others = tuple({0, 1, 2} - {axis})
        match = np.correlate((mask > 0).sum(others, float), foreground.sum(others, float))
        start.append(int(match.argmax()) if match.any() else len(match) // 2)
    check_size((len(values), *mask.shape), values.itemsize, "The uncropped scores")
    whole = np.zeros((len(values), *mask.shape), values.dtype)
    whole[0] = 1
    whole[:, *(slice(at, at + length) for at, length in zip(start, foreground.shape, strict=True))] = values
    return whole


def _confirmed_share(values: np.ndarray, mask: np.ndarray) -> float:
    """The share of the mask's foreground that has the class which its value mostly has. Postprocessing only removes."""
    where = np.flatnonzero(mask)
    points: Any = np.unravel_index(where[:: len(where) // _POINTS + 1], mask.shape)
    ids = np.unique(mask[points], return_inverse=True)[1]
    counts = np.zeros((ids.max(initial=0) + 1, len(values)))
    np.add.at(counts, (ids, values[(slice(None), *points)].argmax(0)), 1)
    return float(counts[:, 1:].max(1).sum() / len(ids)) if len(ids) else 1.0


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
