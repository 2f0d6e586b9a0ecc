"""What a transport promises: little. Messages may be lost, and the roles repair that."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from codedcast.errors import BrokerError, Error
from codedcast.wire.packet import Packet


class AlarmError(BrokerError):
    """The broker is short of memory or disk, and takes no messages for now."""


class Received(NamedTuple):
    """A message whose sender is who it says."""

    sender: str
    packet: Packet


class Returned(NamedTuple):
    """A message found nobody at this address."""

    address: str


class Rejected(NamedTuple):
    """A corrupt or forged message was set aside."""

    reason: str


class Mismatched(NamedTuple):
    """A node that speaks another protocol tried to join."""

    sender: str
    protocol: str


class LinkChanged(NamedTuple):
    """Messages flow, or `problem` says why not."""

    problem: Error | None


TransportEvent = Received | Returned | Rejected | Mismatched | LinkChanged
Listener = Callable[[TransportEvent], None]


class Transport(Protocol):
    """Used from one asyncio loop. One sender's messages to one address arrive in order."""

    address: str

    @property
    def link_rate(self) -> float:
        """The measured bytes a second of the uplink, or 0 if not known."""

    async def run(self, listener: Listener) -> None:
        """Stay connected, and tell `listener` what happens, until cancelled."""

    def send(self, to: Sequence[str], packet: Packet, *, urgent: bool = False) -> None:
        """Publish once for all of `to`. An urgent message may overtake others."""

    def when_writable(self, callback: Callable[[], None]) -> None:
        """Call back, never at once, when the window has room for more."""

    async def flush(self) -> None:
        """Wait until all that was sent has left."""
