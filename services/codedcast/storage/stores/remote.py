"""Datasets that fsspec lists: on a file server, in an object store or in an archive.

fsspec's own `walk` leaves out a folder that it can't list, and says nothing, so it is not used.
"""

import posixpath
import stat
import threading
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any

from codedcast.data.folders import is_ignored
from codedcast.storage.stores.base import Entry, blocks_of, cause_of, is_settled

Info = dict[str, Any]
"""What fsspec tells of a file or a folder."""

_VERSIONS = "ETag", "etag", "generation"
# A server may follow a link to a folder that holds it, and show that as folders without end.
_DEEPEST = 32
_TWO_FILES = "two files have this name"


class Remote:
    """A store that is listed one folder at a time."""

    reads_at_once = 8

    def __init__(self, system: Callable[[], Any], root: str) -> None:
        """`system` gives the calling thread its file system, since few can be shared."""
        self._system, self._root = system, root

    def entries(self) -> Iterator[Entry]:
        self._system().invalidate_cache()
        waiting = [("", self._root)]
        files: dict[str, Entry] = {}
        while waiting:
            folder, path = waiting.pop()
            try:
                children = list(self._children(path))
            except Exception as error:
                if not folder:
                    raise
                yield Entry(folder, refusal=f"it can't be listed: {cause_of(error)}")
                continue
            for child, info in children:
                name, is_folder = posixpath.join(folder, child), info["type"] == "directory"
                if any(map(is_ignored, child.split("/"))):
                    continue
                if _is_link(info) or not (is_folder or info["type"] == "file"):
                    yield Entry(name, refusal="it is a link, or not a regular file")
                elif not is_folder:
                    entry = Entry(name, info["name"], _size(info), self._version(info))
                    # Keys such as `a//b` and `a/b` are two files with one name.
                    files[name] = Entry(name, refusal=_TWO_FILES) if name in files else entry
                elif name.count("/") < _DEEPEST:
                    waiting.append((name, info["name"]))
                else:
                    yield Entry(name, refusal=f"it is more than {_DEEPEST} folders deep")
        # While a listing is cached, fsspec searches all of it for each file that is read.
        self._system().invalidate_cache()
        yield from files.values()

    def _children(self, path: str) -> Iterable[tuple[str, Info]]:
        """What a folder holds, each by its path from there."""
        return _under(path, self._system().ls(path, detail=True))

    def _version(self, info: Info) -> object:
        if version := next(filter(None, map(info.get, _VERSIONS)), None):
            return version
        changed = info.get("mtime")
        changed = changed.timestamp() if isinstance(changed, datetime) else changed
        return changed if isinstance(changed, int | float) and is_settled(changed) else None

    def blocks(self, entry: Entry) -> Iterator[bytes]:
        if not entry.size:
            return iter([self.read(entry.path)])
        return blocks_of(self._system().open(entry.path, "rb", size=entry.size))

    def read(self, path: str) -> bytes:
        return bytes(self._system().cat_file(path))


class Bucket(Remote):
    """An object store lists all keys under a prefix at once. A prefix with none is just empty."""

    def _children(self, path: str) -> Iterable[tuple[str, Info]]:
        return _files_under(path, self._system().find(path, detail=True).values())


class Archive(Remote):
    """A zip or a tar file. It stays open while this is kept, and one thread reads it at a time."""

    reads_at_once = 1

    def __init__(self, system: Any, root: str) -> None:
        super().__init__(lambda: system, root)
        self._lock = threading.Lock()

    def _children(self, path: str) -> Iterable[tuple[str, Info]]:
        # Each call of `ls` goes through the whole index, so only this one is made, to fill it.
        self._system().ls("")
        members = list(_files_under(path, self._system().dir_cache.values()))
        if path and not members:
            raise FileNotFoundError
        return members

    def _version(self, info: Info) -> object:
        """A member's time proves nothing, since many tools give all members a fixed one."""
        return info.get("CRC")

    def blocks(self, entry: Entry) -> Iterator[bytes]:
        with self._lock:
            yield from blocks_of(self._system().open(entry.path, "rb"))

    def read(self, path: str) -> bytes:
        return b"".join(self.blocks(Entry("", path)))


def _under(folder: str, listed: Iterable[Info]) -> Iterator[tuple[str, Info]]:
    """Leave out all that is not inside the folder, as a listing may name the folder itself."""
    start = _parts(folder)
    for info in listed:
        parts = _parts(info["name"])
        if len(parts) > len(start) and parts[: len(start)] == start:
            yield "/".join(parts[len(start) :]), info


def _files_under(folder: str, listed: Iterable[Info]) -> Iterator[tuple[str, Info]]:
    """For a listing of all depths. An empty object whose key ends in `/` stands for a folder."""
    files = (info for info in listed if info["type"] != "directory" and info["name"][-1:] != "/")
    return _under(folder, files)


def _parts(path: str) -> list[str]:
    """`tar -C folder .` starts each name with `./`, which must not pass for a hidden folder."""
    return [part for part in path.split("/") if part not in ("", ".")]


def _is_link(info: Info) -> bool:
    """A zip file keeps a link as a file that holds the target's path, with the mode of a link."""
    return bool(info.get("islink")) or stat.S_ISLNK(info.get("external_attr", 0) >> 16)


def _size(info: Info) -> int | None:
    """Google lists the size of a compressed object as it is stored, but sends it unpacked."""
    return None if info.get("contentEncoding") else info.get("size")
