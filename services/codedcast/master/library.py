"""The master's files, which outlive it: small ones in its journal, and large ones in a folder."""

import itertools
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from codedcast.master.journal import Journal
from codedcast.node.store import DEFAULT_BUDGET, BlobStore
from codedcast.wire.packet import Packet

# By this age Linux has written a file out by itself, so that syncing it takes no time.
_SETTLING_SECONDS = 40
_SECURED_AT_ONCE = 4096


class DurableStore(BlobStore):
    """The library. Clients fill it, so it takes no file on trust.

    A new file is made durable only later, since a client that stays can send it again.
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

    def secure(self, keys: Iterable[bytes]) -> None:
        new = sorted(self._arrived.keys() & keys)
        small = []
        for key in new:
            if not isinstance(stored := self[key], Path):
                small.append((key, stored))
            elif stored.suffix:
                with stored.open("rb+") as file:
                    os.fsync(file.fileno())
                self._blobs[key] = stored.replace(stored.with_suffix(""))
        with self._database:
            self._database.executemany("REPLACE INTO small_files VALUES (?, ?)", small)
        for key in new:
            del self._arrived[key]

    def tidy(self, now: float, in_use: Iterable[Iterable[bytes]]) -> None:
        super().tidy(now, in_use)
        oldest = itertools.islice(self._arrived.items(), _SECURED_AT_ONCE)
        if settled := [key for key, at in oldest if now - at > _SETTLING_SECONDS]:
            self.secure(settled)

    def _remove(self, keys: Collection[bytes]) -> None:
        super()._remove(keys)
        secured = [key for key in keys if self._arrived.pop(key, None) is None]
        with self._database:
            self._database.executemany("DELETE FROM small_files WHERE key = ?", zip(secured))
