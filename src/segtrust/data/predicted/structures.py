"""TotalSegmentator's layout: a folder for each case, with a binary scan for each structure."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.data.pairing import Listing
from segtrust.data.spec import InputSpec
from segtrust.io.files import join, split_folder, split_suffix
from segtrust.io.geometry import Raster
from segtrust.io.limits import spell_shape
from segtrust.io.readers import SCAN_SUFFIXES, read_geometry, read_raster

Cases = dict[str, tuple[str, ...]]
"""Each case's files, by its name."""

_SUBFOLDER = "segmentations"
_MOST_READ = 6
"""Of a case's files, to see whether they are binary and apart. A case can have over a hundred."""
_MOST_OVERLAP = 0.1
"""Of the marked voxels. One organ's masks in several patients overlap far more."""


def structure_name(path: str) -> str:
    return split_suffix(split_folder(path)[1])[0]


def structure_cases(listing: Listing, known: Sequence[str] = ()) -> Cases | None:
    """The files by case, if they are structures: by their `known` names, or else by what the first case shows."""
    files = [file for file in listing.files if f"/{_SUBFOLDER}/" in f"/{file}"] or listing.files
    if not all(file.lower().endswith(SCAN_SUFFIXES) for file in files):
        return None
    found = defaultdict(list)
    for file in files:
        case = f"/{file}".rpartition("/")[0].removesuffix(f"/{_SUBFOLDER}")[1:]
        found[case or split_folder(listing.root.removesuffix(f"/{_SUBFOLDER}"))[1]].append(join(listing.root, file))
    cases = {case: tuple(paths) for case, paths in sorted(found.items())}
    if known:
        return cases if any(structure_name(file) in known for file in files) else None
    return cases if _are_structures(max(cases.values(), key=len), cases) else None


def _are_structures(paths: Sequence[str], cases: Cases) -> bool:
    """Whether one case's files are binary masks on one grid that hardly overlap, and are not merely numbered."""
    names = {structure_name(path) for path in paths}
    is_repeated = sum(names == set(map(structure_name, other)) for other in cases.values()) > 1
    are_numbered = len({re.sub(r"\d+", "", name) for name in names}) < 2
    if len(names) < 2 or (are_numbered and not is_repeated):
        return False
    try:
        first, *others = map(read_geometry, paths)
        if not all(each.shape == first.shape and np.allclose(each.affine, first.affine, atol=1e-3) for each in others):
            return False
        covered = np.zeros(first.shape, np.uint8)
        for path in paths[:: len(paths) // _MOST_READ + 1]:
            values = read_raster(path, "masks").values
            if values.shape != covered.shape or ((values != 0) & (values != values.max())).any():
                return False
            covered += values != 0
    except InputError:  # Reading the frame will say what is wrong.
        return False
    return bool((covered > 1).sum() <= _MOST_OVERLAP * (covered > 0).sum())


def read_structures(paths: Sequence[str], spec: InputSpec, as_ids: bool = False) -> Raster:
    """One mask of classes, or of the label ids that stand for them. Where structures overlap, the smaller one wins."""
    names, sizes = spec.class_names, np.full(spec.n_classes, np.inf, np.float32)
    whole: Raster | None = None
    for path in paths:
        part, name = read_raster(path, "masks"), structure_name(path)
        whole = whole or part._replace(values=np.zeros_like(part.values, np.int16), origin=split_folder(path)[0])
        if part.values.shape != whole.values.shape:
            shapes = f"{spell_shape(part.values.shape)}, but {paths[0]} is {spell_shape(whole.values.shape)}"
            raise InputError(f"{path} is {shapes}. The structures of one case must have one size.")
        if name not in names[1:] and not (spec.masks and spec.masks.is_open):
            raise InputError(f"{path}: the class table has no structure called {name}. Add it, or move the file away.")
        c, inside = names.index(name, 1) if name in names[1:] else len(names) - 1, part.values != 0
        if len(marks := part.values[inside]) and marks.min() < marks.max():
            raise InputError(
                f"{path}: a structure's file holds 0 and 1, but this has {marks.min():g} to {marks.max():g}."
            )
        sizes[c], before = len(marks), whole.values[inside]
        whole.values[inside] = np.where(sizes[before] < sizes[c], before, c)
    assert whole is not None
    if as_ids and spec.table and spec.table.ids:
        ids = {c: value for value, c in reversed(spec.table.ids)}
        return whole._replace(values=np.array([ids.get(c, -1) for c in range(len(names))])[whole.values])
    return whole
