"""The files that a job's function is applied to, from whatever form they come in."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, overload

import numpy as np
from scipy import sparse

from codedcast.data.matrix import MAX_NAMES
from codedcast.data.names import as_text, positions
from codedcast.data.reading import as_path, read_array, read_arrays, reading
from codedcast.errors import InputError

_LITTER = frozenset({"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"})


@dataclass(frozen=True, eq=False)
class Library:
    """Files in order, with their names if they have any."""

    values: Sequence[object]
    names: tuple[str, ...] | None


def load_library(source: object) -> Library:
    """Check files given as a sequence, an array, a mapping by name, a folder, a .npy or a .npz."""
    if not isinstance(source, str | os.PathLike):
        return _from_object(source)
    path = as_path(source)
    with reading(path):
        if path.is_dir():
            return _from_folder(path)
        path.stat()
        if path.suffix.lower() == ".npy":
            return _from_object(read_array(path))
        if path.suffix.lower() == ".npz":
            return _from_object(read_arrays(path))
        raise InputError("files must be a folder, a .npy or a .npz")


def _from_object(source: Any) -> Library:
    if isinstance(source, Mapping):
        _check_count(len(source))
        positions(source, "file")
        return Library(tuple(source.values()), tuple(map(str, source)))
    if hasattr(source, "iloc"):
        return _from_pandas(source)
    if sparse.issparse(source):
        raise InputError("files can't be one sparse matrix; give a dense array or a list")
    if isinstance(source, Set):
        raise InputError("files can't be a set, which has no order; give a list or a mapping")
    if (
        isinstance(source, bytes | bytearray)
        or not isinstance(source, Iterable)
        or getattr(source, "ndim", None) == 0
    ):
        raise InputError(
            "files must be a sequence, an array with a first axis, a mapping or a path, "
            f"not a single {type(source).__name__}"
        )
    if isinstance(source, np.matrix):
        source = np.asarray(source)
    if isinstance(source, list) or not isinstance(source, np.ndarray | Sequence):
        source = tuple(islice(source, MAX_NAMES + 1))
    _check_count(len(source))
    return Library(source, None)


def _from_pandas(table: Any) -> Library:
    """Rows are files, as for an array; iterating over a DataFrame would give its titles."""
    labels = table.index.tolist()
    _check_count(len(labels))
    positions(labels, "file")
    named = labels != list(range(len(labels)))
    return Library(table.to_numpy(), tuple(map(str, labels)) if named else None)


def _check_count(count: int) -> None:
    if not count:
        raise InputError("there are no files")
    if count > MAX_NAMES:
        raise InputError(f"there are more files than the limit of {MAX_NAMES:,}")


def _from_folder(folder: Path) -> Library:
    from natsort import natsorted

    found = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")) or path.name.endswith("~"):
            continue
        if path.name.lower() in _LITTER or path.is_dir():
            continue
        if not path.is_file():
            raise InputError(f"{path.name!r} is a broken link, or not a regular file")
        found.append(path)
    stems = Counter(as_text(path.stem) for path in found)
    paths: dict[str, Path] = {}
    for path in found:
        whole = path.stem if stems[as_text(path.stem)] == 1 else path.name
        # A name that is not valid UTF-8 could not be sent or printed as it is.
        name = as_text(os.fsencode(whole).decode(errors="backslashreplace"))
        if paths.setdefault(name, path) is not path:
            raise InputError(f"{paths[name].name!r} and {path.name!r} would both be {name!r}")
    if not paths:
        raise InputError("the folder has no files; hidden files and subfolders are not read")
    _check_count(len(paths))
    names = tuple(natsorted(paths))
    return Library(_OnDisk([paths[name] for name in names]), names)


class _OnDisk(Sequence[object]):
    """Reads each file when it is asked for, so that one which nobody wants is never read."""

    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths

    def __len__(self) -> int:
        return len(self._paths)

    @overload
    def __getitem__(self, index: int) -> object: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[object]: ...
    def __getitem__(self, index: int | slice) -> object:
        if isinstance(index, slice):
            return _OnDisk(self._paths[index])
        path = self._paths[index]
        with reading(path):
            return read_array(path) if path.suffix.lower() == ".npy" else path.read_bytes()
