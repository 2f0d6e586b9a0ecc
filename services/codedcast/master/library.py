"""The master's files, which outlive it: small ones in its journal, and large ones in a folder."""

from collections.abc import Collection
from pathlib import Path

from codedcast.master.journal import Journal
from codedcast.node.store import DEFAULT_BUDGET, Arrival, BlobStore
from codedcast.wire.packet import Packet


class DurableStore(BlobStore):
    """The library. Clients fill it, so it takes no file on trust."""

    verifies = syncs = True

    def __init__(self, journal: Journal, folder: Path | None, budget: int = DEFAULT_BUDGET) -> None:
        super().__init__(folder, budget)
        self._database = journal.database
        for key, content in self._database.execute("SELECT * FROM small_files"):
            self.insert(key, content, len(content), 0)
        for path in folder.iterdir() if folder else ():
            if path.suffix:
                path.unlink()
            else:
                self.insert(bytes.fromhex(path.name), path, path.stat().st_size, 0)

    def add(self, packet: Packet, now: float) -> list[Arrival]:
        arrivals = super().add(packet, now)
        small = [(key, self[key]) for key, _ in arrivals if not isinstance(self[key], Path)]
        with self._database:
            self._database.executemany("REPLACE INTO small_files VALUES (?, ?)", small)
        return arrivals

    def _remove(self, keys: Collection[bytes]) -> None:
        super()._remove(keys)
        with self._database:
            self._database.executemany("DELETE FROM small_files WHERE key = ?", zip(keys))
