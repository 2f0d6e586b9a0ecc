"""A message: a protobuf header and a raw payload, framed with a version and a checksum."""

import struct
from typing import Any

import xxhash
from google.protobuf.message import DecodeError, Message

from codedcast.wire import pb

PROTOCOL = 4

Buffer = bytes | memoryview
Header = Message

_CHECKSUM = struct.Struct("<Q")
_LAYOUT = struct.Struct("<HBI")  # The protocol, and the lengths of the header's name and body.
_ALIGNMENT = 16  # NumPy is slow on payloads that are not aligned.
_HEADERS = {name.encode(): getattr(pb, name) for name in pb.DESCRIPTOR.message_types_by_name}


class MalformedError(Exception):
    """A peer sent something that is not a valid message."""


class Packet:
    """One message. Its header and payload must not change, since receivers may share them."""

    __slots__ = ("_frame", "header", "payload")

    def __init__(self, header: Header, payload: Buffer = b"") -> None:
        self.header: Any = header
        self.payload = payload
        self._frame: bytes | None = None

    def parts(self) -> list[Buffer]:
        """The frame in pieces, so that the payload need not be copied."""
        name = type(self.header).__name__.encode()
        body = self.header.SerializeToString()
        head = _LAYOUT.pack(PROTOCOL, len(name), len(body)) + name + body
        head += bytes(-(_CHECKSUM.size + len(head)) % _ALIGNMENT)
        checksum = xxhash.xxh3_64(head)
        checksum.update(self.payload)
        return [_CHECKSUM.pack(checksum.intdigest()), head, self.payload]

    def frame(self) -> bytes:
        return self._frame or b"".join(self.parts())

    @classmethod
    def parse(cls, frame: bytes) -> "Packet":
        view = memoryview(frame)
        try:
            (checksum,) = _CHECKSUM.unpack_from(view)
            if checksum != xxhash.xxh3_64_intdigest(view[_CHECKSUM.size :]):
                raise MalformedError("its checksum is wrong")
            protocol, name_size, body_size = _LAYOUT.unpack_from(view, _CHECKSUM.size)
            if protocol != PROTOCOL:
                raise MalformedError(f"it speaks protocol {protocol}, not {PROTOCOL}")
            name_start = _CHECKSUM.size + _LAYOUT.size
            body_start = name_start + name_size
            end = body_start + body_size
            header = _HEADERS[frame[name_start:body_start]].FromString(view[body_start:end])
        except (struct.error, KeyError, DecodeError) as error:
            raise MalformedError("its header can't be read") from error
        packet = cls(header, view[end + -end % _ALIGNMENT :])
        packet._frame = frame
        return packet
