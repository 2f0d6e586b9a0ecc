"""Hash and read the files of a dataset, which stay on the worker that offers them.

What leaves the worker from here is each file's name and a hash of its contents. Error messages
leave it too, so they quote neither a file's contents nor the dataset's location.
"""

import contextlib
import os
import socket
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgpack
from blake3 import blake3

from codedcast.data.folders import file_value
from codedcast.errors import InputError, JobError
from codedcast.storage.stores import Entry, Store, cause_of, locate, open_store, read_copy
from codedcast.storage.stores.folder import Folder, MountWatch
from codedcast.wire.blobs import KEY_BYTES, content_key
from codedcast.wire.packet import Buffer

_CHANGED = "it was changed or removed while the job was running"


class Scan(NamedTuple):
    """What a dataset held at one moment."""

    keys: dict[str, bytes]
    """Each usable file's content key, by its path from the dataset's root."""
    refusals: dict[str, str]
    """Why each of the other files can't be used."""
    references: dict[bytes, bytes]
    """By content key, what `read_reference` needs to read the file."""
    size: int
    folder: bytes = b""
    """Equal in two scans, even by two processes, if they are surely of the same folder."""
    doubtful_folders: Sequence[str] = ()
    """Those whose mount may have failed, so that their missing files don't count as deleted."""


class DatasetSource:
    """A folder or an fsspec URL that a worker offers, for as long as the worker runs.

    It remembers each file's hash until the file changes. Any thread may scan it, and the workers
    of an embedded cluster share one.
    """

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self._location, self._lock = locate(location), threading.Lock()
        self._hashed: dict[Entry, bytes] = {}
        self._mounts = MountWatch()

    def scan(self) -> Scan:
        """List the files, and hash those that are new or have changed."""
        with self._lock:
            try:
                store = open_store(self._location)
                entries = list(store.entries())
            except Exception as error:  # Each of fsspec's back ends has errors of its own.
                raise JobError(f"it can't be listed: {cause_of(error)}") from None
            new = [entry for entry in entries if not entry.refusal and entry not in self._hashed]
            with ThreadPoolExecutor(store.reads_at_once) as pool:
                hashes = (pool.map if store.reads_at_once > 1 else map)(partial(_hash, store), new)
                known: dict[Entry, bytes | str] = dict(zip(new, hashes, strict=True))
            known.update(self._hashed)
            self._hashed, keys, refusals, references, size = {}, {}, {}, {}, 0
            for entry in sorted(entries, key=lambda entry: entry.name):
                key = entry.refusal or known[entry]
                if isinstance(key, str):
                    refusals[entry.name] = key
                    continue
                keys[entry.name], size = key, size + (entry.size or 0)
                parts = self._location, entry.path, entry.name
                references[key] = msgpack.packb([key, *map(os.fsencode, parts)])
                if entry.version is not None:
                    self._hashed[entry] = key
            folders = store.folders if isinstance(store, Folder) else {}
            root = (socket.gethostname(), *folders[""][:2]) if folders else self._location
            folder = content_key(ascii(root).encode())
            return Scan(keys, refusals, references, size, folder, self._mounts.doubtful(folders))


def _hash(store: Store, entry: Entry) -> bytes | str:
    """The file's content key, or why it has none."""
    hasher = _hasher(entry.name)
    try:
        for block in store.blocks(entry):
            hasher.update(block)
    except Exception as error:
        return f"it can't be read: {cause_of(error)}"
    return hasher.digest(KEY_BYTES)


def _read_checked(location: str, path: str, name: str, key: bytes) -> bytes:
    def has_key(contents: bytes) -> bool:
        return _hasher(name).update(contents).digest(KEY_BYTES) == key

    with contextlib.suppress(Exception):  # A copy may be out of date, and the store decides.
        if (contents := read_copy(location, path)) is not None and has_key(contents):
            return contents
    try:
        contents = open_store(location).read(path)
    except Exception as error:
        raise JobError(f"it can't be read: {cause_of(error)}") from None
    if not has_key(contents):
        raise JobError(_CHANGED)
    return contents


def read_reference(reference: Buffer) -> object:
    """The value of a file that a scan found, provided that it still has the same contents."""
    if not reference:
        raise JobError(_CHANGED)
    key, *parts = msgpack.unpackb(reference)
    location, path, name = map(os.fsdecode, parts)
    contents = _read_checked(location, path, name, key)
    try:
        return file_value(name, contents)
    except Exception:  # A reader's own message may quote the contents.
        raise InputError(f"it is not a valid {Path(name).suffix} file") from None


def _hasher(name: str) -> blake3:
    """The extension decides how a file is read, so it counts as part of the contents."""
    file_name = os.fsencode(name).rpartition(b"/")[2]
    return blake3(file_name.rpartition(b".")[2].lower() + b"/")
