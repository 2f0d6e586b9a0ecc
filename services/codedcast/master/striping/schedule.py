"""Decide which worker sends which mix of which stripe.

A stripe is opened when some link has room and nothing in its queue. Its mixes go to the links that
should deliver them first, so fast links take part in most stripes and slow ones in few. That is
only a forecast: a link that runs out of work takes over any part that it would deliver sooner.
"""

import itertools
import math
import statistics
from collections.abc import Iterable, Iterator, Sequence

from codedcast.master.striping.links import Grant, Link, Part, Stripe
from codedcast.planning.subsets import Subsets

# A stripe takes a typical link this long. Shorter ones cost more messages, and longer ones leave
# links idle at the end.
_STRIPE_SECONDS = 0.03
# These are in chunks, so 32 KiB, 64 KiB, 512 KiB and 1 MiB with the usual settings.
_SHORTEST, _USUAL, _LONGEST_FIRST, _LONGEST = 1 / 32, 1 / 16, 1 / 2, 1
_LEAST_STRIPES, _LEAST_ROUNDED_STRIPES = 48, 24
# A shaper lets a first burst through at full speed, so a rate means little before this many chunks.
_TRUSTED = 1 / 16
# Receivers hold a stripe's mixes until it is closed, so these limit their memory for each code.
_FEWEST_OPEN, _MOST_OPEN, _MOST_OPEN_BYTES = 4, 32, 64 << 20
# A link that asks for a stripe counts as this many stripe times earlier than any other.
_HEAD_START = 3
# A mix is sent a second time only to save this long.
_WORTH_SECONDS = 0.02
_MOST_EXCHANGES_TRIED = 6
_TAPERED_STRIPES = 4


