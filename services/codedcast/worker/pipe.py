"""Messages between a worker and its child: a few plain values, and a packet."""

import socket
import struct
from typing import Any

import msgpack

from codedcast.wire.packet import Buffer, Packet

_SIZES = struct.Struct("<QQ")
_BUFFER_BYTES = 4 << 20


def pair() -> tuple[socket.socket, socket.socket]:
    ends = socket.socketpair()
    for end in ends:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
    return ends


def send(end: socket.socket, note: object, packet: Packet) -> None:
    packed: bytes = msgpack.packb(note)
    *head, payload = packet.parts()
    sizes = _SIZES.pack(len(packed), sum(map(len, head)) + len(payload))
    parts: list[Buffer] = [b"".join((sizes, packed, *head)), payload]
    for part in filter(len, parts):
        end.sendall(part)


def receive(end: socket.socket) -> tuple[Any, Packet]:
    """Raises EOFError once the other end has gone."""
    note_size, frame_size = _SIZES.unpack(_exactly(end, _SIZES.size))
    return msgpack.unpackb(_exactly(end, note_size)), Packet.parse(_exactly(end, frame_size))


def _exactly(end: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        more = end.recv(size - len(data), socket.MSG_WAITALL)
        if not more:
            raise EOFError
        data += more
    return data
