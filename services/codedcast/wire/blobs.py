"""Blobs are named byte strings: files, and the values and multicasts of a MapReduce job."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from blake3 import blake3

from codedcast.wire import pb
from codedcast.wire.packet import Buffer, Packet

KEY_BYTES = 16
_MOST_PER_PACKET = 4096


def content_key(data: Buffer) -> bytes:
    return blake3(data).digest(KEY_BYTES)


def with_params(keys: Iterable[bytes], params: bytes) -> list[bytes]:
    """All the blobs that a job or a task needs."""
    return [*keys, params] if params else list(keys)


class Blob(NamedTuple):
    key: bytes
    data: Buffer
    transmissions: int = 0


def pieces(blobs: Iterable[Blob], piece_bytes: int, job: str = "") -> Iterator[Packet]:
    """Pack small blobs together and cut up large ones. Blobs of a `job` end with it."""

    def packet(members: list[Blob], payload: Buffer, offset: int = 0) -> Packet:
        keys, contents, transmissions = zip(*members, strict=True)
        header = pb.Pieces(
            keys=keys,
            sizes=list(map(len, contents)),
            transmissions=list(filter(None, transmissions)),
            offset=offset,
            job=job,
        )
        return Packet(header, payload)

    small: list[Blob] = []
    held, enough = 0, piece_bytes // 2
    large = min(enough, 1 << 16)
    for blob in blobs:
        size = len(blob.data)
        if size >= large:
            for offset in range(0, size, piece_bytes):
                yield packet([blob], memoryview(blob.data)[offset : offset + piece_bytes], offset)
            continue
        small.append(blob)
        held += size
        if held >= enough or len(small) == _MOST_PER_PACKET:
            yield packet(small, b"".join(blob.data for blob in small))
            small, held = [], 0
    if small:
        yield packet(small, b"".join(blob.data for blob in small))


def multicast_key(attempt: int, name: str) -> bytes:
    """A multicast is named before it is made, so that receivers can say that they lack it."""
    return content_key(f"{attempt}/{name}".encode())
