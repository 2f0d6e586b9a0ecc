"""The only uses of pika's private names. pyproject.toml caps pika at the release tested here."""

from typing import Any

from pika import exceptions
from pika.adapters.asyncio_connection import AsyncioConnection

_READ_BYTES = 1 << 20


def enlarge_reads(connection: AsyncioConnection) -> None:
    """pika reads 100 KiB in each turn of the event loop, so a 1 MiB chunk would take ten turns."""
    stream: Any = connection._transport
    stream._MAX_RECV_BYTES, stream._MAX_CONSUME_BYTES = _READ_BYTES, 4 * _READ_BYTES


def abort(connection: AsyncioConnection) -> None:
    """Close the socket without waiting for a broker that is blocked or gone."""
    connection._terminate_stream(exceptions.ConnectionClosedByClient(200, "no answer to close"))
