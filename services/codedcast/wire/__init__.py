"""What travels between nodes, and how it is turned into bytes."""

from codedcast.wire.v1 import messages_pb2 as pb

__all__ = ["pb"]
