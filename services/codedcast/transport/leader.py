"""The leader lock, by which one process, and only one, becomes the master.

The master's queue is exclusive, so it goes when the master does. But RabbitMQ 4.2 keeps it locked
for as long as the broker node that held it is down. So the queue has several possible names. A
master declares a free one, binds it, and only then checks that no other is in use. Of two masters
that start together, at least one therefore sees the other.
"""

from pika import exceptions
from pika.adapters.asyncio_connection import AsyncioConnection

from codedcast.errors import JobError
from codedcast.transport import amqp
from codedcast.transport.joining import PROBE, Consume, bind
from codedcast.transport.topology import HEARS_FROM, MASTER_QUEUE, exchange_of
from codedcast.wire.addresses import MASTER

_QUEUES = (MASTER_QUEUE, *(f"{MASTER_QUEUE}.{number}" for number in range(1, 8)))


class SecondMasterError(JobError):
    """Another process holds the leader lock. The argument is the broker's address."""

    def __str__(self) -> str:
        return f"another master is already running on the broker at {self.args[0]}"


async def acquire(
    broker: amqp.Broker, inbound: AsyncioConnection, outbound: AsyncioConnection, consume: Consume
) -> amqp.Channel:
    """Take the lock and consume the master's queue. The lock lasts as long as `inbound`."""
    for queue in _QUEUES:
        channel = await amqp.open_channel(inbound)
        try:
            await channel.call(channel.pika.queue_declare, queue, exclusive=True)
            break
        except exceptions.ChannelClosedByBroker as error:
            if error.reply_code not in (amqp.RESOURCE_LOCKED, amqp.NOT_FOUND):
                raise
    else:
        raise SecondMasterError(str(broker))
    for exchange in map(exchange_of, HEARS_FROM):
        await channel.call(channel.pika.exchange_declare, exchange, "direct", durable=True)
    await channel.call(channel.pika.queue_bind, queue, exchange_of(MASTER), queue)
    for other in _QUEUES:
        if other != queue and await amqp.reaches(outbound, exchange_of(MASTER), other, type=PROBE):
            raise SecondMasterError(str(broker))
    await consume(channel, queue)
    await bind(channel, queue, MASTER)
    return channel
