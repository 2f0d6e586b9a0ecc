"""The workers that hold mixes for a striped attempt: whom to recruit, and when."""

import functools
import itertools
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import dataclass, field

from codedcast.master.mixes import Supervisor
from codedcast.master.pool import MISSED_HEARTBEATS, Worker, place
from codedcast.master.striping.roles import Dealer, Post
from codedcast.master.task import Task
from codedcast.planning.windows import Code, Subset

# More roles than this, or than twice the plan's, add little speed and much work for the master.
_ENOUGH_ROLES = 64
# A task is late once it has run this much longer than twice the slowest that has finished.
_LATE_SECONDS = 0.1


@dataclass(eq=False)
class Holder:
    """A post, from when its task is submitted until its worker is lost."""

    post: Post
    started: float
    task: Task = field(init=False)
    stamps: dict[int, int] = field(default_factory=dict)
    """By mix, once the worker has them ready."""


class Crew:
    """The holders of the striped attempt that owns it. It submits and cancels their tasks."""

    def __init__(
        self,
        job: Supervisor,
        codes: Sequence[Code],
        make_task: Callable[[Holder], Task],
        most_workers: int | None,
    ) -> None:
        self.holders: list[Holder] = []
        self.has_spares = False
        """Whether every worker that can take a role is given one."""
        self.longest = 0.0
        """The seconds of the slowest task that has finished."""
        self._job, self._codes, self._make_task = job, codes, make_task
        self._servers = sum(len(code.first_roles) for code in codes)
        self._most_roles = most_workers or max(_ENOUGH_ROLES, 2 * self._servers)
        self._roles_each = 1
        self.has_lost_one = False

    def _heard(self) -> list[Worker]:
        """A worker that has missed heartbeats gets no role until it is heard again."""
        effects, workers = self._job.effects, self._job.workers()
        since = effects.uptime - MISSED_HEARTBEATS * effects.settings.heartbeat
        return [it for it in workers if it.heard >= since and it.faulted is None] or workers

    def _room(self, taken: Sized) -> int:
        return max(0, self._most_roles - len(taken))

    def _dealer(self, seen: dict[str, float]) -> Dealer:
        """`seen` has the bytes a second that this attempt has measured."""
        known = {it.address: it.uplink_rate for it in self._job.workers() if it.uplink_rate} | seen
        typical = statistics.median([it for it in known.values() if it] or [1.0])
        addresses = [it.address for it in self._job.workers()]
        addresses += [it.post.worker for it in self.holders]
        rates = {address: known.get(address, typical) for address in addresses}
        rates |= {it.post.worker: 0.0 for it in self.holders if self.is_late(it)}
        return Dealer(self._codes, [it.post for it in self.holders], rates)

    def start(self, *, with_spares: bool) -> None:
        # Where speeds don't decide, idle workers come first, and then those with the most files.
        workers = sorted(self._heard(), key=lambda it: (len(it.tasks), -len(it.files)))
        addresses, dealer = [it.address for it in workers], self._dealer({})
        self._roles_each = -(-self._servers // len(addresses))
        self.has_spares = with_spares
        posts = list(dealer.first_posts(addresses))
        if with_spares:
            spares = dealer.spare_posts(addresses, self._roles_each, range(len(self._codes)))
            posts += itertools.islice(spares, self._room(posts))
        self._recruit(posts)

    def add_spares(self, unfinished: Sequence[int], seen: dict[str, float]) -> None:
        self.has_spares = True
        addresses = [it.address for it in self._heard()]
        held, room = Counter(it.post.worker for it in self.holders), self._room(self.holders)
        if room and any(held[address] < self._roles_each for address in addresses):
            spares = self._dealer(seen).spare_posts(addresses, self._roles_each, unfinished)
            self._recruit(list(itertools.islice(spares, room)))

    def replace(self, code: int, mixes: Subset, silent: set[str]) -> None:
        """Have these mixes made by any workers at all, as no code can finish without them."""
        roles = [it for it in self._codes[code].roles if not mixes.isdisjoint(it.mixes)]
        self._job.effects.meter.count("repairs", len(roles), "lost_worker")
        holders = self._holders([Post(code, role, "") for role in roles])
        late = silent | {it.post.worker for it in self.holders if self.is_late(it)}
        if able := [it for it in self._heard() if it.address not in late]:
            self._match(holders, able)
        self._submit(holders)

    def expected_mixes(self, code: int, silent: set[str], grace: float) -> set[int]:
        """Those that are ready on workers that answer, or should be soon."""
        return {
            mix
            for it in self.holders
            if it.post.code == code
            and not (it.stamps and it.post.worker in silent)
            and not (it.task.given_up and self.is_late(it, grace))
            for mix in it.post.role.mixes
        }

    def _holders(self, posts: list[Post]) -> list[Holder]:
        holders = [Holder(post, self._job.effects.uptime) for post in posts]
        for holder in holders:
            holder.task = self._make_task(holder)
        return holders

    def _recruit(self, posts: list[Post]) -> None:
        """Others can stand in for these posts, so a task ends if its worker is lost."""
        holders = self._holders(posts)
        for holder in holders:
            holder.task.given_up = functools.partial(self._forget, holder)
        # A tile's windows serve equally well on any worker, so each goes where its files are.
        workers = {it.address: it for it in self._job.workers()}
        for number, code in enumerate(self._codes):
            own = [it for it in holders if it.post.code == number]
            # The first roles decode best together, so they stay with the fastest workers.
            for alike in _first_and_spare(own, code) if code.has_windows else ():
                self._match(alike, [workers[it.post.worker] for it in alike])
        self._submit(holders)

    def _submit(self, holders: list[Holder]) -> None:
        for holder in holders:
            holder.task.preferred = holder.post.worker
        self.holders += holders
        self._job.dispatcher.submit([it.task for it in holders])

    @staticmethod
    def _match(holders: list[Holder], workers: list[Worker]) -> None:
        placed = place([it.task.inputs for it in holders], list(dict.fromkeys(workers)))
        for holder, worker in zip(holders, placed, strict=True):
            holder.post = holder.post._replace(worker=worker.address)

    def _forget(self, holder: Holder) -> None:
        self.holders.remove(holder)
        self.has_lost_one = True

    def note_ready(self, holder: Holder, worker: str, stamps: Iterable[int]) -> None:
        holder.post = holder.post._replace(worker=worker)
        holder.stamps = dict(zip(holder.post.role.mixes, stamps, strict=True))
        self.longest = max(self.longest, self._job.effects.uptime - holder.started)

    def is_late(self, holder: Holder, grace: float = _LATE_SECONDS) -> bool:
        """Whether its task takes much longer than those that have finished."""
        if holder.stamps or not self.longest:
            return False
        return self._job.effects.uptime - holder.started > 2 * self.longest + grace

    def lacks_workers(self, grace: float) -> bool:
        return self.has_lost_one or any(self.is_late(it, grace) for it in self.holders)

    def holder_of(self, worker: str, code: int, mix: int) -> Holder:
        own = (it for it in self.holders if it.post.worker == worker and it.post.code == code)
        return next(it for it in own if mix in it.stamps)

    def lose(self, worker: str) -> None:
        """The mixes that the worker had ready are gone."""
        for holder in [it for it in self.holders if it.stamps and it.post.worker == worker]:
            self._forget(holder)

    def cancel_waiting(self) -> None:
        for holder in [it for it in self.holders if not it.stamps]:
            self._job.dispatcher.cancel(holder.task)
            self.holders.remove(holder)

    def disband(self) -> list[str]:
        """Returns the workers that may hold mixes."""
        workers = sorted({it.post.worker for it in self.holders if it.post.worker})
        self.cancel_waiting()
        self.holders = []
        return workers


def _first_and_spare(holders: list[Holder], code: Code) -> list[list[Holder]]:
    first = [it for it in holders if it.post.role in code.first_roles]
    return [own for own in (first, [it for it in holders if it not in first]) if own]
