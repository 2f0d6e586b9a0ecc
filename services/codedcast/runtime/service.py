"""The loop that joins a machine to a transport and a clock."""

import asyncio
import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from codedcast.runtime.allocator import reuse_freed_memory
from codedcast.runtime.machine import (
    Bug,
    Completed,
    Compute,
    Machine,
    Send,
    Store,
    Stream,
    Tick,
    outcome_of,
)
from codedcast.transport.base import LinkChanged, Rejected, Transport
from codedcast.wire.packet import Packet

log = logging.getLogger("codedcast")

_FLUSH_SECONDS = 3
_STUCK_SECONDS = 60


def call_in(loop: asyncio.AbstractEventLoop, callback: Callable[..., None], *args: object) -> None:
    """Schedule a call on the loop from another thread."""
    with contextlib.suppress(RuntimeError):  # The loop has ended.
        loop.call_soon_threadsafe(callback, *args)


class Service:
    """Feeds events to one machine and performs its actions, all on one asyncio loop."""

    def __init__(self, machine: Machine, transport: Transport) -> None:
        self.machine = machine
        self.transport = transport
        self.stopping = asyncio.Event()
        self.performers: dict[type, Callable[[Any], None]] = {
            Send: self._send,
            Stream: self._stream,
            Compute: self._compute,
            Store: lambda it: self.feed(Completed(it.then, outcome_of(it.work))),
            Bug: self._report_bug,
        }
        self.clock: Callable[[], float] = time.monotonic
        self._streams: dict[str, deque[Iterator[Packet]]] = {}
        self._last_tick = time.monotonic()
        self._link_state = ""

    async def run(self) -> None:
        """Serve until `stopping` is set."""
        reuse_freed_memory()
        self._loop = asyncio.get_running_loop()
        link = asyncio.create_task(self.transport.run(self.feed))
        stop = asyncio.create_task(self.stopping.wait())
        try:
            while not (link.done() or stop.done()):
                await asyncio.wait(
                    (link, stop),
                    timeout=self.machine.effects.settings.tick,
                    return_when=asyncio.FIRST_COMPLETED,
                )
                self.tick()
            await self.finish()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.transport.flush(), _FLUSH_SECONDS)
        finally:
            stop.cancel()
            link.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await link

    def tick(self) -> None:
        self._last_tick = time.monotonic()
        self.feed(Tick())

    async def finish(self) -> None:
        """Send any last messages, while the link is still up."""

    def is_alive(self) -> bool:
        return time.monotonic() - self._last_tick < _STUCK_SECONDS

    def is_ready(self) -> bool:
        return self.machine.connected and not self.stopping.is_set()

    def feed(self, event: object) -> None:
        if isinstance(event, LinkChanged | Rejected):
            self._log(event)
        for action in self.machine.handle(event, self.clock()):
            self.performers[type(action)](action)

    def _report_bug(self, bug: Bug) -> None:
        log.error("%s met an internal error", self.transport.address, exc_info=bug.error)
        self.machine.effects.meter.count("internal_errors")

    def call_from_thread(self, callback: Callable[..., None], *args: object) -> None:
        call_in(self._loop, callback, *args)

    def _log(self, event: LinkChanged | Rejected) -> None:
        if isinstance(event, Rejected):
            log.warning("dropped a message: %s", event.reason)
            return
        state = f"waiting: {event.problem}" if event.problem else "ready"
        if state != self._link_state:
            log.info("%s is %s", self.transport.address, state)
        self._link_state = state

    def _send(self, action: Send) -> None:
        if not action.urgent and len(action.to) == 1 and action.to[0] in self._streams:
            self._streams[action.to[0]].append(iter([action.packet]))
        else:
            self.transport.send(action.to, action.packet, urgent=action.urgent)

    def _stream(self, action: Stream) -> None:
        if not self._streams:
            self.transport.when_writable(self._pump)
        self._streams.setdefault(action.to, deque()).append(action.packets)

    def _pump(self) -> None:
        """Send one packet, taking the addresses in turn."""
        to = next(iter(self._streams))
        queue = self._streams.pop(to)
        try:
            while queue and (packet := next(queue[0], None)) is None:
                queue.popleft()
            if queue and packet:
                self.transport.send((to,), packet)
        finally:
            if queue:
                self._streams[to] = queue
            if self._streams:
                self.transport.when_writable(self._pump)

    def _compute(self, action: Compute) -> None:
        def work() -> None:
            self.call_from_thread(self.feed, Completed(action.then, outcome_of(action.work)))

        threading.Thread(target=work, daemon=True).start()
