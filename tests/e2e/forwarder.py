"""A loopback TCP forwarder: one address for several nodes, or a link that fails and is watched."""

import contextlib
import socket
import threading
from urllib.parse import urlsplit

import pika.frame

from codedcast.wire.packet import Packet


class Forwarder(contextlib.AbstractContextManager):
    def __init__(self, *urls):
        """Each connection goes to the first of `urls` that takes it."""
        self.targets = [urlsplit(url) for url in urls]
        self._listener = socket.create_server(("127.0.0.1", 0))
        account = self.targets[0].netloc.rpartition("@")[0]
        address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = self.targets[0]._replace(netloc="@".join(filter(None, (account, address))))
        self.url = self.url.geturl()
        self._flowing = threading.Event()
        self._flowing.set()
        self._trigger, self._skips = None, 0
        self._sockets, self._heard = [], []
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def is_cut(self):
        return not self._flowing.is_set()

    def cut(self):
        """Pass nothing, and tell neither end, like a cable that has been pulled."""
        self._flowing.clear()

    def cut_at(self, header, after=0):
        """Cut within a message to the broker that has this header, once `after` have passed."""
        self._trigger, self._skips = header.encode(), after

    def mend(self):
        self._flowing.set()

    def downstream(self):
        """Every byte that the broker has sent this way."""
        return b"".join(self._heard)

    def delivered(self):
        """The packets that the broker has sent this way."""
        for stream in map(bytes, self._heard):
            body, size = b"", 0
            while stream:
                used, frame = pika.frame.decode_frame(stream)
                stream = stream[used:] if frame else b""
                if isinstance(frame, pika.frame.Header):
                    body, size = b"", frame.body_size
                elif (
                    isinstance(frame, pika.frame.Body)
                    and len(body := body + frame.fragment) == size
                ):
                    yield Packet.parse(body)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                self._sockets.append(near)
                if far := self._reach():
                    self._sockets.append(far)
                    self._heard.append(heard := bytearray())
                    for way in (near, far, self._watch), (far, near, heard.extend):
                        threading.Thread(target=self._pass, args=way, daemon=True).start()
                else:
                    near.close()

    def _reach(self):
        for target in self.targets:
            with contextlib.suppress(OSError):
                return socket.create_connection((target.hostname, target.port or 5672))
        return None

    def _watch(self, data):
        """Returns how much of `data` comes before the cut, if there is to be one."""
        at = -1
        while self._trigger and (at := data.find(self._trigger, at + 1)) >= 0:
            if not self._skips:
                self._trigger = None
                return at
            self._skips -= 1
        return None

    def _pass(self, source, sink, look):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while data := source.recv(1 << 20):
                if (at := look(data)) is not None:
                    sink.sendall(data[:at])
                    data = data[at:]
                    self.cut()
                self._flowing.wait()
                sink.sendall(data)
        self._flowing.wait()
        _hang_up(sink)

    def __exit__(self, *_):
        for end in self._listener, *self._sockets:
            _hang_up(end)
            end.close()
        self.mend()


def _hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
