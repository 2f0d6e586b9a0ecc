"""Where a node keeps blobs: small ones in memory, large ones in files."""

import itertools
import mmap
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from codedcast.wire.blobs import content_key
from codedcast.wire.packet import Buffer, MalformedError, Packet

Stored = Buffer | Path

DEFAULT_BUDGET = 4 << 30
_LARGEST_IN_MEMORY = 256 << 10
_MEMORY_BUDGET = 128 << 20
_ENTRY_BYTES = 256  # What the index costs, so that tiny blobs count too.
_ABANDONED_SECONDS = 300.0


def read(stored: Stored) -> Buffer:
    """A file is mapped copy-on-write, so that readers may change what they are given."""
    if not isinstance(stored, Path):
        return stored
    with stored.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))


class Arrival(NamedTuple):
    key: bytes
    transmissions: int


@dataclass
class _Partial:
    content: bytearray | Path
    size: int
    touched: float
    stretches: dict[int, int] = field(default_factory=dict)
    received: int = 0


@dataclass
class _Gathering:
    """Blobs that are wanted together. The first must last until the last has arrived."""

    touched: float


class BlobStore:
    """With no `directory` everything stays in memory. The least recently used blobs go first."""

    # Whether to check that a blob is what its key says, and to have it outlive a power cut.
    verifies = False
    syncs = False

    def __init__(self, directory: Path | None = None, budget: int = DEFAULT_BUDGET) -> None:
        self._directory = directory
        self._budget = budget
        self._blobs: dict[bytes, Stored] = {}
        self._sizes: dict[bytes, int] = {}
        self._used: dict[bytes, float] = {}
        self._partials: dict[bytes, _Partial] = {}
        self._total = self._in_memory = 0
        self._gathering: dict[bytes, _Gathering] = {}
        self.jobs: dict[str, set[bytes]] = {}
        """The blobs that end with each job, and are kept until then."""

    def __contains__(self, key: bytes) -> bool:
        return key in self._blobs

    def __getitem__(self, key: bytes) -> Stored:
        return self._blobs[key]

    def all_of(self, keys: Iterable[bytes]) -> list[Stored]:
        return list(map(self._blobs.__getitem__, keys))

    def size_of(self, keys: Iterable[bytes]) -> int:
        return sum(map(self._sizes.__getitem__, keys))

    def lacking(self, keys: Collection[bytes], now: float) -> list[bytes]:
        """Which of `keys` are not here. The others count as used."""
        wanted = dict.fromkeys(keys, now)
        missing = list(itertools.filterfalse(self._blobs.__contains__, wanted))
        if missing:
            self._gathering |= dict.fromkeys(wanted, _Gathering(now))
        elif self._gathering:
            for key in wanted:
                self._gathering.pop(key, None)
        for key in missing:
            del wanted[key]
        self._used.update(wanted)
        return missing

    def add(self, packet: Packet, now: float) -> list[Arrival]:
        """Take in a `Pieces` message, and return the blobs that it completes."""
        header, parts = packet.header, _unpack(packet)
        if header.job:
            self.keep_for(header.job, header.keys)
        transmissions = dict(zip(header.keys, header.transmissions, strict=False))
        arrivals = []
        for key, size, data in parts:
            if gathering := self._gathering.get(key):
                gathering.touched = now
            if key in self._blobs:
                continue
            whole = self._assemble(key, size, header.offset, data, now)
            if whole is None:
                continue
            if self.verifies and content_key(read(whole)) != key:
                _delete(whole)
                raise MalformedError("a file does not match its key")
            if isinstance(whole, Path):
                whole = whole.replace(whole.with_suffix(""))
            self.insert(key, whole, size, now)
            arrivals.append(Arrival(key, transmissions.get(key, 0)))
        return arrivals

    def insert(self, key: bytes, stored: Stored, size: int, now: float) -> None:
        self._blobs[key], self._sizes[key], self._used[key] = stored, size, now
        self._total += size + _ENTRY_BYTES
        self._in_memory += 0 if isinstance(stored, Path) else size

    def _assemble(
        self, key: bytes, size: int, offset: int, data: Buffer, now: float
    ) -> Stored | None:
        small = size <= _LARGEST_IN_MEMORY and self._in_memory + size <= _MEMORY_BUDGET
        directory = None if small or not size else self._directory
        if len(data) == size and directory is None:
            return data
        if key not in self._partials:
            content = directory / f"{key.hex()}.part" if directory else bytearray(size)
            self._partials[key] = _Partial(content, size, now)
        partial = self._partials[key]
        partial.touched = now
        if offset in partial.stretches or offset + len(data) > partial.size:
            return None
        complete = partial.received + len(data) >= partial.size
        if isinstance(partial.content, Path):
            with partial.content.open("r+b" if partial.stretches else "wb") as file:
                file.seek(offset)
                file.write(data)
                if complete and self.syncs:
                    file.flush()
                    os.fsync(file.fileno())
        else:
            partial.content[offset : offset + len(data)] = data
        partial.stretches[offset] = len(data)
        partial.received += len(data)
        if not complete:
            return None
        del self._partials[key]
        content = partial.content
        return content if isinstance(content, Path) else memoryview(content).toreadonly()

    def keep_for(self, job: str, keys: Iterable[bytes]) -> None:
        self.jobs.setdefault(job, set()).update(keys)

    def drop_job(self, job: str) -> None:
        keys = self.jobs.pop(job, set())
        self._remove(keys.difference(*self.jobs.values()))

    def tidy(self, now: float, in_use: Iterable[Iterable[bytes]]) -> None:
        """Get back within the budget, as far as that harms no job."""
        idle_since = now - _ABANDONED_SECONDS
        self._gathering = {
            key: it for key, it in self._gathering.items() if it.touched >= idle_since
        }
        stale = [key for key, part in self._partials.items() if part.touched < idle_since]
        excess = self._total - self._budget
        if excess > 0:
            kept = set(self._gathering).union(*in_use, *self.jobs.values())
            for key in sorted(self._used.keys() - kept, key=self._used.__getitem__):
                if excess <= 0:
                    break
                stale.append(key)
                excess -= self._sizes[key] + _ENTRY_BYTES
        if stale:
            self._remove(stale)

    def _remove(self, keys: Collection[bytes]) -> None:
        for key in keys:
            if partial := self._partials.pop(key, None):
                _delete(partial.content)
            if key in self._blobs:
                stored, size = self._blobs.pop(key), self._sizes.pop(key)
                del self._used[key]
                self._total -= size + _ENTRY_BYTES
                self._in_memory -= 0 if isinstance(stored, Path) else size
                _delete(stored)


def _unpack(packet: Packet) -> list[tuple[bytes, int, Buffer]]:
    keys, sizes, payload = packet.header.keys, packet.header.sizes, packet.payload
    if len(keys) == len(sizes) == 1 and packet.header.offset + len(payload) <= sizes[0]:
        return [(keys[0], sizes[0], payload)]
    if len(keys) != len(sizes) or len(keys) == 1 or sum(sizes) != len(payload):
        raise MalformedError("pieces do not match their sizes")
    return [
        (key, size, bytes(payload[end - size : end]))
        for key, size, end in zip(keys, sizes, itertools.accumulate(sizes), strict=True)
    ]


def _delete(content: Stored | bytearray) -> None:
    if isinstance(content, Path):
        content.unlink(missing_ok=True)
