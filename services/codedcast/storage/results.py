"""Write output files so that each appears whole or not at all."""

import csv
import errno
import io
import json
import os
import re
import secrets
import stat
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from codedcast.data.reading import as_path
from codedcast.errors import InputError
from codedcast.fields import Array


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a path that `atomic_write` could not write, and leave nothing behind."""
    with _draft(path):
        pass


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once the block ends without an error."""
    with _draft(path) as (draft, target):
        with draft.open("wb") as file:
            yield file
        sync_file(draft)  # by its name, since some writers close their file
        draft.replace(target)
        sync_folder(target.parent)


def sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def sync_folder(path: Path) -> None:
    with suppress(OSError):  # not every system can sync a folder
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def save_results(path: str | os.PathLike[str], results: Mapping[Any, object]) -> None:
    """Write a .npz at exactly `path`, with an array for each `str(name)`, or a .csv of rows."""
    arrays = {str(name): _as_array(value) for name, value in results.items()}
    if len(arrays) < len(results):
        raise InputError("two users' names are the same as text, so their results can't be saved")
    if Path(path).suffix.lower() == ".csv":
        _save_table(path, arrays)
        return
    for name, array in arrays.items():
        shadowed = name.endswith(".npy") and f"{name}.npy" in arrays
        if shadowed or array.dtype.hasobject or re.search("[\0\ud800-\udfff]", name):
            raise InputError(f"a .npz can't hold the name or the result of the user {name!r}")
    # np.savez takes names as keywords, which clash with its own, and changes the extension.
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            # np.load looks for the exact entry first, so "a" stored as "a.npy" would be found
            # in place of a user called "a.npy". An entry needs no extension to be read.
            bare = f"{name}.npy" in arrays
            with archive.open(name if bare else f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


def _save_table(path: str | os.PathLike[str], arrays: dict[str, Array]) -> None:
    with atomic_write(path) as file, io.TextIOWrapper(file, "utf-8-sig", newline="") as text:
        for name, array in arrays.items():
            # A spreadsheet would run such a name as a formula.
            label = f"'{name}" if name.lstrip(" ").startswith(tuple("=+-@\t\r")) else name
            csv.writer(text).writerow([label, *array.ravel().tolist()])


def check_results_path(path: Path, *, by_key: bool = False) -> None:
    """Refuse, before the job starts, a name that promises another format than would be written."""
    suffixes = (".json",) if by_key else (".npz", ".csv")
    if path.suffix.lower() not in ("", *suffixes):
        raise InputError(f"these results are written as {' or '.join(suffixes)}, not {path.suffix}")
    check_writable(path)


def _as_array(value: object) -> Array:
    # NumPy would read bytes as a string, and drop the zeros at their end.
    return np.frombuffer(value, np.uint8) if isinstance(value, bytes) else np.asarray(value)


def save_by_key(path: str | os.PathLike[str], results: Mapping[Any, object]) -> None:
    """Write a JSON object, keyed by each key as text."""
    try:
        named = {
            key.decode() if isinstance(key, bytes) else str(key): value
            for key, value in results.items()
        }
        text = json.dumps(
            named, sort_keys=True, indent=0, ensure_ascii=False, default=lambda it: it.tolist()
        )
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"JSON can't hold these results: {error}") from error
    if len(named) < len(results):
        raise InputError("two keys are the same as text, so their results can't be saved")
    with atomic_write(path) as file:
        file.write(text.encode(errors="backslashreplace"))


@contextmanager
def _draft(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Path]]:
    """A new empty file beside the target, and the target. The draft never outlives the block."""
    try:
        target = Path(os.path.realpath(as_path(path)))  # write through a link, as open() does
        if target.is_dir() or os.fspath(path).endswith(os.sep):
            raise OSError(errno.EISDIR, "it is a folder; give a file's name")
        if not target.parent.is_dir():
            raise OSError(errno.ENOENT, f"there is no folder {target.parent}")
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise OSError(errno.EACCES, "it is read-only, or not a regular file")
        draft = target.with_name(f".codedcast-{secrets.token_hex(8)}.part")
        draft.touch(exist_ok=False)
        try:
            if target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            yield draft, target
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        if error.errno is None:  # a caller's own error, such as a timeout
            raise
        raise InputError(f"can't write {path}: {error.strerror}") from None
