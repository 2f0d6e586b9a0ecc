"""What the transport assumes of pika, beyond its public interface."""

import asyncio
import subprocess
import sys

import pytest
from pika import exceptions

from codedcast.transport import amqp, pika_internals


@pytest.mark.broker
def test_the_private_names_still_do_their_work(broker):
    async def scenario():
        async with amqp.connect(amqp.Broker(broker.url)) as connection:
            stream = connection._transport
            for name in "_MAX_RECV_BYTES", "_MAX_CONSUME_BYTES":
                assert getattr(stream, name) > getattr(type(stream), name)
            channel = await amqp.open_channel(connection)
            pika_internals.abort(connection)
            assert isinstance(await channel.closed, exceptions.ConnectionClosedByClient)
            assert connection.is_closed

    asyncio.run(scenario())


@pytest.mark.broker
def test_a_missing_virtual_host_is_told_from_an_outage(broker):
    absent = amqp.Broker(broker.url)
    absent.parameters.virtual_host = "absent"

    async def connect():
        async with amqp.connect(absent):
            pass

    with pytest.raises(exceptions.AMQPError) as failure:
        asyncio.run(connect())
    assert isinstance(absent.explain(failure.value), amqp.RefusedError)
    assert "virtual host 'absent'" in str(absent.explain(failure.value))


def test_the_library_leaves_pikas_logger_alone():
    code = "import logging, codedcast.transport.rabbitmq; print(logging.getLogger('pika').level)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "0\n"
