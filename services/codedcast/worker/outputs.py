"""Find a task's cached outputs, and bring those that other workers keep."""

import contextlib
from collections.abc import Iterable, Iterator

from cachetools import LRUCache

from codedcast.runtime.machine import Effects, Stream
from codedcast.storage.blobs import BlobStore, read
from codedcast.wire import pb
from codedcast.wire.blobs import Blob, name_in, pieces
from codedcast.wire.packet import Packet

_MOST_REMEMBERED = 1_000_000


class CachedOutputs:
    """Asks other workers for cached outputs, and answers them. A worker's machine owns it.

    Nothing is asked for twice. A task whose holder stays silent evaluates those files instead.
    """

    def __init__(self, effects: Effects, store: BlobStore) -> None:
        self._effects, self._store = effects, store
        self._awaited: dict[int, set[str]] = {}
        self._heard: dict[str, float] = {}
        self._latest: LRUCache[bytes, bytes] = LRUCache(_MOST_REMEMBERED)
        """The key of the output that was last made or fetched here, by its name."""

    def note(self, keys: Iterable[bytes]) -> None:
        self._latest.update((name_in(key), key) for key in keys)

    def keys_for(self, assign: pb.Assign) -> list[bytes]:
        """For each file, the output that the master chose, or else this worker's own, or b""."""
        keys = (
            chosen if chosen in self._store else self._latest.get(name_in(chosen), b"")
            for chosen in assign.outputs
        )
        return [key if key in self._store else b"" for key in keys]

    def ask(self, assign: pb.Assign) -> list[bytes]:
        """Returns the keys that were asked for."""
        asked = []
        for holder in assign.holders:
            if keys := [key for key in holder.keys if key not in self._store]:
                self._effects.send(holder.address, pb.Need(task=assign.task, keys=keys))
                self._awaited.setdefault(assign.task, set()).add(holder.address)
                self._heard[holder.address] = self._effects.now
                asked += keys
        return asked

    def is_fetching(self, task: int) -> bool:
        return bool(self._awaited.get(task))

    def hear(self, holder: str) -> None:
        if holder in self._heard:
            self._heard[holder] = self._effects.now

    def on_supplied(self, holder: str, supplied: pb.Supplied) -> None:
        self._awaited.get(supplied.task, set()).discard(holder)

    def expire(self) -> None:
        earliest = self._effects.now - self._effects.settings.lease / 2
        self._heard = {holder: at for holder, at in self._heard.items() if at > earliest}
        left = {task: holders & self._heard.keys() for task, holders in self._awaited.items()}
        self._awaited = {task: holders for task, holders in left.items() if holders}

    def on_need(self, sender: str, packet: Packet) -> None:
        self._effects.emit(Stream(sender, self._supply(packet.header)))

    def _supply(self, need: pb.Need) -> Iterator[Packet]:
        blobs = (Blob(key, read(self._store[key])) for key in need.keys if key in self._store)
        with contextlib.suppress(OSError):
            for packet in pieces(blobs, self._effects.settings.piece_bytes):
                self._effects.meter.count("transmitted_bytes", len(packet.payload))
                yield packet
        yield Packet(pb.Supplied(task=need.task))
