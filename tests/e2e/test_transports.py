"""What the roles rely on, whichever transport carries their messages."""

import asyncio
import contextlib

import pytest

from codedcast.transport.amqp import Broker
from codedcast.transport.base import LinkChanged, Received, Returned
from codedcast.transport.memory import MemoryTransport
from codedcast.transport.rabbitmq import RabbitTransport
from codedcast.wire import pb
from codedcast.wire.addresses import MASTER, escape
from codedcast.wire.packet import Packet


def user_address(name):
    return f"user.{escape(name)}.1"


WORKER, ANA, BO = "worker.login.1", user_address("ana"), user_address("ana.#*/é")


async def until(condition):
    async with asyncio.timeout(90):
        while not condition():
            await asyncio.sleep(0.01)


def note(text, payload=b""):
    return Packet(pb.Cancel(job=text), payload)


class Node:
    def __init__(self, transport):
        self.transport, self.send, self.events = transport, transport.send, []
        self.task = asyncio.create_task(transport.run(self.events.append))

    async def stop(self):
        self.task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await self.task

    def received(self):
        return [event for event in self.events if isinstance(event, Received)]

    async def texts_up_to(self, last):
        await until(lambda: any(it.packet.header.job == last for it in self.received()))
        return [it.packet.header.job for it in self.received()]


@pytest.fixture(params=["memory", pytest.param("rabbitmq", marks=pytest.mark.broker)])
def nodes(request):
    """Four nodes that have joined."""
    hub = {}
    url = request.getfixturevalue("broker").url if request.param == "rabbitmq" else None

    @contextlib.asynccontextmanager
    async def joined():
        async with contextlib.AsyncExitStack() as stack:
            started = []
            for address in MASTER, WORKER, ANA, BO:
                made = (
                    RabbitTransport(Broker(url), address) if url else MemoryTransport(hub, address)
                )
                started.append(Node(made))
                stack.push_async_callback(started[-1].stop)
                await until(lambda: LinkChanged(None) in started[-1].events)
            yield started

    async def run(scenario):
        async with joined() as started:
            await scenario(*started)

    return lambda scenario: asyncio.run(run(scenario))


@pytest.mark.parametrize("size", [0, 1, 1 << 20, 20 << 20])
def test_a_message_arrives_whole_and_names_its_sender(nodes, size):
    payload = (bytes(range(251)) * (size // 251 + 1))[:size]

    async def scenario(master, worker, ana, bo):
        worker.send([ANA], note("one", payload))
        assert await ana.texts_up_to("one") == ["one"]
        ((sender, packet),) = ana.received()
        assert (sender, bytes(packet.payload)) == (WORKER, payload)

    nodes(scenario)


def test_one_senders_messages_keep_their_order(nodes):
    async def scenario(master, worker, ana, bo):
        texts = list(map(str, range(500)))
        for number, text in enumerate(texts):
            worker.send([MASTER], note(text, bytes(number % 7 * 10_000)))
        assert await master.texts_up_to(texts[-1]) == texts

    nodes(scenario)


def test_a_multicast_reaches_each_recipient_once_and_nobody_else(nodes):
    async def scenario(master, worker, ana, bo):
        worker.send([ANA, BO, ANA], note("both"))
        worker.send([user_address("absent"), BO], note("bo"))
        worker.send([ANA, BO, MASTER], note("end"))
        assert await ana.texts_up_to("end") == ["both", "end"]
        assert await bo.texts_up_to("end") == ["both", "bo", "end"]
        assert await master.texts_up_to("end") == ["end"]

    nodes(scenario)


def test_a_multicast_may_have_more_recipients_than_fit_in_a_frame(nodes):
    async def scenario(master, worker, ana, bo):
        master.send([ANA, *(user_address(f"absent {it}") for it in range(20_000)), BO], note("all"))
        assert await ana.texts_up_to("all") == await bo.texts_up_to("all") == ["all"]

    nodes(scenario)


def test_an_urgent_message_arrives(nodes):
    async def scenario(master, worker, ana, bo):
        worker.send([MASTER], note("now"), urgent=True)
        assert await master.texts_up_to("now") == ["now"]

    nodes(scenario)


def test_a_message_to_a_node_that_has_left_comes_back(nodes):
    async def scenario(master, worker, ana, bo):
        await worker.stop()
        await until(lambda: master.send([WORKER], note("?")) or Returned(WORKER) in master.events)

    nodes(scenario)


def test_what_was_flushed_outlives_its_sender(nodes):
    async def scenario(master, worker, ana, bo):
        worker.send([MASTER], note("last words", bytes(3 << 20)))
        await worker.transport.flush()
        await worker.stop()
        assert await master.texts_up_to("last words") == ["last words"]

    nodes(scenario)


def test_a_sender_that_waits_for_room_is_called_back_but_never_at_once(nodes):
    async def scenario(master, worker, ana, bo):
        for number in range(30):
            room = asyncio.Event()
            worker.transport.when_writable(room.set)
            assert not room.is_set()
            await asyncio.wait_for(room.wait(), 90)
            worker.send([ANA], note(str(number), bytes(1 << 20)))
        assert len(await ana.texts_up_to("29")) == 30

    nodes(scenario)
