"""The master's files, which outlive it: small ones in its journal, and large ones in a folder."""

import contextlib
import itertools
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future
from pathlib import Path

from codedcast.runtime.machine import Compute, attempt
from codedcast.storage.blobs import DEFAULT_BUDGET, BlobStore
from codedcast.storage.journal import Journal
from codedcast.storage.results import sync_file, sync_folder
from codedcast.wire.packet import Packet

# By this age Linux has written a file out by itself, so that syncing it takes no time.
_SETTLING_SECONDS = 40
_SECURED_AT_ONCE = 4096


class DurableStore(BlobStore):
    """The library. Clients fill it, so it takes no file on trust.

    A file is made durable only later, since a client that stays can send it again. Until then its
    name has a suffix, as a partial one's does.
    """

    verifies = True

    def __init__(self, journal: Journal, folder: Path | None, budget: int = DEFAULT_BUDGET) -> None:
        super().__init__(folder, budget)
        self._database = journal.database
        self._arrived: dict[bytes, float] = {}
        self.insert(dict(self._database.execute("SELECT * FROM small_files")), 0)
        for path in folder.iterdir() if folder else ():
            if path.suffix:
                path.unlink()
            else:
                self.insert({bytes.fromhex(path.name): path}, 0)

    def add(self, packet: Packet, now: float) -> list[bytes]:
        keys = super().add(packet, now)
        self._arrived |= dict.fromkeys(keys, now)
        return keys

    def settled(self, now: float) -> list[bytes]:
        """Some new files that are old enough to be secured for little."""
        oldest = itertools.islice(self._arrived.items(), _SECURED_AT_ONCE)
        return [key for key, at in oldest if now - at > _SETTLING_SECONDS]

    def secure(self, keys: Iterable[bytes], then: Callable[[Future[None]], None]) -> Compute | None:
        """The work that makes these files outlive a crash or a power cut, unless they would."""
        new = {key: self._arrived[key] for key in sorted(self._arrived.keys() & keys)}
        paths = [it for it in self.all_of(new) if isinstance(it, Path)]

        def sync() -> None:
            for path in paths:
                with contextlib.suppress(FileNotFoundError):  # It has been removed or secured.
                    sync_file(path)

        def record(synced: Future[None]) -> None:
            synced.result()
            self._record([key for key, at in new.items() if self._arrived.get(key) == at])

        return Compute(sync, lambda it: then(attempt(lambda: record(it)))) if new else None

    def _record(self, keys: list[bytes]) -> None:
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
            del self._arrived[key]

    def _remove(self, keys: Collection[bytes]) -> None:
        super()._remove(keys)
        secured = [key for key in keys if self._arrived.pop(key, None) is None]
        with self._database:
            self._database.executemany("DELETE FROM small_files WHERE key = ?", zip(secured))
