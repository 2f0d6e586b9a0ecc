"""The transport over RabbitMQ. It reconnects for as long as it runs."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any

from pika.adapters.asyncio_connection import AsyncioConnection

from codedcast.errors import BrokerError, Error
from codedcast.transport import amqp, joining, leader
from codedcast.transport.base import (
    AlarmError,
    LinkChanged,
    Listener,
    Mismatched,
    Received,
    Rejected,
    Returned,
)
from codedcast.transport.publisher import Publisher
from codedcast.transport.topology import exchange_of
from codedcast.wire.addresses import CLIENT, GATEWAY, MASTER, WORKER, owner_of, role_of
from codedcast.wire.fragments import Joiner
from codedcast.wire.packet import PROTOCOL, MalformedError, Packet

_PREFETCH = 32
_ACK_EVERY = 8
_RETRY_SECONDS = (0.1, 0.5, 1.0)
# A node waits this long to join if no master has a queue, and if one has but does not answer.
_ABSENT_MASTER_SECONDS, _BUSY_MASTER_SECONDS = 4, 20
_PROBE_SECONDS = 2
# One connection is first in, first out, and on a narrow link payloads would hold up heartbeats and
# queries until a peer seemed dead. So the roles that send both have a second for urgent messages.
_SENDS_PAYLOADS = WORKER, CLIENT, GATEWAY
_BACKLOG_BYTES = 64 << 10


class RabbitTransport:
    """One node's connections to the broker. Its service owns it, and uses it from one loop.

    A node lets its own login speak under any name. A master allows that to `trusted` logins too.
    """

    def __init__(self, broker: amqp.Broker, address: str, trusted: Collection[str] = ()) -> None:
        self.address = address
        self._broker = broker
        self._trusted = {broker.login, *trusted}
        self._listener: Listener = lambda _: None
        self._publishers: list[Publisher] = []
        self._up = self._has_joined = self._found_no_master = False
        self._alarms: set[AsyncioConnection] = set()
        self._writers: list[Callable[[], None]] = []
        self._joiner = Joiner()
        self._delivered = self._acknowledged = 0
        self._admissions: dict[tuple[str, str], asyncio.Task[None]] = {}

    @property
    def link_rate(self) -> float:
        return self._publishers[0].rate if self._publishers else 0.0

    async def run(self, listener: Listener) -> None:
        self._listener = listener
        began, locked_out_since = time.monotonic(), None
        failures = 0
        while True:
            try:
                await self._stay_connected()
            except Exception as error:  # pika's failures share no base class.
                problem = self._explain(error)
            failures = 0 if self._up else failures + 1
            self._up = False
            if isinstance(problem, amqp.RefusedError) and not self._has_joined:
                raise problem
            if isinstance(problem, leader.SecondMasterError) and not self._has_joined:
                locked_out_since = locked_out_since or time.monotonic()
                # The lock may be held by an earlier master whose machine died unnoticed.
                if time.monotonic() - locked_out_since > self._broker.dead_peer_seconds:
                    raise problem
            # A master that was started together with this node may still be on its way.
            early = not self._has_joined and time.monotonic() - began < _ABSENT_MASTER_SECONDS
            if not (early and isinstance(problem, joining.NoMasterError)):
                listener(LinkChanged(problem))
            await asyncio.sleep(_RETRY_SECONDS[min(failures, len(_RETRY_SECONDS) - 1)])

    def _explain(self, error: Exception) -> Error:
        if isinstance(error, Error):
            return error
        if amqp.reply_code(error) == amqp.NOT_FOUND:
            return joining.NoMasterError(str(self._broker))
        return self._broker.explain(error)

    async def _stay_connected(self) -> None:
        """Connect, and raise the reason when any part of the link ends."""
        self._publishers, self._alarms = [], set()
        self._delivered = self._acknowledged = 0
        self._welcomed: asyncio.Future[str] = asyncio.Future()
        async with contextlib.AsyncExitStack() as stack:
            # An alarm stops the broker reading any connection that publishes, even its acks.
            self._inbound = await stack.enter_async_context(amqp.connect(self._broker))
            for _ in range(2 if role_of(self.address) in _SENDS_PAYLOADS else 1):
                outbound = await stack.enter_async_context(amqp.connect(self._broker))
                self._publishers.append(await self._start_publisher(outbound))
            inbox = await self._join(outbound)
            self._up = self._has_joined = True
            self._report_link()
            ends = [inbox.closed, *(publisher.channel.closed for publisher in self._publishers)]
            while not any(end.done() for end in ends):
                self._acknowledge(inbox)
                await asyncio.wait(ends, timeout=1, return_when=asyncio.FIRST_COMPLETED)
            raise next(end.result() for end in ends if end.done())

    async def _start_publisher(self, connection: AsyncioConnection) -> Publisher:
        connection.add_on_connection_blocked_callback(functools.partial(self._on_alarm, True))
        connection.add_on_connection_unblocked_callback(functools.partial(self._on_alarm, False))
        channel = await amqp.open_channel(connection)
        channel.pika.add_on_return_callback(self._on_return)
        publisher = Publisher(channel, self.address, self._broker.login, self._notify_writers)
        await publisher.start()
        return publisher

    def _on_return(self, _channel: object, method: Any, props: Any, _body: bytes) -> None:
        if props.type == joining.HELLO:
            self._found_no_master = True
        else:
            self._listener(Returned(str(method.routing_key)))

    async def _join(self, outbound: AsyncioConnection) -> amqp.Channel:
        inbound, consume = self._inbound, self._consume
        joined = asyncio.create_task(
            leader.acquire(self._broker, inbound, outbound, consume)
            if self.address == MASTER
            else joining.join(inbound, self._publishers[-1], self.address, consume, self._welcomed)
        )
        try:
            waited = 0
            while True:
                self._found_no_master = False
                await asyncio.wait([joined], timeout=_ABSENT_MASTER_SECONDS)
                if joined.done():
                    return joined.result()
                waited += _ABSENT_MASTER_SECONDS
                if self._alarms:
                    # The broker would not notice a blocked connection closing, so it is kept.
                    waited = 0
                    self._report_link()
                elif self._found_no_master or waited >= _BUSY_MASTER_SECONDS:
                    raise joining.NoMasterError(str(self._broker))
                elif self.address != MASTER and await self._is_full(outbound):
                    raise amqp.LimitError(str(self._broker), "it allows no more queues")
        finally:
            joined.cancel()

    async def _is_full(self, outbound: AsyncioConnection) -> bool:
        with contextlib.suppress(TimeoutError):  # An alarm would hold back the answer.
            return await asyncio.wait_for(joining.is_full(outbound, self.address), _PROBE_SECONDS)
        return False

    async def _consume(self, channel: amqp.Channel, queue: str) -> None:
        if self.address == MASTER:
            self._admitter = joining.Admitter(self._inbound, self._publishers[0], queue)
        channel.pika.add_on_cancel_callback(
            lambda _: channel.fail(BrokerError("this process's queue was deleted"))
        )
        await channel.call(channel.pika.basic_qos, prefetch_count=_PREFETCH)
        on_message = functools.partial(self._on_message, channel)
        await channel.call(channel.pika.basic_consume, queue, on_message)

    def _on_alarm(self, raised: bool, connection: Any, _frame: object) -> None:
        if raised:
            self._alarms.add(connection)
        else:
            self._alarms.discard(connection)
        if self._up:
            self._report_link()

    def _report_link(self) -> None:
        alarm = AlarmError(f"the broker at {self._broker} has a memory or disk alarm")
        self._listener(LinkChanged(alarm if self._alarms else None))
        self._notify_writers()

    def _on_message(
        self, channel: amqp.Channel, _: object, method: Any, props: Any, body: bytes
    ) -> None:
        self._delivered = method.delivery_tag
        if self._delivered - self._acknowledged >= _ACK_EVERY:
            self._acknowledge(channel)
        sender = props.reply_to
        if props.type == joining.PROBE:
            return
        if not self._is_authentic(sender, method.exchange, props.user_id):
            self._listener(Rejected(f"the login {props.user_id!r} may not speak as {sender!r}"))
        elif props.type == joining.HELLO and self.address == MASTER:
            self._on_hello(sender, str(props.message_id), str(props.app_id))
        elif props.type == joining.WELCOME and sender == MASTER:
            if not self._welcomed.done():
                self._welcomed.set_result(props.app_id)
        else:
            try:
                packet = self._joiner.parse(sender, body)
            except MalformedError as error:
                self._listener(Rejected(f"a message from {sender} is not valid: {error}"))
            else:
                if packet:
                    self._listener(Received(sender, packet))

    def _is_authentic(self, sender: object, exchange: str, login: str | None) -> bool:
        """Whether the exchange proves the sender's role, and the login proves its name."""
        # The broker checks `user_id` against the login, but only if it is set.
        if not (isinstance(sender, str) and login and exchange == exchange_of(role_of(sender))):
            return False
        well_formed = sender.count(".") == 2
        may_use_name = login in self._trusted or login == owner_of(sender)
        return sender == MASTER or (well_formed and may_use_name)

    def _on_hello(self, sender: str, nonce: str, protocol: str) -> None:
        if protocol != str(PROTOCOL):
            self._listener(Mismatched(sender, protocol))
        if (sender, nonce) not in self._admissions:
            admission = self._admitter.admit(sender, nonce)
            task = self._admissions[sender, nonce] = asyncio.create_task(admission)
            task.add_done_callback(lambda _: self._admissions.pop((sender, nonce)))

    def _acknowledge(self, channel: amqp.Channel) -> None:
        if self._delivered > self._acknowledged and channel.pika.is_open:
            channel.pika.basic_ack(self._delivered, multiple=True)
            self._acknowledged = self._delivered

    def send(self, to: Sequence[str], packet: Packet, *, urgent: bool = False) -> None:
        if not (self._publishers and (self._up or self._welcomed.done())):
            return
        # A client's question about a job overtakes that job's opening only where waiting is long.
        is_behind = self._publishers[0].unconfirmed_bytes > _BACKLOG_BYTES
        overtakes = urgent and (is_behind or role_of(self.address) == WORKER)
        self._publishers[-1 if overtakes else 0].send(to, packet.frame())

    def when_writable(self, callback: Callable[[], None]) -> None:
        self._writers.append(callback)
        self._notify_writers()

    def _notify_writers(self) -> None:
        if self._writers and self._up and self._publishers[0].has_room:
            writers, self._writers = self._writers, []
            for callback in writers:
                asyncio.get_running_loop().call_soon(callback)

    async def flush(self) -> None:
        while self._up and any(publisher.unconfirmed_bytes for publisher in self._publishers):
            await asyncio.sleep(0.002)
