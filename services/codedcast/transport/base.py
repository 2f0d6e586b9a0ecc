"""A transport's interface and events. Messages may be lost, and the roles repair that."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from codedcast.errors import BrokerError, Error
from codedcast.wire.packet import Packet

T = TypeVar("T")


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`. The default loop of Windows lacks `add_reader`, which pika needs."""
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        return runner.run(main)


class AlarmError(BrokerError):
    """The broker is short of memory or disk, and takes no messages for now."""


class Received(NamedTuple):
    """A message arrived, and its sender has been verified."""

    sender: str
    packet: Packet


class Returned(NamedTuple):
    """A message came back, because no node has this address."""

    address: str


class Rejected(NamedTuple):
    """A corrupt or forged message was dropped."""

    reason: str


class Mismatched(NamedTuple):
    """A node that speaks another protocol tried to join."""

    sender: str
    protocol: str


class LinkChanged(NamedTuple):
    """The link came up, or it went down and `problem` says why."""

    problem: Error | None


TransportEvent = Received | Returned | Rejected | Mismatched | LinkChanged
Listener = Callable[[TransportEvent], None]


class Transport(Protocol):
    """One node's link, used from one loop. A sender's messages to one address arrive in order."""

    address: str

    @property
    def link_rate(self) -> float:
        """The measured speed of the uplink in bytes a second, or 0 if it is not known."""

    async def run(self, listener: Listener) -> None:
        """Stay connected, and tell `listener` what happens, until cancelled."""

    def send(self, to: Sequence[str], packet: Packet, *, urgent: bool = False) -> None:
        """Publish once for all of `to`. An urgent message may overtake others."""

    def when_writable(self, callback: Callable[[], None]) -> None:
        """Call back when the send window has room, but never before this call returns."""

    async def flush(self) -> None:
        """Wait until all that was sent has left."""
