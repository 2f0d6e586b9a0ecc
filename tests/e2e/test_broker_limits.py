"""A broker that limits connections or queues, and an uplink that is backed up."""

import asyncio
import contextlib
import threading

import pytest

import codedcast
from codedcast.transport import rabbitmq
from codedcast.transport.amqp import Broker, LimitError
from codedcast.transport.base import LinkChanged
from codedcast.wire.addresses import MASTER
from tests.e2e.forwarder import Forwarder
from tests.e2e.test_transports import Node, note, until

pytestmark = pytest.mark.broker


@contextlib.asynccontextmanager
async def node(url, address):
    started = Node(rabbitmq.RabbitTransport(Broker(url), address))
    try:
        await until(lambda: started.events)
        yield started
    finally:
        await started.stop()


@pytest.mark.parametrize(
    ("limit", "words"),
    [('{"max-connections": 2}', "connection limit"), ('{"max-queues": 1}', "no more queues")],
)
def test_a_limit_is_named_and_waited_out(own_broker, monkeypatch, limit, words):
    monkeypatch.setattr(rabbitmq, "_ABSENT_MASTER_SECONDS", 0.5)

    async def scenario():
        async with node(own_broker.url, MASTER), contextlib.AsyncExitStack() as stack:
            await asyncio.to_thread(own_broker.control, "set_vhost_limits", limit)
            try:
                with pytest.raises(codedcast.BrokerError, match=words):
                    await asyncio.to_thread(codedcast.connect, own_broker.url)
                waiting = await stack.enter_async_context(node(own_broker.url, "worker.test.1"))
                assert isinstance(waiting.events[0].problem, LimitError)
            finally:
                await asyncio.to_thread(own_broker.control, "clear_vhost_limits")
            await until(lambda: LinkChanged(None) in waiting.events)

    asyncio.run(scenario())


class _Narrow(Forwarder):
    """Holds up the connection that carries a payload, for as long as the test likes."""

    def __init__(self, url):
        self.widened = threading.Event()
        super().__init__(url)

    def _watch(self, data):
        if b"payload" in data:
            self.widened.wait(90)


@pytest.mark.parametrize("role", ["client", "gateway", "worker"])
def test_urgent_messages_pass_a_backlog_and_repeats_do_not_add_to_it(own_broker, role):
    async def scenario(link):
        async with node(own_broker.url, MASTER) as master, node(link.url, f"{role}.test.1") as far:
            large = note("large", b"payload" * 200_000)
            for _ in range(3):
                far.send([MASTER], large)
            far.send([MASTER], note("query"), urgent=True)
            assert await master.texts_up_to("query") == ["query"]
            link.widened.set()
            await far.transport.flush()
            far.send([MASTER], large)
            far.send([MASTER], note("last"))
            assert await master.texts_up_to("last") == ["query", "large", "large", "last"]

    with _Narrow(own_broker.url) as link:
        asyncio.run(scenario(link))
