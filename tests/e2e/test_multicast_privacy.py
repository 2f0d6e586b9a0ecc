"""A message for several recipients names none of them to the others."""

import asyncio

import pytest

from codedcast.transport import amqp
from codedcast.transport.publisher import Publisher
from codedcast.transport.topology import exchange_of

pytestmark = pytest.mark.broker


def test_a_recipient_does_not_see_the_other_addresses(broker):
    async def deliver():
        login = amqp.Broker(broker.url)
        async with amqp.connect(login) as connection:
            channel = await amqp.open_channel(connection)
            raw, inbox = channel.pika, asyncio.Queue()
            exchange = exchange_of("master")
            await channel.call(raw.exchange_declare, exchange, "direct", durable=True)
            await channel.call(raw.queue_declare, "bo", exclusive=True)
            await channel.call(raw.queue_bind, "bo", exchange, "user.bo.1")
            raw.basic_consume("bo", lambda _, *message: inbox.put_nowait(message))
            publisher = Publisher(channel, "master", login.login, lambda: None)
            publisher.publish(["user.ana.1", "user.bo.1", "user.cyrus.1"], b"hello")
            return await inbox.get()

    method, properties, body = asyncio.run(deliver())
    assert body == b"hello"
    assert b"user." not in b"".join([*method.encode(), *properties.encode()])
