"""A narrow uplink to the broker, which needs no root."""

import asyncio
import contextlib
import threading
from urllib.parse import urlsplit

_READ_BYTES = 1 << 16


class Uplink:
    """A relay on this machine. Connect to its `url`, and set its `rate` in bytes a second."""

    def __init__(self, broker_url, rate):
        self.rate, self._broker = rate, urlsplit(broker_url)
        loop = asyncio.new_event_loop()
        self._server = loop.run_until_complete(asyncio.start_server(self._relay, "127.0.0.1"))
        threading.Thread(target=loop.run_forever, daemon=True).start()
        login, at, _ = self._broker.netloc.rpartition("@")
        port = self._server.sockets[0].getsockname()[1]
        self.url = self._broker._replace(netloc=f"{login}{at}127.0.0.1:{port}").geturl()

    async def _relay(self, from_worker, to_worker):
        from_broker, to_broker = await asyncio.open_connection(
            self._broker.hostname, self._broker.port
        )
        await asyncio.gather(
            self._copy(from_worker, to_broker, narrow=True),
            self._copy(from_broker, to_worker, narrow=False),
        )

    async def _copy(self, reader, writer, *, narrow):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(_READ_BYTES):
                await asyncio.sleep(narrow * len(data) / self.rate)
                writer.write(data)
                await writer.drain()
