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
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from codedcast.data.folders import is_pattern, walk
from codedcast.data.leaves import Leaf, leaves
from codedcast.data.names import quoted
from codedcast.data.reading import as_path, reading
from codedcast.errors import InputError
from codedcast.fields import Array

_LONGEST_KEY = 65_535
_Results = Iterable[tuple[str, list[Leaf]]]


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
        sync_file(draft)  # It is opened again, since some writers close their file.
        draft.replace(target)
        sync_folder(target.parent)


def sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def sync_folder(path: Path) -> None:
    with suppress(OSError):  # Not every system can sync a folder.
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[object]) -> None:
    """Refuse, before any work is done, outputs that can't be written or would replace an input.

    The inputs that count are paths: of a file, of a folder of files, or a pattern.
    """
    paths = [as_path(it) for it in inputs if isinstance(it, Path)]
    targets = set()
    for output in filter(None, outputs):
        check_writable(output)
        target = Path(os.path.realpath(as_path(output)))
        if target in targets:
            raise InputError(f"two outputs would both be written to {output}")
        targets.add(target)
        for path in _files_of(paths) if target.exists() else ():
            if path.exists() and target.samefile(path):
                raise InputError(f"writing {output} would destroy the input {path}; choose another")


def _files_of(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        with reading(path):
            if path.is_dir():
                yield from (Path(file.path) for file in walk(path) if not file.refusal)
            else:
                yield from path.parent.glob(path.name) if is_pattern(path) else [path]


def check_results_path(path: Path, inputs: Iterable[object], *, by_key: bool = False) -> None:
    """`check_outputs`, and refuse a name that promises another format than would be written."""
    suffixes = (".json",) if by_key else (".npz", ".csv")
    if path.suffix.lower() not in ("", *suffixes):
        raise InputError(f"these results are written as {' or '.join(suffixes)}, not {path.suffix}")
    check_outputs([path], inputs)


def save_results(path: str | os.PathLike[str], results: Mapping[Any, object]) -> None:
    """Write a .npz at exactly `path`, or a .csv with a row for each user."""
    save_arrivals(path, list(results), results.items())


def save_arrivals(
    path: str | os.PathLike[str], users: Sequence[Any], arrivals: Iterable[tuple[Any, object]]
) -> None:
    """`save_results`, writing each (user, result) as it comes. The file appears after the last."""
    names = [str(user) for user in users]
    if len(set(names)) < len(names):
        raise InputError("two users' names are the same as text, so their results can't be saved")
    results: Iterator[tuple[str, list[Leaf]]]
    results = ((str(user), list(leaves(value))) for user, value in arrivals)
    # The draft is made only now, so that a process that is killed while it waits leaves none.
    results = chain(list(islice(results, 1)), results)
    write = _write_table if Path(path).suffix.lower() == ".csv" else _write_archive
    with atomic_write(path) as file:
        write(file, names, results)


def save_value(stem: Path, value: object) -> Path:
    """Write one result as STEM.npy, or as STEM.npz if it is a tree or has labels."""
    found = list(leaves(value))
    plain = len(found) == 1 and not found[0].path and not found[0].labels
    path = stem.with_name(stem.name + (".npy" if plain else ".npz"))
    with atomic_write(path) as file:
        if plain:
            np.lib.format.write_array(file, found[0].values, allow_pickle=False)
        else:
            with zipfile.ZipFile(file, "w") as archive:
                _write_entries(archive, _keyed((), found), frozenset())
    return path


def _keyed(root: tuple[str, ...], found: list[Leaf]) -> Iterator[tuple[str, Array]]:
    for leaf in found:
        path = (*root, *leaf.path)
        yield "/".join(path or ["values"]), leaf.values
        yield from (("/".join([*path, axis]), labels) for axis, labels in leaf.label_arrays())


def _write_archive(file: BinaryIO, names: list[str], results: _Results) -> None:
    # np.savez takes names as keywords, which clash with its own, and changes the extension.
    known = frozenset(names)
    if any(name.endswith(".npy") and f"{name}.npy" in known for name in names):
        raise InputError("a .npz can't tell apart names that end in .npy and in .npy.npy")
    with zipfile.ZipFile(file, "w") as archive:
        entries = {}
        for name, found in results:
            start = len(archive.filelist)
            _write_entries(archive, _keyed((name,), found), known)
            entries[name] = archive.filelist[start:]
        # Readers list the entries in this order, whatever order they were written in.
        archive.filelist[:] = [entry for name in names for entry in entries.get(name, ())]


def _write_entries(
    archive: zipfile.ZipFile, arrays: Iterable[tuple[str, Array]], names: frozenset[str]
) -> None:
    written = archive.NameToInfo
    for key, array in arrays:
        # np.load looks for the exact entry first, so "a" stored as "a.npy" would be found in place
        # of a user called "a.npy". An entry needs no extension to be read.
        entry = key if f"{key}.npy" in names else f"{key}.npy"
        if any(it in written for it in (key, entry, f"{entry}.npy" if entry != key else key)):
            raise InputError(f"two results would have the name {quoted(key)} in the .npz")
        if re.search("[\0\ud800-\udfff]", key) or len(entry.encode()) > _LONGEST_KEY:
            raise InputError(f"a .npz can't hold the name {quoted(key)}")
        if array.dtype.hasobject:
            raise InputError(f"a .npz can't hold the result {quoted(key)}, which is not numbers")
        with archive.open(entry, "w", force_zip64=True) as member:
            np.lib.format.write_array(member, array, allow_pickle=False)


def _write_table(file: BinaryIO, names: list[str], results: _Results) -> None:
    """Rows keep the users' order, so a result that comes early waits for those before it."""
    waiting, upcoming = {}, deque(names)
    with io.TextIOWrapper(file, "utf-8-sig", "backslashreplace", newline="") as text:
        writer, layout = csv.writer(text), None
        for name, found in results:
            waiting[name] = found
            while upcoming and upcoming[0] in waiting:
                row = waiting.pop(user := upcoming.popleft())
                titled = any(leaf.path or leaf.labels for leaf in row)
                titles = [title for leaf in row for title in leaf.titles()] if titled else []
                if layout is None and titled:
                    writer.writerow(["user", *map(_as_cell, titles)])
                elif layout is not None and titles != layout:
                    raise InputError("these results differ in their labels; save them as a .npz")
                layout = titles
                cells = (cell for leaf in row for cell in leaf.values.ravel().tolist())
                if any(leaf.values.dtype.kind in "OU" for leaf in row):
                    cells = (_as_cell(it) if isinstance(it, str) else it for it in cells)
                writer.writerow([_as_cell(user), *cells])


def _as_cell(text: str) -> str:
    """A spreadsheet would run text that starts with one of these as a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(tuple("=+-@\t\r")) else text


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
        target = Path(os.path.realpath(as_path(path)))  # A link is followed, as by open().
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
        if error.errno is None:  # This is a caller's own error, such as a timeout.
            raise
        raise InputError(f"can't write {path}: {error.strerror}") from None
