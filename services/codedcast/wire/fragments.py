"""Carry the rare message that is over the broker's size limit, such as a huge demand matrix."""

from collections.abc import Iterator

import xxhash

from codedcast.errors import InputError
from codedcast.wire import pb
from codedcast.wire.packet import Buffer, MalformedError, Packet

# A fragment holds the largest chunk with its header, well under the 16 MiB that RabbitMQ 4 takes.
FRAGMENT_BYTES = 17 << 18
_MAX_FRAGMENTS = 512
# This leaves room in the fragments for what the master adds to a job's own messages.
MOST_JOB_BYTES = 2 << 30
_MAX_SENDERS = 16


def check_job_size(spec: pb.Open, weights: Buffer) -> None:
    """Refuse a job that a broker could never deliver to the master."""
    size = memoryview(weights).nbytes + spec.ByteSize()
    if size > MOST_JOB_BYTES:
        raise InputError(
            f"over a broker, a job's weights and names may take at most {MOST_JOB_BYTES:,} bytes, "
            f"but these take {size:,}; split the users among several jobs, or run it embedded"
        )


def split(frame: bytes) -> Iterator[bytes]:
    if len(frame) <= FRAGMENT_BYTES:
        yield frame
        return
    starts = range(0, len(frame), FRAGMENT_BYTES)
    message = xxhash.xxh3_64_intdigest(frame)
    for index, start in enumerate(starts):
        header = pb.Fragment(index=index, count=len(starts), message=message)
        yield Packet(header, memoryview(frame)[start : start + FRAGMENT_BYTES]).frame()


class Joiner:
    """Joins each sender's latest fragments, for the transport that owns it.

    A message with a missing fragment is lost like any other.
    """

    def __init__(self) -> None:
        self._partial: dict[str, tuple[int, dict[int, Packet]]] = {}

    def parse(self, sender: str, frame: bytes) -> Packet | None:
        """Return the message that `frame` is or completes, or None if more fragments must come."""
        packet = Packet.parse(frame)
        header = packet.header
        if not isinstance(header, pb.Fragment):
            return packet
        if not header.index < header.count <= _MAX_FRAGMENTS:
            raise MalformedError("it is too large")
        message, parts = self._partial.pop(sender, (header.message, {}))
        if message != header.message:
            parts = {}
        parts[header.index] = packet
        if len(parts) == header.count:
            return Packet.parse(b"".join(parts[index].payload for index in sorted(parts)))
        self._partial[sender] = header.message, parts
        if len(self._partial) > _MAX_SENDERS:
            del self._partial[next(iter(self._partial))]
        return None
