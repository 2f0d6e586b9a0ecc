"""What every store of a dataset's files can do."""

import errno
import os
import time
from collections.abc import Iterator
from typing import IO, NamedTuple, Protocol

_BLOCK_BYTES = 4 << 20
# A file that is written twice within one tick of its file system's clock keeps its times.
_TICK_SECONDS, _COARSE_TICK_SECONDS = 0.05, 2.0


class Entry(NamedTuple):
    """A file as its store lists it."""

    name: str
    """Its path from the dataset's root, with `/`."""
    path: str = ""
    size: int | None = None
    """The number of bytes that reading it gives, if the listing tells."""
    version: object = None
    """It changes whenever the contents do. With None, only reading them can tell."""
    refusal: str = ""
    """Why the file can't be used, if it can't."""


class Store(Protocol):
    """A folder with its subfolders, wherever it is."""

    reads_at_once: int
    """How many threads should read it together."""

    def entries(self) -> Iterator[Entry]:
        """The files, in the order in which they are quickest to read."""

    def blocks(self, entry: Entry) -> Iterator[bytes]:
        """A file's contents, a part at a time."""

    def read(self, path: str) -> bytes:
        """All that a file holds now."""


def blocks_of(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while block := file.read(_BLOCK_BYTES):
            yield block


def is_settled(changed: float) -> bool:
    """Whether a later write is sure to change a file's time."""
    return abs(time.time() - changed) > (_TICK_SECONDS if changed % 1 else _COARSE_TICK_SECONDS)


def cause_of(error: Exception) -> str:
    """What went wrong, in none of the error's own words, since those may quote a URL."""
    if isinstance(error, OSError) and error.errno and error.errno in errno.errorcode:
        return os.strerror(error.errno)
    if isinstance(status := getattr(error, "status", None), int):
        return f"HTTP status {status}"
    return type(error).__name__
