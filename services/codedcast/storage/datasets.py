"""List and read the files of a dataset, which stay on the worker that offers them.

What leaves the worker from here is each file's name and a hash of its contents. Error messages
leave it too, so they quote neither a file's contents nor the dataset's location.
"""

import os
import stat
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, NamedTuple

import msgpack
from blake3 import blake3

from codedcast.data.folders import file_value, is_ignored
from codedcast.data.reading import as_path
from codedcast.errors import InputError, JobError
from codedcast.wire.blobs import KEY_BYTES
from codedcast.wire.packet import Buffer

_BLOCK_BYTES = 4 << 20
_DOWNLOADS_AT_ONCE = 8
# A file that is written twice within one tick of its file system's clock keeps its times.
_TICK_SECONDS, _COARSE_TICK_SECONDS = 0.05, 2.0
_CHANGED = "it was changed or removed while the job was running"
_REMOTE_VERSIONS = "ETag", "etag", "generation"


class _Entry(NamedTuple):
    """A file as its folder lists it."""

    name: str
    path: str = ""
    size: int = 0
    version: object = None
    """It changes whenever the contents do. With None, only reading them can tell."""
    refusal: str = ""
    """Why the file can't be used, if it can't."""


class Scan(NamedTuple):
    """What a dataset held at one moment."""

    keys: dict[str, bytes]
    """Each usable file's content key, by its file name."""
    refusals: dict[str, str]
    """Why each of the other files can't be used."""
    references: dict[bytes, bytes]
    """By content key, what `read_reference` needs to read the file."""
    size: int


class DatasetSource:
    """A folder or an fsspec URL that a worker offers, for as long as the worker runs.

    It remembers each file's hash until the file changes. Any thread may scan it, and the workers
    of an embedded cluster share one.
    """

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self._url, self._lock = "", threading.Lock()
        self._hashed: dict[_Entry, bytes] = {}
        if isinstance(location, str) and "://" in location:
            try:
                system, self._root = _open_url(location)
            except (ImportError, ValueError) as error:
                raise InputError(f"can't open {location.partition('://')[0]}://: {error}") from None
            if "file" not in system.protocol:
                self._url = location
                return
            location = self._root
        self._root = str(as_path(location).absolute())
        if not Path(self._root).is_dir():
            raise InputError(f"{self._root} is not a folder")

    def scan(self) -> Scan:
        """List the files, and hash those that are new or have changed."""
        with self._lock:
            listed = _list_url(self._url) if self._url else _list_folder(self._root)
            try:
                entries = sorted(listed, key=lambda it: it.name)
            except Exception as error:  # Each of fsspec's back ends has errors of its own.
                raise JobError(f"it can't be listed: {_cause(error)}") from error
            new = [it for it in entries if not it.refusal and it not in self._hashed]
            with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
                hashes = (pool.map if self._url else map)(self._hash, new)
                known: dict[_Entry, bytes | str] = dict(zip(new, hashes, strict=True))
            known.update(self._hashed)
            self._hashed, keys, refusals, references, size = {}, {}, {}, {}, 0
            for entry in entries:
                key = entry.refusal or known[entry]
                if isinstance(key, str):
                    refusals[entry.name] = key
                    continue
                keys[entry.name], size = key, size + entry.size
                parts = self._url, entry.path, entry.name
                references[key] = msgpack.packb([key, *map(os.fsencode, parts)])
                if entry.version is not None:
                    self._hashed[entry] = key
            return Scan(keys, refusals, references, size)

    def _hash(self, entry: _Entry) -> bytes | str:
        """The file's content key, or why it has none."""
        hasher = _hasher(entry.name)
        try:
            with _open(self._url, entry.path) as file:
                while block := file.read(_BLOCK_BYTES):
                    hasher.update(block)
        except Exception as error:
            return f"it can't be read: {_cause(error)}"
        return hasher.digest(KEY_BYTES)


def read_reference(reference: Buffer) -> object:
    """The value of a file that a scan found, provided that it still has the same contents."""
    if not reference:
        raise JobError(_CHANGED)
    key, *parts = msgpack.unpackb(reference)
    url, path, name = map(os.fsdecode, parts)
    try:
        with _open(url, path) as file:
            contents = file.read()
    except Exception as error:
        raise JobError(f"it can't be read: {_cause(error)}") from None
    if _hasher(name).update(contents).digest(KEY_BYTES) != key:
        raise JobError(_CHANGED)
    try:
        return file_value(name, contents)
    except Exception:  # A reader's own message may quote the contents.
        raise InputError(f"it is not a valid {Path(name).suffix} file") from None


def _hasher(name: str) -> blake3:
    """The extension decides how a file is read, so it counts as part of the contents."""
    return blake3(os.fsencode(name).rpartition(b".")[2].lower() + b"/")


def _cause(error: Exception) -> str:
    return error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__


def _open_url(url: str) -> tuple[Any, str]:
    import fsspec

    system, root = fsspec.url_to_fs(url)
    return system, root


def _open(url: str, path: str) -> BinaryIO:
    file: BinaryIO = _open_url(url)[0].open(path, "rb") if url else Path(path).open("rb")  # noqa: SIM115
    return file


def _is_settled(changed: float) -> bool:
    """Whether a later write is sure to change a file's time."""
    return abs(time.time() - changed) > (_TICK_SECONDS if changed % 1 else _COARSE_TICK_SECONDS)


def _list_folder(folder: str) -> Iterator[_Entry]:
    root = os.path.realpath(folder)
    with os.scandir(root) as found:
        for entry in found:
            if is_ignored(entry.name) or entry.is_dir(follow_symlinks=False):
                continue
            path = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
            try:
                status = os.lstat(path)
            except OSError as error:
                yield _Entry(entry.name, refusal=f"it can't be read: {_cause(error)}")
                continue
            if stat.S_ISDIR(status.st_mode):
                continue
            if entry.is_symlink() and not Path(path).is_relative_to(root):
                yield _Entry(entry.name, refusal="it is a link to outside the dataset's folder")
            elif not stat.S_ISREG(status.st_mode):
                yield _Entry(entry.name, refusal="it is not a regular file")
            else:
                # A program can set a file's modification time back, but not its time of change.
                times = status.st_ino, status.st_mtime_ns, status.st_ctime_ns
                settled = _is_settled(status.st_ctime)
                yield _Entry(entry.name, path, status.st_size, times if settled else None)


def _list_url(url: str) -> Iterator[_Entry]:
    system, root = _open_url(url)
    system.invalidate_cache()
    for info in system.ls(root, detail=True):
        path = info["name"]
        name = PurePosixPath(path).name
        # An object store may list the folder itself, and a web page may link to anywhere.
        inside = path.strip("/") == f"{root.strip('/')}/{name}".strip("/")
        if not inside or path.endswith("/") or info["type"] == "directory" or is_ignored(name):
            continue
        if info["type"] != "file" or info.get("islink"):
            yield _Entry(name, refusal="it is a link, or not a regular file")
        else:
            yield _Entry(name, path, info.get("size") or 0, _remote_version(info))


def _remote_version(info: dict[str, Any]) -> object:
    if version := next(filter(None, map(info.get, _REMOTE_VERSIONS)), None):
        return version
    changed = info.get("mtime")
    changed = changed.timestamp() if isinstance(changed, datetime) else changed
    return changed if isinstance(changed, int | float) and _is_settled(changed) else None
