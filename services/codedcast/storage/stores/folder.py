"""A dataset in a folder of the worker's own."""

import os
from collections.abc import Iterator
from pathlib import Path

from codedcast.data.folders import walk
from codedcast.storage.stores.base import Entry, blocks_of, cause_of, is_settled


class Folder:
    """No link leads out of it."""

    reads_at_once = 1

    def __init__(self, root: str) -> None:
        self.root = root

    def entries(self) -> Iterator[Entry]:
        for name, path, refusal in walk(self.root, confined=True):
            yield Entry(name, refusal=refusal) if refusal else _entry(name, path)

    def blocks(self, entry: Entry) -> Iterator[bytes]:
        return blocks_of(Path(entry.path).open("rb"))

    def read(self, path: str) -> bytes:
        return Path(path).read_bytes()


def _entry(name: str, path: str) -> Entry:
    try:
        status = os.lstat(path)
    except OSError as error:
        return Entry(name, refusal=f"it can't be read: {cause_of(error)}")
    # A program can set a file's modification time back, but not its time of change.
    times = status.st_ino, status.st_mtime_ns, status.st_ctime_ns
    return Entry(name, path, status.st_size, times if is_settled(status.st_ctime) else None)
