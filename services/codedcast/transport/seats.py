"""How one process, and only one, becomes the master.

The master's queue is exclusive, so it goes when the master does. But RabbitMQ 4.2 keeps it locked
for as long as the broker node that held it is down. So there are several seats: a master takes a
free one, shows that it is there, and only then makes sure that nobody is in another.
"""

import asyncio
from typing import Any

import pika
from pika import exceptions
from pika.adapters.asyncio_connection import AsyncioConnection

from codedcast.errors import JobError
from codedcast.transport import amqp
from codedcast.transport.joining import PROBE, Consume, bind
from codedcast.transport.topology import HEARS_FROM, MASTER_QUEUE, exchange_of
from codedcast.wire.addresses import MASTER

_SEATS = (MASTER_QUEUE, *(f"{MASTER_QUEUE}.{number}" for number in range(1, 8)))


class SecondMasterError(JobError):
    """Made from the broker's address."""

    def __str__(self) -> str:
        return f"another master is already running on the broker at {self.args[0]}"


async def take_office(
    broker: amqp.Broker, inbound: AsyncioConnection, outbound: AsyncioConnection, consume: Consume
) -> amqp.Line:
    for seat in _SEATS:
        if line := await _try_to_sit(inbound, seat):
            break
    else:
        raise SecondMasterError(str(broker))
    for role in HEARS_FROM:
        await line.call(line.channel.exchange_declare, exchange_of(role), "direct", durable=True)
    await line.call(line.channel.queue_bind, seat, exchange_of(MASTER), seat)
    if await _is_anyone_in(outbound, [other for other in _SEATS if other != seat]):
        raise SecondMasterError(str(broker))
    await consume(line, seat)
    await bind(line, seat, MASTER)
    return line


async def _try_to_sit(connection: AsyncioConnection, seat: str) -> amqp.Line | None:
    line = await amqp.open_line(connection)
    try:
        await line.call(line.channel.queue_declare, seat, exclusive=True)
    except exceptions.ChannelClosedByBroker as error:
        if error.reply_code not in (amqp.RESOURCE_LOCKED, amqp.NOT_FOUND):
            raise
        return None
    return line


async def _is_anyone_in(connection: AsyncioConnection, seats: list[str]) -> bool:
    """The broker returns a message for an empty seat, and refuses one for a node that is down."""
    line = await amqp.open_line(connection)
    answers: asyncio.Queue[Any] = asyncio.Queue()
    returned: set[object] = set()
    line.channel.add_on_return_callback(lambda _, method, *__: returned.add(method.routing_key))
    line.closed.add_done_callback(lambda _: answers.put_nowait(None))
    await line.call(line.channel.confirm_delivery, answers.put_nowait)
    for seat in seats:
        knock = pika.BasicProperties(type=PROBE)
        line.channel.basic_publish(exchange_of(MASTER), seat, b"", knock, mandatory=True)
        if (answer := await answers.get()) is None:
            raise line.closed.result()
        if isinstance(answer.method, pika.spec.Basic.Ack) and seat not in returned:
            return True
    line.channel.close()
    return False
