"""Messages between a worker and its child: a few plain values, and a packet.

A frame of middling size, such as a chunk, passes through a slot of shared memory, which takes a
fraction of a socket's time. The worker answers with a byte when it has emptied a slot. It uses one
itself only to begin a task, when all are empty.
"""

import asyncio
import mmap
import select
import socket
import struct
from typing import Any

import msgpack

from codedcast.tasks.context import Progress
from codedcast.wire.fragments import FRAGMENT_BYTES
from codedcast.wire.packet import Packet

_SIZE = struct.Struct("<Q")
_SLOTS, _SLOT_BYTES = 2, FRAGMENT_BYTES
_LEAST_SHARED_BYTES = 1 << 15
SHARED_BYTES = _SLOTS * _SLOT_BYTES + Progress.BYTES


def map_shared(descriptor: int) -> tuple[memoryview, Progress]:
    """The slots, and the progress of the child's task."""
    shared = memoryview(mmap.mmap(descriptor, SHARED_BYTES))
    return shared[: -Progress.BYTES], Progress(shared[-Progress.BYTES :])


class _End:
    """Receiving raises EOFError once the other end has gone."""

    def __init__(self, end: socket.socket, slots: memoryview) -> None:
        self._socket, self._shared = end, slots

    def _encode(self, note: object, packet: Packet, slot: int) -> tuple[bytes, bool]:
        """The bytes for the socket, and whether the slot was filled."""
        parts = packet.parts()
        shares = _LEAST_SHARED_BYTES <= sum(map(len, parts)) <= _SLOT_BYTES
        start = stop = slot * _SLOT_BYTES
        for part in parts if shares else ():
            self._shared[stop : stop + len(part)] = part
            stop += len(part)
        message = msgpack.packb((note, (start, stop) if shares else b"".join(parts)))
        return _SIZE.pack(len(message)) + message, shares

    def _decode(self, message: bytearray) -> tuple[Any, Packet, bool]:
        """The note, the packet, and whether a slot was emptied."""
        note, frame = msgpack.unpackb(message)
        shares = not isinstance(frame, bytes)
        return note, Packet.parse(bytes(self._shared[slice(*frame)]) if shares else frame), shares


class WorkerEnd(_End):
    """The end in the worker's event loop."""

    async def send(self, note: object, packet: Packet) -> None:
        message, _ = self._encode(note, packet, 0)
        await asyncio.get_running_loop().sock_sendall(self._socket, message)

    async def receive(self) -> tuple[Any, Packet]:
        (size,) = _SIZE.unpack(await self._exactly(_SIZE.size))
        note, packet, emptied = self._decode(await self._exactly(size))
        if emptied:
            self._socket.send(b".")
        return note, packet

    async def _exactly(self, size: int) -> bytearray:
        data, loop = bytearray(size), asyncio.get_running_loop()
        rest = memoryview(data)
        while rest:
            rest = rest[_some(await loop.sock_recv_into(self._socket, rest)) :]
        return data


class ChildEnd(_End):
    """The blocking end in the child, which counts the slots that it has filled."""

    _filled = _emptied = 0

    def send(self, note: object, packet: Packet) -> None:
        self._wait_for_slots(1)
        message, filled = self._encode(note, packet, self._filled % _SLOTS)
        self._filled += filled
        self._socket.sendall(message)

    def has_message(self, seconds: float) -> bool:
        """Waits for one, or for the end, for at most that long."""
        self._wait_for_slots(_SLOTS)
        return bool(select.select([self._socket], [], [], seconds)[0])

    def receive(self) -> tuple[Any, Packet]:
        self._wait_for_slots(_SLOTS)
        (size,) = _SIZE.unpack(self._exactly(_SIZE.size))
        return self._decode(self._exactly(size))[:2]

    def _wait_for_slots(self, wanted: int) -> None:
        while _SLOTS - (full := self._filled - self._emptied) < wanted:
            self._emptied += _some(len(self._socket.recv(full)))

    def _exactly(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            rest = rest[_some(self._socket.recv_into(rest)) :]
        return data


def _some(received: int) -> int:
    if not received:
        raise EOFError
    return received