class Schedule:
    """The stripes of the attempt that owns it, and the links that send them."""

    def __init__(self, codes: Sequence[Subsets], chunk_bytes: int) -> None:
        self.links: dict[str, Link] = {}
        self.open: list[list[Stripe]] = [[] for _ in codes]
        self._codes, self._chunk_bytes = codes, chunk_bytes
        self._trusted_bytes = _TRUSTED * chunk_bytes
        self._next: list[int | None] = [0] * len(codes)
        """Where each code's next stripe starts, or None after its last."""
        self._again: list[list[Stripe]] = [[] for _ in codes]
        """Stripes that were lost or given up, and wait to be opened anew."""
        self._held_up_by: dict[tuple[Link, int], Link | None] = {}
        """The crowded link that last kept a link from opening a stripe of a code."""
        self._serials = itertools.count(1)
        self._now = self._slowest = 0.0
        self._typical = 1.0
        self.measure(0, 1, 0)

    def measure(self, length: int, itemsize: int, expected_rate: float) -> None:
        """Learn the vector's size before any rounding, and the bytes a second of a link last time.

        That must come before the first link is added.
        """
        self.length, self.itemsize, self.vector_bytes = length, itemsize, length * itemsize
        chunk = self._chunk_bytes / itemsize
        self._least = math.ceil(
            min(max(length / _LEAST_STRIPES, _SHORTEST * chunk), _USUAL * chunk)
        )
        self._longest = math.ceil(_LONGEST * chunk)
        if any(it.rounded for it in self._codes):
            self._longest = min(self._longest, length // _LEAST_ROUNDED_STRIPES)
        # Fast links skip the short stripes, but not by so much that a wrong guess would be costly.
        expected = min(expected_rate * _STRIPE_SECONDS / itemsize, _LONGEST_FIRST * chunk)
        if expected > _USUAL * chunk:
            self._least = max(self._least, min(int(expected), self._longest))

    def byte_rates(self) -> dict[str, float]:
        """Of the workers that have sent enough to tell."""
        links, enough = self.links.items(), 2 * self._trusted_bytes
        return {worker: it.byte_rate for worker, it in links if it.sent_bytes >= enough}

    def is_unfinished(self, code: int) -> bool:
        return bool(self.open[code] or self._again[code]) or self._next[code] is not None

    def is_stuck(self, code: int) -> bool:
        """Whether the workers that answer can't finish this code."""
        own = [it for it in self.links.values() if code in it.mixes and not it.overdue]
        mixes = itertools.chain.from_iterable(it.mixes[code] for it in own)
        return self.is_unfinished(code) and not self._codes[code].choose(dict.fromkeys(mixes, 0))

    def add(self, worker: str, code: int, mixes: Iterable[int]) -> None:
        """The worker has these mixes ready."""
        link = self.links.get(worker) or self.links.setdefault(worker, Link(worker))
        link.mixes[code] = sorted({*link.mixes.get(code, ()), *mixes})

    def remove(self, worker: str) -> None:
        if link := self.links.pop(worker, None):
            link.overdue = True
            for stripe in [it for stripes in self.open for it in stripes]:
                if any(it.link is link and not it.sent for it in stripe.parts):
                    self._rescue(stripe, or_give_up=True)

    def is_untouched(self, code: int) -> bool:
        return self._next[code] == 0

    def skip(self, code: int) -> Stripe:
        """The code's whole vector has been sent without being asked for, as stripe 0."""
        self._next[code] = None
        return Stripe(0, code, 0, self.length)

    def send_again(self, stripe: Stripe, receivers: frozenset[str] | None) -> None:
        self._again[stripe.code].append(
            Stripe(0, stripe.code, stripe.start, stripe.stop, receivers)
        )

    def probes(self, now: float, after: float) -> Iterator[Grant]:
        """Empty grants for silent links, whose answers show if the grants before them were lost."""
        for link in self.links.values():
            if link.in_hand and now - max(link.busy_since, link.in_hand[-1].at) > after:
                link.in_hand.append(grant := Grant(link, next(self._serials), now))
                yield grant

    def note_sent(self, grant: Grant) -> Iterator[Stripe]:
        """Yields the stripes that are now complete."""
        for part in grant.parts:
            stripe, part.sent = part.stripe, True
            if stripe in self.open[stripe.code] and all(it.sent for it in stripe.parts):
                self.open[stripe.code].remove(stripe)
                yield stripe

    def grants(self, now: float) -> Iterator[Grant]:
        """Give work to every link that has room, the fastest first."""
        links = sorted(self.links.values(), key=lambda it: -it.rate)
        rates = [it.rate for it in links if it.rate]
        self._now, self._slowest = now, min(rates, default=0.0)
        self._typical = statistics.median(rates or [self._least / _STRIPE_SECONDS])
        for link in links:
            link.overdue = link.overdue or link.is_late(now, self._slowest)
        if any(link.overdue for link in links):
            for stripe in [it for stripes in self.open for it in stripes]:
                self._rescue(stripe, or_give_up=False)
        # A stripe that a later link opens may have parts for an earlier one.
        for link in itertools.chain(links, (it for it in links if it.queue)):
            while link.has_room and (grant := self._grant(link)).parts:
                link.in_hand.append(grant)
                yield grant

    def _grant(self, link: Link) -> Grant:
        grant = Grant(link, next(self._serials), self._now)
        enough = max(link.allowance / 3, self._least / 2)
        while grant.size < enough and (link.queue or self._find_work(link, grant)):
            part = link.queue.pop(0)
            part.grant = grant
            grant.parts.append(part)
            grant.size += part.stripe.length
        return grant

    def _wait(self, link: Link, part: Part | None = None) -> float:
        return link.seconds_until(self._now, self._slowest or self._typical, part)

    def _seconds(self, link: Link, length: int) -> float:
        return length / (link.rate or self._slowest or self._typical)

    def _find_work(self, link: Link, begun: Grant) -> bool:
        """Put a part in a link's empty queue, from the code that is furthest behind."""
        wait = self._wait(link) + self._seconds(link, begun.size)
        codes = sorted(link.mixes, key=self._progress)
        return any(
            self._take_over(link, code, wait, granted=False) or self._open_for(link, code, wait)
            for code in codes
        ) or (not wait and any(self._take_over(link, code, wait, granted=True) for code in codes))

    def _take_over(self, link: Link, code: int, wait: float, *, granted: bool) -> bool:
        """Relieve another link of the part on which this one would gain the most time."""
        gains = []
        for stripe in self.open[code]:
            if sum(it.link is link for it in stripe.parts) >= len(link.mixes[code]):
                continue
            own = self._seconds(link, stripe.length)
            needed = wait + own + (own / 4 + _WORTH_SECONDS if granted else own / 2)
            for part in stripe.parts:
                if not part.sent and part.link is not link and bool(part.grant) == granted:
                    gains.append((self._wait(part.link, part) - needed, part))
        best = sorted((it for it in gains if it[0] > 0), key=lambda it: -it[0])
        return any(self._exchange(part, link) for _, part in best[:_MOST_EXCHANGES_TRIED])

    def _exchange(self, part: Part, link: Link) -> bool:
        """Have a link send one of its mixes in place of a part, if the stripe still decodes."""
        stripe, subsets = part.stripe, self._codes[part.stripe.code]
        others = frozenset(it.mix for it in stripe.parts if it is not part)
        for mix in link.mixes.get(stripe.code, ()):
            # Rounded mixes suit only the subset that they were rounded for.
            if mix == part.mix or (
                not subsets.rounded and mix not in others and subsets.passes(others | {mix})
            ):
                if not part.grant:
                    part.link.queue.remove(part)
                taken = Part(stripe, mix, link, replaces=part.replaces or bool(part.grant))
                stripe.parts[stripe.parts.index(part)] = taken
                link.queue.insert(0, taken)
                return True
        return False

    def _rescue(self, stripe: Stripe, *, or_give_up: bool) -> None:
        """Move a stripe's parts off overdue links, or else start it anew if others can send it."""
        for part in [it for it in stripe.parts if it.link.overdue and not it.sent]:
            able = sorted((it for it in self.links.values() if not it.overdue), key=self._wait)
            if any(self._exchange(part, link) for link in able):
                continue
            if or_give_up or not self.is_stuck(stripe.code):
                self._give_up(stripe)
                return

    def _give_up(self, stripe: Stripe) -> None:
        for part in stripe.parts:
            if not part.grant:
                part.link.queue.remove(part)
        stripe.parts = []
        self.open[stripe.code].remove(stripe)
        self.send_again(stripe, stripe.receivers)

    def _open_for(self, link: Link, code: int, wait: float) -> bool:
        """Open a stripe in which the link has a part, unless that would hold up the end."""
        crowded = self._held_up_by.get((link, code))
        if (crowded and crowded.is_crowded(code)) or not (stripe := self._coming(code)):
            return False
        offers = self._offers(code, stripe.length)
        unit = max(stripe.length, 1) / self._typical
        waits = {mix: seconds / unit for mix, (seconds, _) in offers.items()}
        if wait + self._seconds(link, stripe.length) <= self.seconds_left():
            own = link.mixes[code][0]
            offers[own], waits[own] = (0, link), min(waits.values()) - _HEAD_START
        subset = self._codes[code].choose(waits)
        senders = {mix: offers[mix][1] for mix in subset or ()}
        crowded = next((it for it in senders.values() if it.is_crowded(code)), None)
        self._held_up_by[link, code] = crowded
        if subset is None or crowded or (link not in senders.values() and self.open[code]):
            return False
        if self._again[code]:
            self._again[code].pop(0)
        else:
            self._next[code] = stripe.stop if stripe.stop < self.length else None
        stripe.number = next(self._serials)
        stripe.parts = [Part(stripe, mix, senders[mix]) for mix in sorted(subset)]
        for part in stripe.parts:
            part.link.queue.append(part)
        if self._codes[code].rounded:
            stripe.errors = self._codes[code].errors(subset)
        self.open[code].append(stripe)
        return bool(link.queue)

    def _offers(self, code: int, length: int) -> dict[int, tuple[float, Link]]:
        """For each mix, the link that would deliver it first, and after how long."""
        offers: dict[int, tuple[float, Link]] = {}
        able = [it for it in self.links.values() if code in it.mixes and not it.overdue]
        free = {link: self._wait(link) for link in able}
        untaken = {link: list(link.mixes[code]) for link in able}
        while untaken:
            link = min(untaken, key=lambda it: free[it] + self._seconds(it, length))
            untaken[link] = [mix for mix in untaken[link] if mix not in offers]
            if untaken[link]:
                free[link] += self._seconds(link, length)
                offers[untaken[link].pop(0)] = free[link], link
            if not untaken[link]:
                del untaken[link]
        return offers

    def seconds_left(self) -> float:
        """How long all the links together need for all that remains."""
        links = [it for it in self.links.values() if not it.overdue]
        left = sum(it.backlog + it.queued for it in links)
        for number, subsets in enumerate(self._codes):
            again = sum(it.length for it in self._again[number])
            left += subsets.code.rank * (self.length - self._progress(number) + again)
        rate = sum(it.rate or self._slowest for it in links)
        return left / rate if rate else math.inf

    def _progress(self, code: int) -> int:
        start = self._next[code]
        return self.length if start is None else start

    def _coming(self, code: int) -> Stripe | None:
        """The stripe to open next, if there is one and receivers have room for it."""
        stripes, subsets, start = self.open[code], self._codes[code], self._next[code]
        held = sum(it.length for it in stripes) * subsets.code.rank * self.itemsize
        if len(stripes) >= (_FEWEST_OPEN if held > _MOST_OPEN_BYTES else _MOST_OPEN):
            return None
        if self._again[code] or start is None:
            return next(iter(self._again[code]), None)
        trusted = (start - 2 * self._least) * self.itemsize >= self._trusted_bytes
        longest = min(2 * start, self._longest) if trusted else 0
        length = max(self._least, min(int(self._typical * _STRIPE_SECONDS), longest))
        # The last stripes are shorter, so that all links finish at nearly the same time.
        is_slow = length > self._typical * _STRIPE_SECONDS / 2 and self._slowest
        if is_slow and self.length - start <= _TAPERED_STRIPES * length < self.length / 4:
            length = math.ceil(length / 2)
        stop = self.length if self.length - start < 1.5 * length else start + length
        return Stripe(0, code, start, stop)
