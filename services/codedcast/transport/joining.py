"""How a node gets its queue: it says hello, and the master declares, binds and welcomes it.

This uses only AMQP properties, so that nodes of any two releases can tell that they differ.
"""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Awaitable, Callable

from pika import exceptions
from pika.adapters.asyncio_connection import AsyncioConnection

from codedcast.errors import JobError
from codedcast.transport import amqp
from codedcast.transport.publisher import Publisher
from codedcast.transport.topology import HEARS_FROM, exchange_of, queue_of
from codedcast.wire.addresses import MASTER, role_of
from codedcast.wire.packet import PROTOCOL

log = logging.getLogger("codedcast")

HELLO, WELCOME, PROBE = "hello", "welcome", "probe"
_UNUSED_QUEUE_MILLISECONDS = 30_000
# A node that has no queue can't be sent the reason, but it can see whether a key is routed. So the
# master binds this key for as long as the broker allows no more queues.
_NO_MORE_QUEUES = f"{MASTER}.full"

Consume = Callable[[amqp.Channel, str], Awaitable[None]]


class NoMasterError(JobError):
    """No master consumes its queue. The argument is the broker's address."""

    def __str__(self) -> str:
        return f"no master answers on the broker at {self.args[0]}; start `codedcast master`"


class VersionError(JobError):
    """The master is of another release. The argument is its protocol."""

    def __str__(self) -> str:
        return (
            f"version mismatch: the master speaks protocol {self.args[0]} and this process speaks "
            f"{PROTOCOL}; install the same release of codedcast everywhere"
        )


async def bind(channel: amqp.Channel, queue: str, address: str) -> None:
    for role in HEARS_FROM[role_of(address)]:
        await channel.call(channel.pika.queue_bind, queue, exchange_of(role), address)


class Admitter:
    """Gives nodes their queues, for as long as one connection holds the master's queue."""

    def __init__(self, connection: AsyncioConnection, publisher: Publisher, own_queue: str) -> None:
        self._connection, self._publisher, self._own_queue = connection, publisher, own_queue
        self._is_full, self._marking = False, asyncio.Lock()

    async def admit(self, address: str, nonce: str) -> None:
        """Give a node its queue and welcome it. If that fails, the node says hello again."""
        with contextlib.suppress(exceptions.AMQPError):
            limit = await self._make_queue(queue_of(address, nonce), address)
            if not limit:
                self._publisher.publish([address], b"", type=WELCOME, app_id=str(PROTOCOL))
            await self._mark(limit)

    async def _make_queue(self, queue: str, address: str) -> str:
        """Returns the limit that prevents it, if there is one."""
        channel = await amqp.open_channel(self._connection)
        try:
            await channel.call(
                channel.pika.queue_declare,
                queue,
                durable=True,  # RabbitMQ 4.3 has no queues that are neither durable nor exclusive.
                auto_delete=True,
                arguments={"x-expires": _UNUSED_QUEUE_MILLISECONDS, "x-queue-type": "classic"},
            )
            await bind(channel, queue, address)
        except exceptions.ChannelClosedByBroker as error:
            if limit := amqp.limit_reached(error):
                return limit
            raise
        channel.pika.close()
        return ""

    async def _mark(self, limit: str) -> None:
        async with self._marking:
            if self._is_full == bool(limit):
                return
            channel = await amqp.open_channel(self._connection)
            change = channel.pika.queue_bind if limit else channel.pika.queue_unbind
            for exchange in map(exchange_of, HEARS_FROM[MASTER]):
                await channel.call(change, self._own_queue, exchange, _NO_MORE_QUEUES)
            channel.pika.close()
            self._is_full = bool(limit)
            if limit:
                log.warning("no more processes can join: %s", limit)


async def is_full(connection: AsyncioConnection, address: str) -> bool:
    """Whether the broker has refused the master the latest queue that it asked for."""
    exchange = exchange_of(role_of(address))
    return await amqp.reaches(connection, exchange, _NO_MORE_QUEUES, type=PROBE)


async def join(
    connection: AsyncioConnection,
    publisher: Publisher,
    address: str,
    consume: Consume,
    welcomed: asyncio.Future[str],
) -> amqp.Channel:
    """Get a queue and consume it. This goes on until a master answers."""
    nonce = secrets.token_hex(4)
    channel: amqp.Channel | None = None
    pause = 0.02
    while not (channel and welcomed.done()):
        publisher.publish([MASTER], b"", type=HELLO, app_id=str(PROTOCOL), message_id=nonce)
        await asyncio.wait([publisher.channel.closed], timeout=pause)
        for used in publisher.channel, channel:
            if used and used.closed.done():
                raise used.closed.result()
        channel = channel or await _try_to_consume(connection, queue_of(address, nonce), consume)
        if channel:
            await asyncio.wait([welcomed], timeout=pause)
        pause = min(2 * pause, 0.5)
    if welcomed.result() != str(PROTOCOL):
        raise VersionError(welcomed.result())
    return channel


async def _try_to_consume(
    connection: AsyncioConnection, queue: str, consume: Consume
) -> amqp.Channel | None:
    channel = await amqp.open_channel(connection)
    try:
        await consume(channel, queue)
    except exceptions.ChannelClosedByBroker as error:
        if error.reply_code != amqp.NOT_FOUND:
            raise
        return None
    return channel
