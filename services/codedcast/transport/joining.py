"""How a node gets its queue: it says hello, and the master declares, binds and welcomes it.

This uses only AMQP properties, so that nodes of any two releases can tell that they differ.
"""

import asyncio
import contextlib
import secrets
from collections.abc import Awaitable, Callable

from pika import exceptions
from pika.adapters.asyncio_connection import AsyncioConnection

from codedcast.errors import JobError
from codedcast.transport import amqp
from codedcast.transport.publisher import Publisher
from codedcast.transport.topology import HEARS_FROM, MASTER_QUEUE, exchange_of, queue_of
from codedcast.wire.addresses import MASTER, role_of
from codedcast.wire.packet import PROTOCOL

HELLO, WELCOME, PROBE = "hello", "welcome", "probe"
_JOIN_SECONDS = 4.0
_UNUSED_QUEUE_MILLISECONDS = 30_000

Consume = Callable[[amqp.Line, str], Awaitable[None]]


class NoMasterError(JobError):
    def __init__(self, broker: amqp.Broker) -> None:
        super().__init__(f"no master answers on the broker at {broker}; start `codedcast master`")


class SecondMasterError(JobError):
    def __init__(self, broker: amqp.Broker) -> None:
        super().__init__(f"another master is already running on the broker at {broker}")


class VersionError(JobError):
    def __init__(self, theirs: str) -> None:
        super().__init__(
            f"version mismatch: the master speaks protocol {theirs} and this process speaks "
            f"{PROTOCOL}; install the same release of codedcast everywhere"
        )


async def _bind(line: amqp.Line, queue: str, address: str) -> None:
    for role in HEARS_FROM[role_of(address)]:
        await line.call(line.channel.queue_bind, queue, exchange_of(role), address)


async def take_office(connection: AsyncioConnection, consume: Consume) -> amqp.Line:
    """Become the master. Its queue is exclusive, so the broker itself refuses a second one."""
    line = await amqp.open_line(connection)
    await line.call(line.channel.queue_declare, MASTER_QUEUE, exclusive=True)
    for role in HEARS_FROM:
        await line.call(line.channel.exchange_declare, exchange_of(role), "direct", durable=True)
    await consume(line, MASTER_QUEUE)
    await _bind(line, MASTER_QUEUE, MASTER)
    return line


async def admit(
    connection: AsyncioConnection, publisher: Publisher, address: str, nonce: str
) -> None:
    """Answer a hello. If that fails, the node says hello again."""
    with contextlib.suppress(exceptions.AMQPError):
        line = await amqp.open_line(connection)
        queue = queue_of(address, nonce)
        await line.call(
            line.channel.queue_declare,
            queue,
            durable=True,  # RabbitMQ 4.3 has no queues that are neither durable nor exclusive.
            auto_delete=True,
            arguments={"x-expires": _UNUSED_QUEUE_MILLISECONDS, "x-queue-type": "classic"},
        )
        await _bind(line, queue, address)
        line.channel.close()
        publisher.publish([address], b"", type=WELCOME, app_id=str(PROTOCOL))


async def join(
    connection: AsyncioConnection,
    publisher: Publisher,
    address: str,
    consume: Consume,
    welcomed: asyncio.Future[str],
) -> amqp.Line:
    """Get a queue and consume it. Raises TimeoutError if no master answers."""
    nonce = secrets.token_hex(4)
    line: amqp.Line | None = None
    pause = 0.02
    async with asyncio.timeout(_JOIN_SECONDS):
        while not (line and welcomed.done()):
            publisher.publish([MASTER], b"", type=HELLO, app_id=str(PROTOCOL), message_id=nonce)
            await asyncio.wait([publisher.line.closed], timeout=pause)
            if publisher.line.closed.done():
                raise publisher.line.closed.result()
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
