"""Nodes on one asyncio loop, which pass messages by reference."""

import asyncio
from collections.abc import Callable, Sequence

from codedcast.transport.base import LinkChanged, Listener, Received, Returned
from codedcast.wire.packet import Packet

Hub = dict[str, Listener]


class MemoryTransport:
    """One node's link to a hub, which the embedded cluster owns."""

    link_rate = 0.0

    def __init__(self, hub: Hub, address: str) -> None:
        self.address = address
        self._hub = hub

    async def run(self, listener: Listener) -> None:
        self._hub[self.address] = listener
        try:
            # This lets nodes that start together join before any of them speaks.
            await asyncio.sleep(0)
            listener(LinkChanged(None))
            await asyncio.Future()
        finally:
            del self._hub[self.address]

    def send(self, to: Sequence[str], packet: Packet, *, urgent: bool = False) -> None:
        asyncio.get_running_loop().call_soon(self._deliver, to, packet)

    def _deliver(self, to: Sequence[str], packet: Packet) -> None:
        for address in dict.fromkeys(to):
            if listener := self._hub.get(address):
                listener(Received(self.address, packet))
            elif len(to) == 1 and (own := self._hub.get(self.address)):
                own(Returned(address))

    def when_writable(self, callback: Callable[[], None]) -> None:
        asyncio.get_running_loop().call_soon(callback)

    async def flush(self) -> None:
        await asyncio.sleep(0)
