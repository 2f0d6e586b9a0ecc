"""A worker's narrow uplink, whose speed may change at any moment."""

from collections import deque


class Uplink:
    """Messages leave one after another, apart from urgent ones, which have their own connection."""

    def __init__(self, worker, rate):
        self.rate = rate
        """Bytes of payload a second."""
        self.sent_bytes = 0
        self._worker, self._publish, self._waiting = worker, worker.send, deque()
        worker.send, worker.uplink = self._send, self

    def _send(self, to, packet, *, urgent=False):
        if urgent:
            self._publish(to, packet, urgent=True)
            return
        self._waiting.append((to, packet))
        if len(self._waiting) == 1:
            self._start()

    def _start(self):
        self._worker.later(len(self._waiting[0][1].payload) / self.rate, self._finish)

    def _finish(self):
        to, packet = self._waiting.popleft()
        self.sent_bytes += len(packet.payload)
        self._publish(to, packet)
        if self._waiting:
            self._start()
