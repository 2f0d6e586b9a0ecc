"""The transport over RabbitMQ. It reconnects for as long as it runs."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any

from pika.adapters.asyncio_connection import AsyncioConnection

from codedcast.errors import BrokerError, Error
from codedcast.transport import amqp, joining, seats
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
from codedcast.wire.addresses import MASTER, USER, WORKER, owner_of, role_of
from codedcast.wire.fragments import Joiner
from codedcast.wire.packet import PROTOCOL, MalformedError, Packet

_PREFETCH = 32
_ACK_EVERY = 8
_RETRY_SECONDS = (0.1, 0.5, 1.0)
# How long joining may take where no master has a queue, and where one has but is busy.
_ABSENT_MASTER_SECONDS, _BUSY_MASTER_SECONDS = 4, 20


class RabbitTransport:
    def __init__(self, broker: amqp.Broker, address: str, trusted: Collection[str] = ()) -> None:
        """A master lets `trusted` logins, and its own, speak under any name."""
        self.address = address
        self._broker = broker
        self._trusted = {broker.login, *trusted}
        self._listener: Listener = lambda _: None
        self._publishers: list[Publisher] = []
        self._up = False
        self._has_joined = self._found_no_master = False
        self._alarms: set[AsyncioConnection] = set()
        self._waiting: list[Callable[[], None]] = []
        self._joiner = Joiner()
        self._unacknowledged: list[int] = []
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
            if isinstance(problem, seats.SecondMasterError) and not self._has_joined:
                locked_out_since = locked_out_since or time.monotonic()
                # The master in the way may be this one's forerunner, whose machine has died.
                if time.monotonic() - locked_out_since > self._broker.seconds_to_notice:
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
        self._publishers, self._unacknowledged, self._alarms = [], [], set()
        self._welcomed: asyncio.Future[str] = asyncio.Future()
        async with contextlib.AsyncExitStack() as stack:
            # An alarm stops the broker reading any connection that publishes, even its acks.
            self._inbound = await stack.enter_async_context(amqp.connect(self._broker))
            # A worker's heartbeats must not wait behind its payloads on a narrow link.
            for _ in range(2 if role_of(self.address) == WORKER else 1):
                outbound = await stack.enter_async_context(amqp.connect(self._broker))
                self._publishers.append(await self._start_publisher(outbound))
            inbox = await self._join(outbound)
            self._up = self._has_joined = True
            self._announce()
            ends = [inbox.closed, *(publisher.line.closed for publisher in self._publishers)]
            while not any(end.done() for end in ends):
                self._acknowledge(inbox)
                await asyncio.wait(ends, timeout=1, return_when=asyncio.FIRST_COMPLETED)
            raise next(end.result() for end in ends if end.done())

    async def _start_publisher(self, connection: AsyncioConnection) -> Publisher:
        connection.add_on_connection_blocked_callback(functools.partial(self._on_alarm, True))
        connection.add_on_connection_unblocked_callback(functools.partial(self._on_alarm, False))
        line = await amqp.open_line(connection)
        line.channel.add_on_return_callback(self._on_return)
        publisher = Publisher(line, self.address, self._broker.login, self._wake)
        await publisher.start()
        return publisher

    def _on_return(self, _channel: object, method: Any, about: Any, _body: bytes) -> None:
        if about.type == joining.HELLO:
            self._found_no_master = True
        else:
            self._listener(Returned(str(method.routing_key)))

    async def _join(self, outbound: AsyncioConnection) -> amqp.Line:
        inbound, consume = self._inbound, self._consume
        joined = asyncio.create_task(
            seats.take_office(self._broker, inbound, outbound, consume)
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
                    self._announce()
                elif self._found_no_master or waited >= _BUSY_MASTER_SECONDS:
                    raise joining.NoMasterError(str(self._broker))
        finally:
            joined.cancel()

    async def _consume(self, line: amqp.Line, queue: str) -> None:
        line.channel.add_on_cancel_callback(
            lambda _: line.end(BrokerError("this process's queue was deleted"))
        )
        await line.call(line.channel.basic_qos, prefetch_count=_PREFETCH)
        on_message = functools.partial(self._on_message, line)
        await line.call(line.channel.basic_consume, queue, on_message)

    def _on_alarm(self, raised: bool, connection: Any, _frame: object) -> None:
        if raised:
            self._alarms.add(connection)
        else:
            self._alarms.discard(connection)
        if self._up:
            self._announce()

    def _announce(self) -> None:
        alarm = AlarmError(f"the broker at {self._broker} has a memory or disk alarm")
        self._listener(LinkChanged(alarm if self._alarms else None))
        self._wake()

    def _on_message(self, line: amqp.Line, _: object, method: Any, about: Any, body: bytes) -> None:
        self._unacknowledged.append(method.delivery_tag)
        if len(self._unacknowledged) >= _ACK_EVERY:
            self._acknowledge(line)
        sender = about.reply_to
        if about.type == joining.PROBE:
            return
        if not self._is_genuine(sender, method.exchange, about.user_id):
            self._listener(Rejected(f"the login {about.user_id!r} may not speak as {sender!r}"))
        elif about.type == joining.HELLO and self.address == MASTER:
            self._on_hello(sender, str(about.message_id), str(about.app_id))
        elif about.type == joining.WELCOME and sender == MASTER:
            if not self._welcomed.done():
                self._trusted = {
                    self._broker.login,
                    *(about.headers or {}).get(joining.TRUSTED, ()),
                }
                self._welcomed.set_result(about.app_id)
        else:
            try:
                packet = self._joiner.parse(sender, body)
            except MalformedError as error:
                self._listener(Rejected(f"a message from {sender} is not valid: {error}"))
            else:
                if packet:
                    self._listener(Received(sender, packet))

    def _is_genuine(self, sender: object, exchange: str, login: str | None) -> bool:
        # The broker checks `user_id` against the login, but only if it is set.
        if not (isinstance(sender, str) and login and exchange == exchange_of(role_of(sender))):
            return False
        if sender == MASTER:
            return True
        well_formed = sender.count(".") in ((1, 2) if role_of(sender) == USER else (2,))
        return well_formed and (login in self._trusted or login == owner_of(sender))

    def _on_hello(self, sender: str, nonce: str, protocol: str) -> None:
        if protocol != str(PROTOCOL):
            self._listener(Mismatched(sender, protocol))
        if (sender, nonce) not in self._admissions:
            admission = joining.admit(
                self._inbound, self._publishers[0], sender, nonce, self._trusted
            )
            task = self._admissions[sender, nonce] = asyncio.create_task(admission)
            task.add_done_callback(lambda _: self._admissions.pop((sender, nonce)))

    def _acknowledge(self, line: amqp.Line) -> None:
        if self._unacknowledged and line.channel.is_open:
            line.channel.basic_ack(self._unacknowledged[-1], multiple=True)
        self._unacknowledged.clear()

    def send(self, to: Sequence[str], packet: Packet, *, urgent: bool = False) -> None:
        if self._publishers and (self._up or self._welcomed.done()):
            self._publishers[-1 if urgent else 0].publish(to, packet.frame())

    def when_writable(self, callback: Callable[[], None]) -> None:
        self._waiting.append(callback)
        self._wake()

    def _wake(self) -> None:
        if self._waiting and self._up and self._publishers[0].has_room:
            waiting, self._waiting = self._waiting, []
            for callback in waiting:
                asyncio.get_running_loop().call_soon(callback)

    async def flush(self) -> None:
        while self._up and any(publisher.unconfirmed_bytes for publisher in self._publishers):
            await asyncio.sleep(0.002)
