"""How a node gets its queue: it says hello, and the master declares, binds and welcomes it.

This uses only AMQP properties, so that nodes of any two releases can tell that they differ.
"""

import asyncio
import contextlib
import secrets
from collections.abc import Awaitable, Callable, Collection

from pika import exceptions
from pika.adapters.asyncio_connection import AsyncioConnection

from codedcast.errors import JobError
from codedcast.transport import amqp
from codedcast.transport.publisher import Publisher
from codedcast.transport.topology import HEARS_FROM, exchange_of, queue_of
from codedcast.wire.addresses import GATEWAY, MASTER, role_of
from codedcast.wire.packet import PROTOCOL

HELLO, WELCOME, PROBE = "hello", "welcome", "probe"
TRUSTED = "trusted"
_UNUSED_QUEUE_MILLISECONDS = 30_000

Consume = Callable[[amqp.Line, str], Awaitable[None]]


class NoMasterError(JobError):
    """Made from the broker's address."""

    def __str__(self) -> str:
        return f"no master answers on the broker at {self.args[0]}; start `codedcast master`"


class VersionError(JobError):
    """Made from the master's protocol."""

    def __str__(self) -> str:
        return (
            f"version mismatch: the master speaks protocol {self.args[0]} and this process speaks "
            f"{PROTOCOL}; install the same release of codedcast everywhere"
        )


async def bind(line: amqp.Line, queue: str, address: str) -> None:
    for role in HEARS_FROM[role_of(address)]:
        await line.call(line.channel.queue_bind, queue, exchange_of(role), address)


async def admit(
    connection: AsyncioConnection,
    publisher: Publisher,
    address: str,
    nonce: str,
    trusted: Collection[str],
) -> None:
    """Answer a hello. If that fails, the node says hello again."""
    # A gateway hears from users too, so it must know which logins may speak for any of them.
    headers = {TRUSTED: sorted(trusted)} if role_of(address) == GATEWAY else None
    queue = queue_of(address, nonce)
    with contextlib.suppress(exceptions.AMQPError):
        line = await amqp.open_line(connection)
        with contextlib.closing(line.channel):
            await line.call(
                line.channel.queue_declare,
                queue,
                durable=True,  # RabbitMQ 4.3 has no queues that are neither durable nor exclusive.
                auto_delete=True,
                arguments={"x-expires": _UNUSED_QUEUE_MILLISECONDS, "x-queue-type": "classic"},
            )
            await bind(line, queue, address)
        publisher.publish([address], b"", type=WELCOME, app_id=str(PROTOCOL), headers=headers)


async def join(
    connection: AsyncioConnection,
    publisher: Publisher,
    address: str,
    consume: Consume,
    welcomed: asyncio.Future[str],
) -> amqp.Line:
    """Get a queue and consume it. This goes on until a master answers."""
    nonce = secrets.token_hex(4)
    line: amqp.Line | None = None
    pause = 0.02
    while not (line and welcomed.done()):
        publisher.publish([MASTER], b"", type=HELLO, app_id=str(PROTOCOL), message_id=nonce)
        await asyncio.wait([publisher.line.closed], timeout=pause)
        for ended in publisher.line, line:
            if ended and ended.closed.done():
                raise ended.closed.result()
        line = line or await _try_to_consume(connection, queue_of(address, nonce), consume)
        if line:
            await asyncio.wait([welcomed], timeout=pause)
        pause = min(2 * pause, 0.5)
    if welcomed.result() != str(PROTOCOL):
        raise VersionError(welcomed.result())
    return line


async def _try_to_consume(
    connection: AsyncioConnection, queue: str, consume: Consume
) -> amqp.Line | None:
    line = await amqp.open_line(connection)
    try:
        await consume(line, queue)
    except exceptions.ChannelClosedByBroker as error:
        if error.reply_code != amqp.NOT_FOUND:
            raise
        return None
    return line
