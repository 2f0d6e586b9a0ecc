"""Each role is a machine that takes an event and the time, and returns actions. It does no I/O."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from codedcast.runtime.metrics import Meter
from codedcast.runtime.settings import Settings
from codedcast.transport.base import LinkChanged, Received, Rejected
from codedcast.wire.addresses import role_of
from codedcast.wire.packet import Buffer, Header, MalformedError, Packet

T = TypeVar("T")
_LONGEST_BACKOFF = 8


class Tick(NamedTuple):
    """Time has passed."""


class Completed(NamedTuple):
    """A `Compute` or a `Store` has ended, well or badly."""

    then: Callable[[Future[Any]], None]
    outcome: Future[Any]


class Send(NamedTuple):
    """Publish one packet for all of `to`. An urgent one may overtake others."""

    to: Sequence[str]
    packet: Packet
    urgent: bool = False


class Stream(NamedTuple):
    """Send packets as the link takes them. Later messages to that address wait behind them."""

    to: str
    packets: Iterator[Packet]


class Compute(NamedTuple):
    """Do slow work in a background thread, so that the machine keeps answering."""

    work: Callable[[], Any]
    then: Callable[[Future[Any]], None]


class Store(NamedTuple):
    """Change what is on disk. It is done before the next event, and it may fail."""

    work: Callable[[], Any]
    then: Callable[[Future[Any]], None]


class Bug(NamedTuple):
    """An error that no input should have caused, for the log."""

    error: Exception


def outcome_of(work: Callable[[], T]) -> Future[T]:
    """Do the work now, and keep its value or its exception."""
    outcome: Future[T] = Future()
    try:
        outcome.set_result(work())
    except Exception as error:
        outcome.set_exception(error)
    return outcome


class Effects:
    """What the parts of one machine share: the time, the settings and the actions so far."""

    def __init__(self, settings: Settings, meter: Meter) -> None:
        self.settings = settings
        self.meter = meter
        self.now = 0.0
        self.uptime = 0.0
        """This clock stops while the link is down, so that no peer is blamed for that silence."""
        self.actions: list[object] = []

    def emit(self, action: object) -> None:
        self.actions.append(action)

    def send(self, to: str, header: Header, payload: Buffer = b"", *, urgent: bool = False) -> None:
        self.actions.append(Send((to,), Packet(header, payload), urgent))

    def compute(self, work: Callable[[], T], then: Callable[[Future[T]], None]) -> None:
        self.actions.append(Compute(work, then))

    def store(self, work: Callable[[], T], then: Callable[[Future[T]], None]) -> None:
        self.actions.append(Store(work, then))


class Every:
    """A timer that is due at once, and then after each period."""

    def __init__(self, effects: Effects, period: float) -> None:
        self._effects, self._period = effects, period
        self._last = -math.inf

    def is_due(self) -> bool:
        due = self._effects.now - self._last >= self._period
        if due:
            self._last = self._effects.now
        return due


class Retry:
    """A timer for repeating one message, with exponential backoff."""

    def __init__(self, effects: Effects) -> None:
        self._effects = effects
        self.reset()

    def reset(self) -> None:
        self._since, self._backoff = self._effects.now, 1

    def make_due(self) -> None:
        self._since, self._backoff = -math.inf, 1

    def is_due(self) -> bool:
        if self._effects.now - self._since < self._backoff * self._effects.settings.retry:
            return False
        self._since, self._backoff = self._effects.now, min(2 * self._backoff, _LONGEST_BACKOFF)
        return True


class Machine:
    """The base class of a role's logic. A subclass fills in `events` and `messages`."""

    def __init__(self, settings: Settings, meter: Meter) -> None:
        self.effects = Effects(settings, meter)
        self.connected = self._started = False
        self.events: dict[type, Callable[[Any], None]] = {
            Received: self._on_received,
            Rejected: lambda _: meter.count("malformed_messages"),
            Completed: lambda event: event.then(event.outcome),
        }
        self.messages: dict[tuple[str, type], Callable[[str, Packet], None]] = {}
        """The handler for each header that each role may send."""

    def handle(self, event: object, now: float) -> list[object]:
        if self.connected:
            self.effects.uptime += min(now - self.effects.now, self.effects.settings.heartbeat)
        self.effects.now = now
        if not self._started:
            self._started = True
            self.start()
        if isinstance(event, LinkChanged):
            self.connected = event.problem is None
        try:
            if handler := self.events.get(type(event)):
                handler(event)
        except MalformedError:
            # A handler that raises this does so before it has changed anything.
            self.effects.meter.count("malformed_messages")
        except Exception as error:
            # One bad event must not end a service. Whoever caused it will ask again.
            self.effects.emit(Bug(error))
        actions, self.effects.actions = self.effects.actions, []
        return actions

    def start(self) -> None:
        """Called before the first event, once the time is known."""

    def _on_received(self, event: Received) -> None:
        sender, packet = event
        self.messages.get((role_of(sender), type(packet.header)), _refuse)(sender, packet)


def _refuse(sender: str, packet: Packet) -> None:
    raise MalformedError(f"{sender} may not send a {type(packet.header).__name__}")
