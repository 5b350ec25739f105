"""Finding a folder's files, and pairing them with frames by name: never by their order."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from segtrust._runtime.errors import InputError
from segtrust.data.file_names import CITYSCAPES, Name, files_of_role, parse
from segtrust.data.nnunet_files import channel_files, declared_channels, without_hard_masks, without_training_files
from segtrust.io.files import Location, exists, files_below, is_folder, is_url, join, split_chain, split_suffix
from segtrust.io.readers import MASK_PICTURES, SCAN_SUFFIXES, SUFFIXES

_NNUNET_IMAGES = re.compile(r"/images(Tr|Ts|Val)[^/]*/[^/]+$")
# These formats can hold an image and its labels, each under its own key.
_ARCHIVES = (".npz", ".pt", ".pth", ".safetensors", ".h5", ".hdf5")


@dataclass(frozen=True)
class Listing:
    """Files as paths below one root, so that a long list stays small."""

    root: str
    files: list[str]

    def __len__(self) -> int:
        return len(self.files)

    def name(self, index: int) -> str:
        return split_suffix(self.files[index])[0]

    def path(self, index: int) -> str:
        return join(self.root, self.files[index])


class Unpaired(NamedTuple):
    """Why a frame has no partner."""

    problem: str
    is_absent: bool = False
    """Whether no file has its name, rather than several."""


Files = str | tuple[str, ...]
"""A file, or one for each band of an image."""
Partner = Files | Unpaired
_SAME, _NESTED, _CONTRADICTING = range(3)
"""How two names' subfolders compare. Those of a/b/1 and b/1 are nested, and those of a/1 and b/1 contradict."""


def absolute(path: Location) -> str:
    """A path that also holds for a worker with another current folder."""
    return str(path) if is_url(path) else os.path.abspath(os.path.expanduser(path))


def find_files(location: Location, role: str) -> Listing:
    """The files of this role in a folder and its subfolders, or the one file named, sorted by name."""
    if not os.fspath(location) or not exists(root := absolute(location)):
        raise InputError(f"{location}: there is no such file or folder.")
    if not is_folder(root):
        return listing_of([root])
    suffixes, everything = SUFFIXES[role], sorted(files_below(root))
    files = without_hard_masks(without_training_files(root, everything)) if role == "scores" else everything
    if role == "masks":  # nnU-Net's lie beside its probabilities.
        hard = set(files) - set(without_hard_masks(files))
        files, role, suffixes = sorted(hard) or files, "scores", SUFFIXES["scores"]
    # Beside arrays of scores, pictures are mere previews.
    for wanted in (suffixes, MASK_PICTURES) if role == "scores" else (suffixes,):
        if found := files_of_role([name for name in files if name.lower().endswith(wanted)], role):
            return Listing(root, found)
    hint = ""
    if any(name.lower().endswith((".mhd", ".nhdr")) for name in everything):
        hint = " A header with its voxels in another file is not read: save both as one .mha or .nrrd file."
    elif role == "scores" and any(name.lower().endswith(SUFFIXES["image"]) for name in everything):
        hint = " Masks may be PNG or BMP too. Photographs go to --images."
    raise InputError(
        f"{location}: there are no {role.removesuffix('s')} files here. They end in {', '.join(suffixes)}.{hint}"
    )


def listing_of(paths: Iterable[Location]) -> Listing:
    """The user's own list of files, in its order."""
    whole = [absolute(path).replace(os.sep, "/") for path in paths]
    chains = [split_chain(path) for path in whole]
    if len(archives := {archive for _, archive in chains}) != 1:
        return Listing("", whole)
    folder, slash, _ = os.path.commonprefix([inner for inner, _ in chains]).rpartition("/")
    return Listing(folder + slash + archives.pop(), [inner[len(folder + slash) :] for inner, _ in chains])


def frame_names(listing: Listing) -> list[str]:
    """The names of a folder's frames, which must differ."""
    names = [split_suffix(file)[0] for file in listing.files]
    if len(set(names)) < len(names):
        repeated = min(name for name, count in Counter(names).items() if count > 1)
        raise InputError(f"{listing.root}: the frame {repeated} is here in several formats. Keep one.")
    return names


def nnunet_cases(listing: Listing) -> dict[str, tuple[str, ...]] | None:
    """Group images as nnU-Net's cases, if there is a sign that they are.

    Numbered slices and video frames are named alike, so the names must be borne out: by a dataset.json, by a folder
    such as imagesTr, or by two of these: they are scans, there are several cases, each has only channel 0.

    Parameters
    ----------
    listing : Listing
        The image files.

    Returns
    -------
    dict or None
        Each case's files below `listing.root`, one for each channel. None if each file is an image of its own.
    """
    cases = dict(sorted(channel_files(listing.files).items()))
    counts = {len(files) for files in cases.values()}
    if len(counts) != 1 or len(cases) * (channels := counts.pop()) != len(listing):
        return None
    are_scans = all(file.lower().endswith(SCAN_SUFFIXES) for file in listing.files)
    if sum((are_scans, channels == 1, len(cases) > 1)) >= 2 or _NNUNET_IMAGES.search(
        split_chain(listing.path(0))[0].replace(os.sep, "/")
    ):
        return cases
    return cases if declared_channels(listing.root) == channels else None


