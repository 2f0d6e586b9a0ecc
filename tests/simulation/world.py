"""A broker and a clock for the real machines. One seed decides everything that happens."""

import heapq
import itertools
import random
from collections import Counter
from dataclasses import dataclass

from codedcast.errors import BrokerError
from codedcast.transport.base import AlarmError, LinkChanged, Received, Rejected, Returned
from codedcast.wire.addresses import MASTER
from codedcast.wire.packet import MalformedError, Packet

LONGEST_DELAY = 3.0


@dataclass
class Weather:
    """The chance of each mishap, for each copy of a message."""

    dropped: float = 0.0
    duplicated: float = 0.0
    corrupted: float = 0.0
    overtaken: float = 0.0
    """It comes late, after messages that were sent later."""
    delayed: float = 0.0
    """It comes late, and holds up those behind it."""


class World:
    def __init__(self, seed, settings):
        self.random = random.Random(seed)
        self.settings = settings
        self.settings_for_node = lambda: settings
        self.now = 0.0
        self.nodes = {}
        self.numbers = itertools.count()
        self.weather = None
        self.narrow = False
        """Whether workers have narrow uplinks, and jobs are of the kind that is striped."""
        self.latency = 0.002, 0.02
        self.watchers = []
        """Each is called with the sender, the recipients and the packet of every publish."""
        self.mishaps = Counter()
        self._agenda = []
        self._order = itertools.count()
        self._lanes = {}
        self._down_until = self._alarm_until = 0.0

    def at(self, time, action, *arguments):
        heapq.heappush(self._agenda, (time, next(self._order), action, arguments))

    def after(self, seconds, action, *arguments):
        self.at(self.now + seconds, action, *arguments)

    def run(self, seconds):
        end = self.now + seconds
        while self._agenda and self._agenda[0][0] <= end:
            self.now, _, action, arguments = heapq.heappop(self._agenda)
            action(*arguments)
        self.now = end

    def run_until(self, condition, timeout=600.0):
        """Whether the condition came to hold."""
        end = self.now + timeout
        while not condition():
            if self.now > end:
                return False
            self.run(self.settings.tick)
        return True

    def join(self, node):
        """As on RabbitMQ, a node gets its queue from the master."""
        if not node.alive or node.queue:
            return
        master = self.nodes.get(MASTER)
        admitted = node is master or (master and master.queue)
        if admitted and self.now >= max(self._down_until, self._alarm_until, node.cut_until):
            node.queue = object()
            node.feed(LinkChanged(None))
        else:
            self.after(self.random.uniform(0.1, 1), self.join, node)

    def disconnect(self, node):
        """The node's queue goes, with all that is in it."""
        if node.queue:
            node.queue = None
            node.feed(LinkChanged(BrokerError("the connection was lost")))
            self.after(self.random.uniform(0.1, 1), self.join, node)

    def restart_broker(self, seconds):
        self._down_until = max(self._down_until, self.now + seconds)
        for node in list(self.nodes.values()):
            self.disconnect(node)

    def raise_alarm(self, seconds):
        self._alarm_until = max(self._alarm_until, self.now + seconds)
        self._announce(AlarmError("the broker has a memory alarm"))
        self.at(self._alarm_until, lambda: self.now < self._alarm_until or self._announce(None))

    def _announce(self, problem):
        for node in list(self.nodes.values()):
            if node.queue:
                node.feed(LinkChanged(problem))

    def publish(self, sender, to, packet, urgent=False):
        for watch in self.watchers:
            watch(sender.address, to, packet)
        if not sender.queue or self.now < sender.cut_until:
            return
        frame = packet.frame()
        sent = max(self.now, self._alarm_until) + self.random.uniform(*self.latency)
        for address in dict.fromkeys(to):
            node = self.nodes.get(address)
            if node and node.queue:
                self._route(sender.address, node, frame, sent, urgent)
            elif len(to) == 1:
                self.at(sent, sender.feed, Returned(address))

    def _strikes(self, mishap):
        struck = self.weather and self.random.random() < getattr(self.weather, mishap)
        if struck:
            self.mishaps[mishap] += 1
        return struck

    def _route(self, sender, node, frame, due, urgent):
        if self._strikes("dropped"):
            return
        if self._strikes("corrupted"):
            at = self.random.randrange(len(frame))
            flipped = bytes([frame[at] ^ 1 << self.random.randrange(8)])
            frame = frame[:at] + self.random.choice([b"", flipped + frame[at + 1 :]])
        delivery = self._deliver, sender, node, node.queue, frame
        if self._strikes("duplicated"):
            self.at(due + LONGEST_DELAY * self.random.random() ** 4, *delivery)
        if self._strikes("overtaken"):
            self.at(due + LONGEST_DELAY * self.random.random() ** 4, *delivery)
            return
        if self._strikes("delayed"):
            due += LONGEST_DELAY * self.random.random()
        lane = sender, node.address, urgent
        self._lanes[lane] = max(due, self._lanes.get(lane, 0))
        self.at(self._lanes[lane], *delivery)

    def _deliver(self, sender, node, queue, frame):
        if node.queue is queue and self.now >= node.cut_until:
            try:
                event = Received(sender, Packet.parse(frame))
            except MalformedError as error:
                event = Rejected(str(error))
            node.feed(event)
