"""Which files of a folder count, what they are called, and what a function gets for each."""

import fnmatch
import io
import os
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from codedcast.data.names import MAX_NAMES, as_text
from codedcast.data.reading import read_array
from codedcast.data.retrying import retry_parser_race
from codedcast.errors import InputError

_SYSTEM_NAMES = frozenset(
    {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "__pycache__"}
    | {"lost+found", "$recycle.bin", "system volume information", "@eadir"}
)
# Spark, Hadoop and Arrow write these beside their data. They skip every name that starts with an
# underscore themselves, but that rule would lose a user's `_2023.npy`.
_MARKER = re.compile(
    r"_(SUCCESS|temporary|delta_log|(common_|spark_)?metadata|(started|committed)_(vacuum)?\d+)"
    r"|.*_\$folder\$"
)


class Found(NamedTuple):
    """A file under a folder, or something there that can't be read."""

    name: str
    """Its path from that folder, with `/`."""
    path: str
    refusal: str = ""
    """Why it can't be used, if it can't. This never tells where the folder is."""


def is_ignored(name: str) -> bool:
    """Whether a file or folder is hidden, a backup, a marker, or one that the system keeps."""
    hidden = name.startswith((".", "~$")) or name.endswith("~")
    return hidden or name.lower() in _SYSTEM_NAMES or bool(_MARKER.fullmatch(name))


def walk(
    folder: str | Path,
    *,
    confined: bool = False,
    on_folder: Callable[[Found, bool], None] = lambda _found, _is_empty: None,
) -> Iterator[Found]:
    """The files of a folder and of its subfolders. Links are followed, to each folder only once.

    If the walk is `confined`, a link to outside the folder is refused.
    """
    root = os.path.realpath(folder)
    waiting = deque([Found("", root)])
    visited: dict[str, str] = {}
    while waiting:
        name, path, _ = waiting.popleft()
        if path in visited:
            twice = f"it leads to the folder {visited[path]!r}, whose files would count twice"
            yield Found(name, path, twice)
            continue
        visited[path] = name or "."
        try:
            with os.scandir(path) as listing:
                entries = [entry for entry in listing if not is_ignored(entry.name)]
        except OSError as error:
            if not name:
                raise
            yield Found(name, path, f"it can't be listed: {error.strerror}")
            continue
        on_folder(Found(name, path), not entries)
        for entry in sorted(entries, key=lambda entry: entry.name):
            inner = f"{name}/{entry.name}" if name else entry.name
            if entry.is_file(follow_symlinks=False):
                yield Found(inner, entry.path)
                continue
            target = os.path.realpath(entry.path)
            if refusal := _refusal(target, root, confined=confined):
                yield Found(inner, target, refusal)
            elif Path(target).is_file():
                yield Found(inner, target)
            elif target == entry.path:
                waiting.appendleft(Found(inner, target))
            else:  # Links go last, so that a folder keeps its own name and the link is refused.
                waiting.append(Found(inner, target))


def _refusal(target: str, root: str, *, confined: bool) -> str:
    """Why a link or a folder that leads to `target` can't be followed, if it can't."""
    if confined and not Path(target).is_relative_to(root):
        return "it is a link to outside the dataset's folder"
    if Path(root).is_relative_to(target):
        return "it is a link to a folder that holds it"
    # Unlike those of Path, these tests don't raise for a place that may not be looked at.
    if not (os.path.isdir(target) or os.path.isfile(target)):  # noqa: PTH112, PTH113
        return "it is a broken link, or not a regular file"
    return ""


def without_suffix(file_name: str) -> str:
    """Such as `2024/part-0` for `2024/part-0.npy`."""
    return file_name.removesuffix(PurePosixPath(file_name).suffix)


def printable(file_name: str) -> str:
    """A name that is not valid UTF-8 could not be sent or printed as it is."""
    return as_text(os.fsencode(file_name).decode(errors="backslashreplace"))


def name_files(file_names: Iterable[str]) -> dict[str, str]:
    """Each file by its path without the suffix, unless another shares that, in natural order."""
    from natsort import natsorted

    stems = {file_name: without_suffix(file_name) for file_name in sorted(file_names)}
    uses = Counter(map(as_text, stems.values()))
    named: dict[str, str] = {}
    for file_name, stem in stems.items():
        name = printable(stem if uses[as_text(stem)] == 1 else file_name)
        if named.setdefault(name, file_name) != file_name:
            raise InputError(f"{named[name]!r} and {file_name!r} would both be {name!r}")
    return {name: named[name] for name in natsorted(named)}


def is_pattern(path: Path) -> bool:
    """Whether the path stands for some files of a folder, as `prices/*.parquet` does."""
    return "*" in path.name and not path.exists()


def list_folder(folder: Path) -> dict[str, Path]:
    """The files of a folder and its subfolders, by the names that demands use."""
    return _by_name(folder, walk(folder))


def list_matches(pattern: Path) -> dict[str, Path]:
    """The files that a pattern matches, by the names that demands use."""
    folder = pattern.parent
    matches = (
        Found(path.name, str(path), _refusal(str(path), str(folder), confined=False))
        for path in folder.iterdir()
        if fnmatch.fnmatch(path.name, pattern.name) and not (is_ignored(path.name) or path.is_dir())
    )
    return _by_name(folder, matches)


def _by_name(folder: Path, files: Iterable[Found]) -> dict[str, Path]:
    file_names: list[str] = []
    for file in files:
        if file.refusal:
            raise InputError(f"{file.name!r} can't be used: {file.refusal}")
        if len(file_names) == MAX_NAMES:
            raise InputError(f"there are more files than the limit of {MAX_NAMES:,}")
        file_names.append(file.name)
    if not file_names:
        raise InputError("there are no files here; hidden files and markers are not read")
    return {name: folder / file_name for name, file_name in name_files(file_names).items()}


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
