"""What a file's name says: which frame it belongs to, and whether it holds scores, labels or an image."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from segtrust.io.files import split_suffix
from segtrust.io.readers import SUFFIXES

CITYSCAPES = ("labelids", "labeltrainids", "color")
"""The endings of Cityscapes' masks, from the most to the least wanted."""

# Words that tell a file's role, not its frame. What is made of a file keeps its name, so the first role here wins.
_WORDS = {
    "scores": "logits?|probs?|probabilities|softmax|scores?|outputs?|preds?|predictions?|trans",
    "labels": "labels?|labelst[rs]|masks?|gt|ground_?truths?|seg|segmentations?|segmentationclass|annotations?|"
    "ann_dir|gtfine|gtcoarse",
    "image": "images?|imagest[rs]|imaging|img_dir|imgs?|jpegimages|rgb|sat|leftimg8bit",
}
_WORD = f"(?:{'|'.join(_WORDS.values())})"
# Such words as a whole name, at its start, or at its end, where one of Cityscapes' endings may follow.
_AFFIX = re.compile(rf"^(?:{_WORD}(?:[_.-]{_WORD})*$|{_WORD}[_.-])|(?:[_.-]{_WORD})+(?:_(?:{'|'.join(CITYSCAPES)}))?$")
_ROLES = {role: re.compile(rf"(?<![a-z])(?:{words})(?![a-z])") for role, words in _WORDS.items()}
# np.save turns NAME.png into NAME.png.npy, and scripts make NAME.png_mask.png.
_INNER_SUFFIX = re.compile(rf"(?<=.)(?:{'|'.join(map(re.escape, SUFFIXES['image']))})(?=(?:[_.-]{_WORD})*$)")
_FOLD = re.compile(r"(?<![^/])fold_\d+/validation(_raw)?$")
_FIRST_CHANNEL = re.compile(r"(images[^/]*/[^/]+)_0000$")
_LOSSY = (".jpg", ".jpeg", ".webp")
_NUMBER = re.compile(r"\d\d+")  # Not the 8 of leftImg8bit.


_FrameKey = tuple[tuple[str, ...], str]
"""The `folders` and `stem` of a name."""


class Name(NamedTuple):
    """A name without letter case, suffixes and the words for roles."""

    folders: tuple[str, ...]
    stem: str
    role: str | None
    is_bare: bool
    """Whether the file is named by its role alone, as in CASE/segmentation. Its stem is then its folder's name."""


def parse(name: str) -> Name:
    """Take apart a path below a folder that has lost its format's suffix."""
    folder, _, base = unicodedata.normalize("NFC", name.casefold()).rpartition("/")
    base = _INNER_SUFFIX.sub("", base)
    folders, folder_words = _parse_folder(folder)
    stem = _AFFIX.sub("", base)
    own_words = " ".join(_AFFIX.findall(base)) if stem != base else ""
    role = _role(folder_words + own_words)
    if stem or not folders:
        return Name(folders, stem, role, not stem)
    return Name(folders[:-1], folders[-1], role, True)


@lru_cache(4096)
def _parse_folder(folder: str) -> tuple[tuple[str, ...], str]:
    """The parts that tell frames apart, and the words for roles in the deepest part that has any."""
    parts = _FOLD.sub("", folder).split("/")
    words = next(filter(None, map(_AFFIX.findall, reversed(parts))), [])
    return tuple(filter(None, (_AFFIX.sub("", part) for part in parts))), " ".join([*words, ""])


@lru_cache(256)
def _role(words: str) -> str | None:
    return next((role for role, pattern in _ROLES.items() if pattern.search(words)), None)


def files_of_role(files: Sequence[str], role: str) -> list[str]:
    """Leave out the files of other roles, where one tree holds several.

    A name alone shows nothing, since masks are often named as their images. Two files for one frame do.
    """
    if role not in _WORDS or _have_one_role(files):
        return list(files)
    frames_by_role: dict[str | None, set[_FrameKey]] = {each: set() for each in (*_WORDS, None)}
    roles, previews, case_folders = [], set(), set()
    for file in files:
        stem, suffix = split_suffix(file)
        name = _parse_file(stem)
        roles.append("image" if suffix in _LOSSY else name.role)
        frames_by_role[roles[-1]].add(frame := (name.folders, name.stem))
        if name.folders and name.role is None:  # CASE/ct lies beside CASE/label.
            case_folders.add((name.folders[:-1], name.folders[-1]))
        # Such a picture may be a mere preview of the file with the plain name.
        if role == "image" and (stem.lower().endswith("rgb") or suffix in _LOSSY):
            previews.add(frame)
    own, plain = frames_by_role.pop(role), frames_by_role.pop(None)
    others = set().union(*frames_by_role.values())
    # Scores are often called masks, so only scores that say what they are push other files out.
    keeps_others = others.isdisjoint(own if role == "scores" else own | plain | case_folders)
    # Plain names have another role if most of their frames also have a file that says this one.
    keeps_plain = role == "scores" or 2 * len(plain & (own - previews)) <= len(plain)
    # NAME.png is the mask of NAME.jpg.
    photos = {split_suffix(file)[0] for file in files if role == "image" and file.lower().endswith(_LOSSY)}
    return [
        file
        for file, its_role in zip(files, roles, strict=True)
        if (its_role == role or (keeps_plain if its_role is None else keeps_others))
        and not (file.lower().endswith((".png", ".bmp")) and file[:-4] in photos)
    ]


def _have_one_role(files: Sequence[str]) -> bool:
    """The quick answer for most folders. Names that differ only in their numbers are parsed once."""
    seen = set()
    for pattern in set(_NUMBER.sub("0000", "\0".join(files)).split("\0")):
        stem, suffix = split_suffix(pattern)
        seen.add("photograph" if suffix in _LOSSY else _parse_file(stem).role)
        if len(seen) > 1:
            return False
    return True


def _parse_file(stem: str) -> Name:
    """nnU-Net's images/CASE_0000 stands for CASE."""
    return parse(_FIRST_CHANNEL.sub(r"\1", stem) if stem.endswith("_0000") else stem)
