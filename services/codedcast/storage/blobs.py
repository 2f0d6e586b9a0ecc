"""Where a node keeps blobs: small ones in memory, large ones in files."""

import heapq
import io
import itertools
import mmap
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from codedcast.wire.arrays import zeroed
from codedcast.wire.blobs import content_key, digest_in
from codedcast.wire.packet import Buffer, MalformedError, Packet

Stored = Buffer | Path

DEFAULT_BUDGET = 4 << 30
_LARGEST_IN_MEMORY = 256 << 10
_MEMORY_BUDGET = 128 << 20
_ENTRY_BYTES = 256  # What the index costs, so that tiny blobs count too.
_ABANDONED_SECONDS = 300.0


def read(stored: Stored) -> Buffer:
    """A large file is mapped copy-on-write, so that readers may change what they are given."""
    if not isinstance(stored, Path):
        return stored
    if stored.stat().st_size <= _LARGEST_IN_MEMORY:  # Each mapping holds a descriptor.
        return stored.read_bytes()
    with stored.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))


@dataclass
class _Partial:
    """A large blob whose pieces are still arriving. Several senders may cut it in other places."""

    content: memoryview | Path
    size: int
    digest: bytes
    touched: float = 0.0
    reached: int = 0
    """All the bytes before this one have arrived."""
    beyond: list[tuple[int, int]] = field(default_factory=list)
    """A heap with the start and the stop of each piece that lies past a gap."""

    def write(self, offset: int, data: Buffer) -> None:
        if isinstance(self.content, Path):
            with self.content.open("r+b" if self.reached or self.beyond else "wb") as file:
                file.seek(offset)
                file.write(data)
        else:
            self.content[offset : offset + len(data)] = data
        heapq.heappush(self.beyond, (offset, offset + len(data)))
        while self.beyond and self.beyond[0][0] <= self.reached:
            self.reached = max(self.reached, heapq.heappop(self.beyond)[1])


@dataclass(eq=False)
class _Gathering:
    """Blobs that are wanted together. The first must last until the last has arrived."""

    touched: float


