"""A dataset in a folder of the worker's own."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from codedcast.data.folders import Found, walk
from codedcast.storage.stores.base import Entry, blocks_of, cause_of, is_settled


class Subfolder(NamedTuple):
    device: int
    inode: int
    is_empty: bool


class MountWatch:
    """Tells a folder whose files were deleted from one whose mount may have failed."""

    def __init__(self) -> None:
        self._with_files: dict[str, Subfolder] = {}
        """Each folder, as it was when it last had files on its first device."""

    def doubtful(self, folders: dict[str, Subfolder]) -> list[str]:
        """Those that are on another device, or empty and not the ones that held the files."""
        doubtful, earlier, self._with_files = [], self._with_files, {}
        for name, folder in folders.items():
            known = earlier.get(name)
            has_moved = known and known.device != folder.device
            if has_moved or (folder.is_empty and not (known and known.inode == folder.inode)):
                doubtful.append(name)
            if kept := known if has_moved or folder.is_empty else folder:
                self._with_files[name] = kept
        return doubtful


class Folder:
    """No link leads out of it."""

    reads_at_once = 1

    def __init__(self, root: str) -> None:
        self.root = root
        self.folders: dict[str, Subfolder] = {}
        """Those that `entries` has met, by their paths from the root."""

    def entries(self) -> Iterator[Entry]:
        for name, path, refusal in walk(self.root, confined=True, on_folder=self._note):
            yield Entry(name, refusal=refusal) if refusal else _entry(name, path)

    def _note(self, folder: Found, is_empty: bool) -> None:
        status = Path(folder.path).stat()
        self.folders[folder.name] = Subfolder(status.st_dev, status.st_ino, is_empty)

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
