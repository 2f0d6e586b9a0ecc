"""The master's files, which outlive it: small ones in its journal, and large ones in a folder."""

import contextlib
import itertools
from collections.abc import Collection, Iterable
from pathlib import Path

from codedcast.storage.blobs import DEFAULT_BUDGET, BlobStore, Stored, read
from codedcast.storage.journal import Journal
from codedcast.storage.results import sync_file, sync_folder
from codedcast.wire.blobs import content_key, digest_in
from codedcast.wire.packet import Buffer, Packet

# By this age Linux has written a file out by itself, so that syncing it takes no time.
_SETTLING_SECONDS = 40
_SYNCED_AT_ONCE = 4096

Arrivals = dict[bytes, tuple[Stored, float]]
"""Files that are not yet durable, each with the time at which it came."""


def intact_content(key: bytes, stored: Stored) -> Buffer | None:
    """None if the file is gone, or is not what its key says."""
    with contextlib.suppress(OSError):
        if content_key(content := read(stored)) == digest_in(key):
            return content
    return None


class DurableStore(BlobStore):
    """The master's files. Clients fill it and disks decay, so it takes no file on trust.

    A file is made durable only later, since a client that stays can send it again. Until then its
    name has a suffix, as a partial one's does. That takes two steps: `sync`, which is slow and
    safe in any thread, and then `commit`.
    """

    def __init__(self, journal: Journal, folder: Path | None, budget: int = DEFAULT_BUDGET) -> None:
        super().__init__(folder, budget)
        self._journal = journal  # Its database closes when nothing refers to it.
        self._database = journal.database
        self._arrivals: Arrivals = {}
        small = self._database.execute("SELECT * FROM small_files")
        self.insert({key: it for key, it in small if intact_content(key, it) is not None}, 0)
        for path in folder.iterdir() if folder else ():
            if path.suffix:
                path.unlink()
            else:
                self.insert({bytes.fromhex(path.name): path}, 0)

    def add(self, packet: Packet, now: float) -> list[bytes]:
        keys = super().add(packet, now)
        self._arrivals |= {key: (self[key], now) for key in keys}
        return keys

    def unsynced(self, keys: Iterable[bytes]) -> Arrivals:
        return {key: self._arrivals[key] for key in sorted(self._arrivals.keys() & keys)}

    def settled(self, now: float) -> Arrivals:
        """Some new files that are old enough to be synced at little cost."""
        oldest = itertools.islice(self._arrivals.items(), _SYNCED_AT_ONCE)
        return {key: it for key, it in oldest if now - it[1] > _SETTLING_SECONDS}

    @staticmethod
    def sync(files: Arrivals) -> None:
        for stored, _ in files.values():
            if isinstance(stored, Path):
                with contextlib.suppress(FileNotFoundError):  # It has been removed or committed.
                    sync_file(stored)

    def commit(self, synced: Arrivals) -> None:
        """A file that was removed and sent again during the sync has not been synced."""
        keys = [key for key, it in synced.items() if self._arrivals.get(key) is it]
        small = []
        for key in keys:
            if isinstance(stored := self[key], Path):
                self._blobs[key] = stored.replace(stored.with_suffix(""))
            else:
                small.append((key, stored))
        if self._directory and len(small) < len(keys):
            sync_folder(self._directory)
        with self._database:
            self._database.executemany("REPLACE INTO small_files VALUES (?, ?)", small)
        for key in keys:
            del self._arrivals[key]

    def remove(self, keys: Collection[bytes]) -> None:
        super().remove(keys)
        durable = [key for key in keys if self._arrivals.pop(key, None) is None]
        with self._database:
            self._database.executemany("DELETE FROM small_files WHERE key = ?", zip(durable))