class BlobStore:
    """One node's blobs. With no `directory` they all stay in memory.

    Past the budget, the least recently used blobs go first.
    """

    def __init__(
        self, directory: Path | None = None, budget: int = DEFAULT_BUDGET, *, checks: bool = True
    ) -> None:
        """Only blobs that never leave one process can do without `checks` of their digests."""
        self._directory, self._checks = directory, checks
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
            wanted = dict.fromkeys(filter(self._blobs.__contains__, wanted), now)
        elif self._gathering:
            for key in self._gathering.keys() & wanted.keys():
                del self._gathering[key]
        self._used.update(wanted)
        return missing

    def add(self, packet: Packet, now: float) -> list[bytes]:
        """Take in a `Pieces` message, and return the keys of the blobs that it completes."""
        header, keys = packet.header, list(packet.header.keys)
        parts = _unpack(packet)
        digests = dict(zip(keys, header.digests or map(digest_in, keys), strict=True))
        if header.job:
            self.keep_for(header.job, keys)
        for gathering in filter(None, set(map(self._gathering.get, keys))):
            gathering.touched = now
        whole: dict[bytes, Stored] = {}
        if len(keys) > 1 and self._has_room_for(len(packet.payload)):
            whole.update(zip(keys, parts, strict=True))
            for key in self._blobs.keys() & keys:
                del whole[key]
        else:
            for key, size, data in zip(keys, header.sizes, parts, strict=True):
                if key not in self and key not in whole:
                    stored = self._assemble(key, (size, digests[key]), header.offset, data, now)
                    whole |= {} if stored is None else {key: stored}
        self._drop_partials(self._partials.keys() & whole.keys())
        if self._checks:
            _check(whole, digests)
        self.insert(whole, now)
        return list(whole)

    def insert(self, blobs: dict[bytes, Stored], now: float) -> None:
        sizes = [it.stat().st_size if isinstance(it, Path) else len(it) for it in blobs.values()]
        self._blobs |= blobs
        self._sizes.update(zip(blobs, sizes, strict=True))
        self._used |= dict.fromkeys(blobs, now)
        self._total += sum(sizes) + _ENTRY_BYTES * len(sizes)
        self._in_memory += sum([len(it) for it in blobs.values() if not isinstance(it, Path)])

    def _has_room_for(self, size: int) -> bool:
        return self._directory is None or self._in_memory + size <= _MEMORY_BUDGET

    def _assemble(
        self, key: bytes, identity: tuple[int, bytes], offset: int, data: Buffer, now: float
    ) -> Stored | None:
        """`identity` is the size and the digest that this piece's sender gives for the blob."""
        size, digest = identity
        small = size <= _LARGEST_IN_MEMORY and self._has_room_for(size)
        directory = None if small or not size else self._directory
        if len(data) == size and directory is None:
            return data if isinstance(data, bytes) else data.toreadonly()
        partial = self._partials.get(key)
        if partial is None or (partial.size, partial.digest) != identity:
            self._drop_partials([key])
            content = directory / f"{key.hex()}.new" if directory else zeroed(size)
            partial = self._partials[key] = _Partial(content, size, digest)
        partial.touched = now
        partial.write(offset, data)
        if partial.reached < size:
            return None
        content = self._partials.pop(key).content
        return content if isinstance(content, Path) else content.toreadonly()

    def _drop_partials(self, keys: Iterable[bytes]) -> None:
        for key in keys:
            if partial := self._partials.pop(key, None):
                delete(partial.content)

    def keep_for(self, job: str, keys: Iterable[bytes]) -> None:
        self.jobs.setdefault(job, set()).update(keys)

    def drop_job(self, job: str) -> None:
        keys = self.jobs.pop(job, set())
        self.remove(keys.difference(*self.jobs.values()))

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
            self.remove(stale)

    def recover(self, in_use: Iterable[Iterable[bytes]]) -> None:
        """After a disk fault, forget files that have gone, and delete those that nothing needs."""
        if self._directory is None:
            return
        kept = set(self._gathering).union(*in_use, *self.jobs.values())
        files = {key: it for key, it in self._blobs.items() if isinstance(it, Path)}
        stale = [key for key, path in files.items() if key not in kept or not path.exists()]
        self.remove([*stale, *self._partials])
        self._directory.mkdir(0o700, parents=True, exist_ok=True)

    def remove(self, keys: Collection[bytes]) -> None:
        self._drop_partials(keys)
        for key in keys:
            if key in self._blobs:
                stored, size = self._blobs.pop(key), self._sizes.pop(key)
                del self._used[key]
                self._total -= size + _ENTRY_BYTES
                self._in_memory -= 0 if isinstance(stored, Path) else size
                delete(stored)


def _check(blobs: dict[bytes, Stored], digests: dict[bytes, bytes]) -> None:
    """Blobs that are refused are simply lacking, so they are sent or made again."""
    if any(content_key(read(stored)) != digests[key] for key, stored in blobs.items()):
        for stored in blobs.values():
            delete(stored)
        raise MalformedError("a blob does not match its digest")


def _unpack(packet: Packet) -> Sequence[Buffer]:
    count, sizes, payload = len(packet.header.keys), list(packet.header.sizes), packet.payload
    if len(packet.header.digests) not in (0, count):
        raise MalformedError("pieces do not match their digests")
    if count == len(sizes) == 1 and packet.header.offset + len(payload) <= sizes[0]:
        return [payload]
    if count != len(sizes) or count == 1 or sum(sizes) != len(payload):
        raise MalformedError("pieces do not match their sizes")
    return list(map(io.BytesIO(payload).read, sizes))


def delete(content: Stored) -> None:
    if isinstance(content, Path):
        content.unlink(missing_ok=True)
