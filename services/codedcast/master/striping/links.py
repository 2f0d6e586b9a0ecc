"""The parts of a striped attempt's schedule: stripes, grants, and the workers' links."""

import math
from collections import deque
from dataclasses import dataclass, field

from codedcast.fields import Array

# A link is given work for this long beyond its round trip, so that it never runs dry.
_MARGIN_SECONDS = 0.03
# An answer is overdue after this many times the expected wait, plus an allowance for pauses.
_LATE_FACTOR, _LATE_SECONDS = 3, 0.15
# Each measurement counts this much less than the next.
_FADING = 0.6
_LONGEST_QUEUE = 3


@dataclass(eq=False)
class Stripe:
    """A stretch of the vector in one code, and the subset of mixes that is to decode it."""

    number: int
    code: int
    start: int
    stop: int
    receivers: frozenset[str] | None = None
    """Those that lost it, if it is being sent again."""
    parts: list["Part"] = field(default_factory=list)
    errors: dict[int, Array] = field(default_factory=dict)
    """How far each mix may be rounded in each leaf, if the job has a tolerance."""

    @property
    def length(self) -> int:
        return self.stop - self.start


@dataclass(eq=False)
class Part:
    """One mix of one stripe. It waits in its link's queue, is granted, and is then sent."""

    stripe: Stripe
    mix: int
    link: "Link"
    grant: "Grant | None" = None
    stamp: int = 0
    sent: bool = False
    replaces: bool = False
    """Another worker has already been asked for this part of the stripe."""


@dataclass(eq=False)
class Grant:
    """One message that asks a worker for some parts."""

    link: "Link"
    serial: int
    at: float
    parts: list[Part] = field(default_factory=list)
    size: int = 0
    """Of all its parts, in elements."""
    seconds: float = 0.0
    """How long it took the link, once it has been answered."""


class Link:
    """One worker's queue, its grants in hand and its observed speed. A `Schedule` owns it."""

    def __init__(self, worker: str) -> None:
        self.worker = worker
        self.mixes: dict[int, list[int]] = {}
        """What the worker has ready, by code."""
        self.queue: list[Part] = []
        self.in_hand: deque[Grant] = deque()
        self.overdue = False
        self.rate = 0.0
        """Elements a second, or 0 before the first answer."""
        self._answered = -math.inf
        self._latency = math.inf
        self._total = self.sent_bytes = 0
        self._recent_size = self._recent_seconds = 0.0

    @property
    def allowance(self) -> float:
        """How many elements it may have in hand.

        That starts small and at most triples in a round trip, since a shaper lets a first burst
        through at full speed.
        """
        if not self.rate:
            return 0
        return min(self.rate * (1.5 * self._latency + _MARGIN_SECONDS), 2 * self._total)

    @property
    def byte_rate(self) -> float:
        return self.rate * self.sent_bytes / max(self._total, 1)

    @property
    def backlog(self) -> int:
        return sum(grant.size for grant in self.in_hand)

    @property
    def queued(self) -> int:
        return sum(part.stripe.length for part in self.queue)

    @property
    def has_room(self) -> bool:
        return not self.overdue and (len(self.in_hand) < 2 or self.backlog < self.allowance)

    def is_crowded(self, code: int) -> bool:
        """Whether so many of a code's stripes wait for it that no more should be opened."""
        waiting = {part.stripe for part in self.queue if part.stripe.code == code}
        return len(waiting) >= _LONGEST_QUEUE and not self.overdue

    @property
    def busy_since(self) -> float:
        """When the oldest grant in hand could start to leave."""
        return max(self._answered, self.in_hand[0].at)

    def answer(self, serial: int, now: float, sent_bytes: int) -> Grant | None:
        """Take the answered grant out of hand. Answers come in order, so older ones are lost."""
        while self.in_hand and self.in_hand[0].serial < serial:
            lost = self.in_hand.popleft()
            for part in lost.parts:
                if part in part.stripe.parts:
                    part.grant, part.replaces = None, True
                    self.queue.append(part)
        if not (self.in_hand and self.in_hand[0].serial == serial):
            return None
        self.in_hand[0].seconds = now - self.busy_since
        grant = self.in_hand.popleft()
        if grant.size:
            self._recent_size = _FADING * self._recent_size + grant.size
            self._recent_seconds = _FADING * self._recent_seconds + grant.seconds
            self.rate = self._recent_size / max(self._recent_seconds, 1e-6)
            self._latency = min(self._latency, now - grant.at)
            self._total += grant.size
            self.sent_bytes += sent_bytes
        self._answered, self.overdue = now, False
        return grant

    def is_silent(self, now: float, seconds: float) -> bool:
        return self.overdue and bool(self.in_hand) and now - self.busy_since > seconds

    def is_late(self, now: float, assumed_rate: float) -> bool:
        rate = self.rate or assumed_rate
        if not (self.in_hand and rate):
            return False
        return now - self.busy_since > _LATE_FACTOR * self.in_hand[0].size / rate + _LATE_SECONDS

    def seconds_until(self, now: float, assumed_rate: float, part: Part | None = None) -> float:
        """Until it has sent a part, or all that it has. What is late should take as long again."""
        if self.overdue:
            return math.inf
        rate = self.rate or assumed_rate
        if part and part.grant:
            size = sum(it.size for it in self.in_hand if it.serial <= part.grant.serial)
        else:
            queue = self.queue[: self.queue.index(part) + 1] if part else self.queue
            size = self.backlog + sum(it.stripe.length for it in queue)
        if not self.in_hand:
            return size / rate
        first = self.in_hand[0].size
        return abs(self.busy_since + first / rate - now) + (size - first) / rate