def same_file(label: object, image: object) -> Unpaired | None:
    """Why a frame cannot have this label and this image, if they are one file with one array in it.

    Parameters
    ----------
    label, image : object
        A frame's parts. Only paths, and an image's tuple of paths, are compared.
    """
    if not isinstance(label, str) or split_suffix(label)[1] in _ARCHIVES:
        return None
    places = [image] if isinstance(image, str) else image if isinstance(image, tuple) else ()
    if not any(isinstance(place, str) and _real(place) == _real(label) for place in places):
        return None
    return Unpaired(
        f"{label} would be both its label and its image. Give a folder for each, or name the masks NAME_mask."
    )


def _real(path: str) -> str:
    return path if is_url(path) else os.path.realpath(path)


def pair(names: Sequence[str], partners: Listing, role: str) -> list[Partner]:
    """For each frame name, its file below `partners.root`, its files if each holds a band, or why there is none."""
    index, frames = _Index(partners, role), [parse(name) for name in names]
    neighbours = Counter(frame.folders for frame in frames)
    found: list[Partner] = []
    claims: dict[Files, int] = {}
    for position, (name, frame) in enumerate(zip(names, frames, strict=True)):
        best = index.closest(name, frame, neighbours[frame.folders] == 1)
        found.append(best)
        if isinstance(best, Unpaired) or (rival := claims.setdefault(best, position)) == position:
            continue
        # Two frames want one file: it goes to the one whose name is closer, if there is one.
        mine, theirs = (_distance(names[i], frames[i], best, index.names[best]) for i in (position, rival))
        shared = Unpaired(f"both {names[rival]} and {name} match {join(partners.root, _first(best))}. Rename one.")
        if mine >= theirs:
            found[position] = shared
        if theirs >= mine:
            found[rival], claims[best] = shared, position
    return found


class _Index:
    """A listing's files, by the frames that they may belong to."""

    def __init__(self, partners: Listing, role: str) -> None:
        self.partners, self.role = partners, role
        self.names: dict[Files, Name] = {}
        self.by_stem: dict[str, list[Files]] = defaultdict(list)
        self.by_folder: dict[str, list[Files]] = defaultdict(list)
        files = files_of_role(partners.files, role)
        # CamVid's colour masks end in _L, which is no "left" unless there is a right.
        camvid = role == "labels" and not any("_R." in file for file in files)
        for file in files:
            self._add(stem := split_suffix(file)[0], file)
            if camvid and stem.endswith("_L"):
                self._add(stem[:-2], file)
        # Where some files say that they have this role, one that does not say so is something else.
        says_role = any(name.role == role for name in self.names.values())
        for each, name in self.names.items():
            if name.folders and not name.is_bare and (name.role == role or not says_role):
                self.by_folder[name.folders[-1]].append(each)
        if role == "image":
            for case, bands in channel_files(files).items():
                self._add(case, bands if len(bands) > 1 else bands[0])

    def _add(self, stem: str, files: Files) -> None:
        name = parse(stem)
        self.names.setdefault(files, name)
        self.by_stem[name.stem].append(files)

    def closest(self, name: str, frame: Name, is_alone: bool) -> Partner:
        """The best file for a frame. `is_alone` says that no other frame shares its folder."""
        ranked = self._ranked(name, frame, self.by_stem.get(frame.stem, ()))
        # CASE, and CASE/ct. In 1/7, the folder 7 of some other sequence is no case.
        if not ranked and (frame.is_bare or set(frame.folders) <= {frame.stem}):
            ranked = self._ranked(name, frame, self.by_folder.get(frame.stem, ()))
        if not ranked and is_alone and frame.folders and not frame.is_bare:  # CASE/ct_logits, and CASE/segmentation.
            bare = [files for files in self.by_stem.get(frame.folders[-1], ()) if self.names[files].is_bare]
            ranked = self._ranked(name, frame, bare)
        root = self.partners.root
        if not ranked:
            return Unpaired(
                f"no {self.role.removesuffix('s')} file in {root} is named like {name} "
                f"(there is {self.partners.files[0]}, for one). Add it, or take the frame out.",
                is_absent=True,
            )
        if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
            return Unpaired(
                f"both {ranked[0][1]} and {ranked[1][1]} in {root} match {name}. "
                "Keep one; or, if they are an image and its mask, name the mask NAME_mask."
            )
        return ranked[0][2]

    def _ranked(self, name: str, frame: Name, candidates: Iterable[Files]) -> list[tuple[tuple[int, ...], str, Files]]:
        """(distance, first file, files) of the candidates that may belong to the frame, the closest first."""
        rows = ((_distance(name, frame, files, self.names[files]), _first(files), files) for files in candidates)
        return sorted((row for row in rows if row[0][0] < _CONTRADICTING), key=lambda row: row[:2])


def _first(files: Files) -> str:
    return files if isinstance(files, str) else files[0]


def _distance(name: str, frame: Name, files: Files, partner: Name) -> tuple[int, ...]:
    """How far a file's name is from a frame's, as a key to sort by. Its first entry compares the subfolders."""
    other = split_suffix(_first(files))[0]
    if other == name:
        return (_SAME,)
    ours, theirs = frame.folders, partner.folders
    if ours != theirs:
        # A case's own folder repeats its name, and so contradicts nothing.
        ours, theirs = (tuple(part for part in each if part != frame.stem) for each in (ours, theirs))
    are_nested = set(ours) <= set(theirs) or set(theirs) <= set(ours)
    subfolders = _SAME if ours == theirs else _NESTED if are_nested else _CONTRADICTING
    base, other = name.rpartition("/")[2], other.rpartition("/")[2]
    ending = other.casefold().rpartition("_")[2]
    return (
        subfolders,
        other != base,
        other.casefold() != base.casefold(),
        CITYSCAPES.index(ending) if ending in CITYSCAPES else 0,
    )
