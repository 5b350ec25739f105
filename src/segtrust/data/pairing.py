"""Finding a folder's files, and pairing them with frames by name: never by their order."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from segtrust._runtime.errors import InputError
from segtrust.io.files import Location, exists, files_below, is_folder, is_url, join, split_suffix
from segtrust.io.readers import SUFFIXES

# Words that tell a file's role, not its frame.
_ROLE = (
    "(?:logits?|probs?|probabilities|softmax|scores?|outputs?|preds?|predictions?|"
    "labels?|masks?|gt|seg|segmentations?|annotations?|images?|img|rgb|sat|leftimg8bit|gtfine|gtcoarse)"
)
_CITYSCAPES = ("labelids", "labeltrainids", "color")  # From the most to the least wanted.
_AFFIX = re.compile(rf"^{_ROLE}[_.-]|(?:[_.-]{_ROLE})+(?:_(?:{'|'.join(_CITYSCAPES)}))?$")
_ROLE_FOLDER = re.compile(_ROLE)
_CHANNEL = re.compile(r"(.+)_(\d{4})")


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


Partner = str | tuple[str, ...] | Unpaired


def absolute(path: Location) -> str:
    """A path that also holds for a worker with another current folder."""
    return str(path) if is_url(path) else os.path.abspath(os.path.expanduser(path))


def find_files(location: Location, role: str) -> Listing:
    """The files of this role in a folder and its subfolders, or the one file named, sorted by name."""
    if not os.fspath(location) or not exists(root := absolute(location)):
        raise InputError(f"{location}: there is no such file or folder.")
    if not is_folder(root):
        return listed([root])
    suffixes = SUFFIXES[role]
    files = sorted(name for name in files_below(root) if name.lower().endswith(suffixes))
    if role == "scores":
        # nnU-Net leaves its hard prediction beside the probabilities.
        archives = {name[:-4] for name in files if name.endswith(".npz")}
        beside = (".nii.gz", ".nii", ".tif", ".tiff")
        files = [name for name in files if not (name.endswith(beside) and split_suffix(name)[0] in archives)]
    if not files:
        hint = " Pictures and predicted masks will not do: give logits, or the network with --images."
        raise InputError(
            f"{location}: there are no {role.removesuffix('s')} files here. They end in {', '.join(suffixes)}."
            + hint * (role == "scores" and any(name.lower().endswith(SUFFIXES["image"]) for name in files_below(root)))
        )
    return Listing(root, files)


def listed(paths: Iterable[Location]) -> Listing:
    """The user's own list of files, in its order."""
    whole = [absolute(path).replace(os.sep, "/") for path in paths]
    folder, slash, _ = os.path.commonprefix(whole).rpartition("/")
    return Listing(folder + slash, [path[len(folder + slash) :] for path in whole])


def frame_names(listing: Listing) -> list[str]:
    """The names of a folder's frames, which must differ."""
    names = [listing.name(i) for i in range(len(listing))]
    for name, following in pairwise(sorted(names)):
        if name == following:
            raise InputError(f"{listing.root}: the frame {name} is here in several formats. Keep one.")
    return names


def channel_files(files: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """nnU-Net's images: for each CASE, the files CASE_0000, CASE_0001 and so on."""
    cases = defaultdict(list)
    for file in files:
        if match := _CHANNEL.fullmatch(split_suffix(file)[0]):
            cases[match[1]].append((int(match[2]), file))
    return {
        case: tuple(file for _, file in sorted(bands))
        for case, bands in cases.items()
        if sorted(number for number, _ in bands) == list(range(len(bands)))
    }


def pair(names: Sequence[str], partners: Listing, role: str) -> list[Partner]:
    """For each frame name, its file below `partners.root`, its files if each holds a band, or why there is none."""
    index = _index(partners, role)
    found: list[Partner] = []
    claims: dict[str | tuple[str, ...], int] = {}
    for position, name in enumerate(names):
        candidates = index.get(_key(name), ())
        best = candidates[0] if len(candidates) == 1 and "/" not in name else _closest(name, candidates, partners, role)
        found.append(best)
        if isinstance(best, Unpaired) or (rival := claims.setdefault(best, position)) == position:
            continue
        # Two frames want one file: it goes to the one whose name is closer, if there is one.
        mine, theirs = _distance(name, best), _distance(names[rival], best)
        shared = Unpaired(f"both {names[rival]} and {name} match {join(partners.root, _first(best))}. Rename one.")
        if mine >= theirs:
            found[position] = shared
        if theirs >= mine:
            found[rival], claims[best] = shared, position
    return found


def _key(name: str) -> str:
    return _AFFIX.sub("", name.rpartition("/")[2].casefold())


def _index(partners: Listing, role: str) -> dict[str, tuple[str | tuple[str, ...], ...]]:
    index: dict[str, tuple[str | tuple[str, ...], ...]] = {}

    def add(name: str, files: str | tuple[str, ...]) -> None:
        key = _key(name)
        index[key] = (*index.get(key, ()), files)

    # CamVid's colour masks end in _L, which is no "left" unless there is a right.
    camvid = role == "labels" and not any("_R." in file for file in partners.files)
    for file in partners.files:
        add(name := split_suffix(file)[0], file)
        if camvid and name.endswith("_L"):
            add(name[:-2], file)
    if role == "image":
        for case, bands in channel_files(partners.files).items():
            add(case, bands if len(bands) > 1 else bands[0])
    return index


def _first(files: str | tuple[str, ...]) -> str:
    return files if isinstance(files, str) else files[0]


def _folders(name: str) -> list[str]:
    return [part for part in name.casefold().split("/")[:-1] if not _ROLE_FOLDER.fullmatch(part)]


def _distance(name: str, files: str | tuple[str, ...]) -> tuple[int, ...]:
    """How far a file's name is from a frame's. A first entry of 2 means that they lie in different subfolders."""
    other = split_suffix(_first(files))[0]
    if other == name:
        return (0,)
    ours, theirs = _folders(name), _folders(other)
    apart = 0 if ours == theirs else 1 if set(ours) <= set(theirs) or set(theirs) <= set(ours) else 2
    base, other = name.rpartition("/")[2], other.rpartition("/")[2]
    ending = other.casefold().rpartition("_")[2]
    return (
        apart,
        other != base,
        other.casefold() != base.casefold(),
        _CITYSCAPES.index(ending) if ending in _CITYSCAPES else 0,
    )


def _closest(name: str, candidates: Sequence[str | tuple[str, ...]], partners: Listing, role: str) -> Partner:
    ranked = sorted(((_distance(name, files), _first(files), files) for files in candidates), key=lambda row: row[:2])
    if not ranked or ranked[0][0][0] == 2:
        return Unpaired(
            f"no {role.removesuffix('s')} file in {partners.root} is named like {name} "
            f"(there is {partners.files[0]}, for one). Add it, or take the frame out."
        )
    if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
        return Unpaired(f"both {ranked[0][1]} and {ranked[1][1]} in {partners.root} match {name}. Keep one.")
    return ranked[0][2]
