"""Choose the store for an fsspec URL."""

import os
from typing import Any

import fsspec
from fsspec.archive import AbstractArchiveFileSystem
from fsspec.implementations.cached import CachingFileSystem
from fsspec.implementations.local import LocalFileSystem

from codedcast.storage.stores.base import Store
from codedcast.storage.stores.folder import Folder
from codedcast.storage.stores.remote import Archive, Bucket, Remote
from codedcast.storage.stores.web import WebFolder

_BY_PROTOCOL: dict[str, type[Remote]] = {"s3": Bucket, "gs": Bucket, "http": WebFolder}

# Opening an archive reads its whole index, so each process keeps the last that it opened of a URL.
_archives: dict[tuple[int, str], Archive] = {}


def open_store(url: str) -> Store:
    system, root = _uncached(url)
    if isinstance(system, LocalFileSystem):
        return Folder(root)
    if isinstance(system, AbstractArchiveFileSystem):
        archive = _archives[os.getpid(), url] = Archive(system, root)
        return archive
    protocols = [system.protocol] if isinstance(system.protocol, str) else system.protocol
    kind = next(filter(None, map(_BY_PROTOCOL.get, protocols)), Remote)
    return kind(lambda: _uncached(url)[0], root)


def read_copy(url: str, path: str) -> bytes | None:
    if archive := _archives.get((os.getpid(), url)):
        return archive.read(path)
    system, _ = fsspec.url_to_fs(url)
    return bytes(system.cat_file(path)) if isinstance(system, CachingFileSystem) else None


def _uncached(url: str) -> tuple[Any, str]:
    """A cache such as `filecache::` would hide a change to a file, so this goes behind it."""
    system, root = fsspec.url_to_fs(url)
    while isinstance(system, CachingFileSystem):
        system = system.fs
    return system, root
