"""Which files of a folder count, what they are called, and what a function gets for each."""

import fnmatch
import io
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PurePath

import numpy as np

from codedcast.data.names import as_text
from codedcast.data.reading import read_array
from codedcast.data.retrying import retry_parser_race
from codedcast.errors import InputError

_SYSTEM_FILES = frozenset({"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"})


def is_ignored(file_name: str) -> bool:
    """Whether this is a hidden file, a backup, or one that the system keeps for itself."""
    hidden = file_name.startswith((".", "~$")) or file_name.endswith("~")
    return hidden or file_name.lower() in _SYSTEM_FILES


def name_files(file_names: Iterable[str]) -> dict[str, str]:
    """Each file by its stem, or by its whole name if it shares a stem, in natural order."""
    from natsort import natsorted

    stems = {file_name: PurePath(file_name).stem for file_name in sorted(file_names)}
    uses = Counter(map(as_text, stems.values()))
    named: dict[str, str] = {}
    for file_name, stem in stems.items():
        whole = stem if uses[as_text(stem)] == 1 else file_name
        # A name that is not valid UTF-8 could not be sent or printed as it is.
        name = as_text(os.fsencode(whole).decode(errors="backslashreplace"))
        if named.setdefault(name, file_name) != file_name:
            raise InputError(f"{named[name]!r} and {file_name!r} would both be {name!r}")
    return {name: named[name] for name in natsorted(named)}


def is_pattern(path: Path) -> bool:
    """Whether the path stands for some files of a folder, as `prices/*.parquet` does."""
    return "*" in path.name and not path.exists()


def list_folder(folder: Path, pattern: str = "*") -> dict[str, Path]:
    """The folder's files whose names match `pattern`, by the names that demands use."""
    found = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if is_ignored(entry.name) or entry.is_dir() or not fnmatch.fnmatch(entry.name, pattern):
                continue
            if not entry.is_file():
                raise InputError(f"{entry.name!r} is a broken link, or not a regular file")
            found.append(entry.name)
    if not found:
        raise InputError("there are no files here; hidden files and subfolders are not read")
    return {name: folder / file_name for name, file_name in name_files(found).items()}


def holds_array(file_name: str) -> bool:
    """In a folder, a .npy file is an array and any other file is bytes."""
    return file_name.lower().endswith(".npy")


def read_file(path: Path) -> object:
    """What a function gets for this file of a folder."""
    return read_array(path) if holds_array(path.name) else path.read_bytes()


@retry_parser_race
def file_value(file_name: str, data: bytes) -> object:
    """`read_file` for a file whose bytes have been read already."""
    if holds_array(file_name):
        return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    return data
