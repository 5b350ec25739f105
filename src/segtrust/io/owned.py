"""A list of the files that segtrust wrote in a folder, for results that have no journal."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from segtrust._runtime.errors import InputError
from segtrust.io.atomic import remove_partial_files, writing
from segtrust.io.files import delete, exists, join, not_ours, read_bytes, split_folder, stamp


@contextmanager
def owning(folder: str, list_name: str, names: Collection[str]) -> Iterator[None]:
    """Claim the files that the block writes, unless somebody else's is in the way.

    Afterwards the files of earlier blocks are deleted, unless they were edited since.
    """
    path, stamps = join(folder, list_name), dict[str, str | None]()
    if exists(path):
        try:
            stamps = dict(json.loads(read_bytes(path)))
        except (ValueError, TypeError):
            raise InputError(f"{path}: this list is damaged. Choose a new folder for the results.") from None

    def save(content: dict[str, str | None]) -> None:
        with writing(path) as temporary:
            temporary.write_text(json.dumps(content), "utf-8")

    for name in names:
        if name not in stamps and exists(join(folder, name)):
            raise not_ours(join(folder, name))
    for place in {split_folder(join(folder, name))[0] for name in (list_name, *names)}:
        remove_partial_files(place)
    save(stamps | dict.fromkeys(names))  # First, so that what a killed run leaves is known to be ours.
    yield
    for name in stamps.keys() - names:
        if stamps[name] is not None:
            delete(join(folder, name), stamps[name])
    save({name: stamp(join(folder, name)) for name in names})
