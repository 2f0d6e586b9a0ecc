"""Blobs are named byte strings: files, outputs, and the values and multicasts of MapReduce.

A blob's key ends with the digest of its contents, so whoever receives it can check it. Only a
multicast is named before it is made, and its digest travels beside its key.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from blake3 import blake3

from codedcast.errors import InputError
from codedcast.wire import pb
from codedcast.wire.packet import Buffer, Packet

KEY_BYTES = 16
_MOST_PER_PACKET = 4096
_HASHED_AT_ONCE = 4 << 20


def content_key(data: Buffer) -> bytes:
    return blake3(data).digest(KEY_BYTES)


def digest_in(key: bytes) -> bytes:
    return key[-KEY_BYTES:]


def name_in(key: bytes) -> bytes:
    """What a cached output was computed from."""
    return key[:KEY_BYTES]


def with_params(keys: Iterable[bytes], work: pb.Open | pb.Assign) -> list[bytes]:
    """All the blobs that a job or a task needs: its files, and then its params."""
    return [*keys, work.params] if work.params else [*keys, *work.file_params]


def cut(data: Buffer, step: int) -> Iterator[Buffer]:
    view = memoryview(data)
    return (view[offset : offset + step] for offset in range(0, len(view), step))


class Streamed:
    """A blob that stays on the client's disk, and is read whenever the master asks for it.

    `read(step)` gives its bytes in pieces of `step`. They are read once now, to find the key.
    """

    def __init__(self, read: Callable[[int], Iterator[Buffer]], name: str) -> None:
        self._read, self._name = read, name
        hasher, self._size = blake3(), 0
        for piece in read(_HASHED_AT_ONCE):
            hasher.update(piece)
            self._size += len(piece)
        self.key = hasher.digest(KEY_BYTES)

    def __len__(self) -> int:
        return self._size

    def cut(self, step: int) -> Iterator[Buffer]:
        """The pieces. The last is held back unless they all still hash to the key."""
        hasher, left = blake3(), self._size
        parts = self._read(step)
        for piece in parts:
            hasher.update(piece)
            left -= len(piece)
            if left <= 0:
                break
            yield piece
        if left or next(parts, None) or hasher.digest(KEY_BYTES) != self.key:
            raise InputError(f"{self._name} changed after the job was submitted; submit it again")
        yield piece


def key_of(data: Buffer | Streamed) -> bytes:
    return data.key if isinstance(data, Streamed) else content_key(data)


class Blob(NamedTuple):
    """A blob to send. A multicast also says how many transmissions it counts as."""

    key: bytes
    data: Buffer | Streamed
    transmissions: int = 0


def pieces(blobs: Iterable[Blob], piece_bytes: int, job: str = "") -> Iterator[Packet]:
    """Pack small blobs together and cut up large ones. Blobs of a `job` end with it."""

    def packet(members: list[Blob], payload: Buffer, offset: int = 0) -> Packet:
        keys, contents, transmissions = zip(*members, strict=True)
        header = pb.Pieces(
            keys=keys,
            sizes=list(map(len, contents)),
            transmissions=list(filter(None, transmissions)),
            digests=[digests[key] for key in keys] if transmissions[0] else (),
            offset=offset,
            job=job,
        )
        return Packet(header, payload)

    digests: dict[bytes, bytes] = {}
    small: list[Blob] = []
    contents: list[Buffer] = []
    held, enough = 0, piece_bytes // 2
    large = min(enough, 1 << 16)
    for blob in blobs:
        data, size = blob.data, len(blob.data)
        if blob.transmissions:
            digests[blob.key] = key_of(data)
        if size >= large:
            parts = data.cut(piece_bytes) if isinstance(data, Streamed) else cut(data, piece_bytes)
            for number, part in enumerate(parts):
                yield packet([blob], part, number * piece_bytes)
            continue
        small.append(blob)
        contents.append(b"".join(data.cut(size)) if isinstance(data, Streamed) else data)
        held += size
        if held >= enough or len(small) == _MOST_PER_PACKET:
            yield packet(small, b"".join(contents))
            small, contents, held = [], [], 0
    if small:
        yield packet(small, b"".join(contents))


def multicast_key(attempt: int, name: str) -> bytes:
    """A multicast is named before it is made, so that receivers can say that they lack it."""
    return content_key(f"{attempt}/{name}".encode())
