"""Publishing on one connection, with confirms pipelined within a window of bytes.

Confirms only pace the sender. Nothing is sent twice here, since a confirm does not prove that
every recipient has a message.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pika

from codedcast.transport.amqp import Channel
from codedcast.transport.topology import exchange_of
from codedcast.wire import fragments
from codedcast.wire.addresses import role_of

WINDOW_BYTES = 8 << 20
# On a narrow link, a full window would hold up later messages for many seconds.
_WINDOW_SECONDS, _MIN_WINDOW_BYTES = 0.3, 512 << 10
# All of a message's properties share one frame of 128 KiB.
_MAX_ROUTING_BYTES = 100_000
# A shorter burst says more about latency and buffers than about the link.
_MIN_MEASURED_BYTES = 1 << 20
# A frame starts with a checksum of all of it.
_IDENTIFYING_BYTES = 64


class Publisher:
    """Publishes as one address on one channel, and measures the uplink from the confirms.

    A transport makes a new one for each connection.
    """

    def __init__(
        self, channel: Channel, address: str, login: str, on_confirmed: Callable[[], None]
    ) -> None:
        self.channel = channel
        self.unconfirmed_bytes = 0
        self.rate = 0.0
        self._exchange = exchange_of(role_of(address))
        self._identity: dict[str, Any] = {"reply_to": address, "user_id": login}
        self._on_confirmed = on_confirmed
        self._unconfirmed: deque[int] = deque()
        self._confirmed = 0
        self._burst_start = 0.0
        self._burst_bytes = 0
        self._leaving: deque[tuple[int, Sequence[str], bytes]] = deque()
        """For each large message on its way: its last confirm, its recipients and its start."""

    @property
    def has_room(self) -> bool:
        window = max(self.rate * _WINDOW_SECONDS, _MIN_WINDOW_BYTES) if self.rate else math.inf
        return self.unconfirmed_bytes < min(window, WINDOW_BYTES)

    async def start(self) -> None:
        await self.channel.call(self.channel.pika.confirm_delivery, self._on_confirm)

    def send(self, to: Sequence[str], frame: bytes) -> None:
        """Publish, unless this very message is still on its way out.

        On a narrow link, a large one can take longer than its sender waits before repeating it.
        """
        if len(frame) < _MIN_WINDOW_BYTES:
            self.publish(to, frame)
            return
        start = frame[:_IDENTIFYING_BYTES]
        if not any(earlier[1:] == (to, start) for earlier in self._leaving):
            self.publish(to, frame)
            self._leaving.append((self._confirmed + len(self._unconfirmed), to, start))

    def publish(self, to: Sequence[str], frame: bytes, **properties: Any) -> None:
        if not self.channel.pika.is_open:
            return
        for batch in _batches(to):
            # Every recipient sees the routing key, but the broker removes the BCC header. So a
            # message for several names them only there, and none learns of the others.
            headers: Any = {"BCC": list(batch)} if len(batch) > 1 else None
            key = "" if headers else batch[0]
            described = pika.BasicProperties(headers=headers, **self._identity, **properties)
            for body in fragments.split(frame):
                if not self._unconfirmed:
                    self._burst_start, self._burst_bytes = time.monotonic(), 0
                self._unconfirmed.append(len(body))
                self.unconfirmed_bytes += len(body)
                self.channel.pika.basic_publish(
                    self._exchange, key, body, described, mandatory=len(to) == 1
                )

    def _on_confirm(self, frame: Any) -> None:
        # A confirm that comes early frees older messages too, which is close enough for pacing.
        while self._confirmed < frame.method.delivery_tag:
            size = self._unconfirmed.popleft()
            self._confirmed += 1
            self.unconfirmed_bytes -= size
            self._burst_bytes += size
        while self._leaving and self._leaving[0][0] <= self._confirmed:
            self._leaving.popleft()
        if self._burst_bytes >= _MIN_MEASURED_BYTES:
            self.rate = self._burst_bytes / (time.monotonic() - self._burst_start)
        self._on_confirmed()


def _batches(addresses: Sequence[str]) -> Iterator[Sequence[str]]:
    start = size = 0
    for index, address in enumerate(addresses):
        size += len(address) + 5
        if size > _MAX_ROUTING_BYTES:
            yield addresses[start:index]
            start, size = index, 0
    if addresses:
        yield addresses[start:]
