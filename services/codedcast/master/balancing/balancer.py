"""Decide when idle workers take over from a task that is behind, and which of them do."""

import functools
import itertools
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from codedcast.master.balancing.forecasts import Forecast, Offer, share_out
from codedcast.master.balancing.speeds import SLOW, Speeds
from codedcast.master.mixes import Supervisor
from codedcast.master.pool import Worker
from codedcast.master.prepared import Prepared, Share
from codedcast.master.task import Task
from codedcast.planning.limits import Limits
from codedcast.wire import pb
from codedcast.wire.parts import whole_of

# A move must shorten the job by this many seconds, and by a share of its length. The first move
# needs a large share, since the workers of a healthy fleet never finish at quite the same time.
_LEAST_GAIN_SECONDS, _FIRST_GAIN, _LATER_GAIN = 0.05, 0.15, 0.02
# A worker that will be free this soon is given files now, rather than a tick later.
_SOON_SECONDS = 0.3
_MOST_HELPERS = 16

Helpers = dict[Worker, float]
"""The workers that are idle or soon will be, with the seconds until then."""


@dataclass(eq=False)
class Watch:
    """A running task, its present share, and its latest pace. The balanced attempt owns it."""

    task: Task
    share: Share
    heard: float
    first_file: int = 0
    """The position in the task at which the share begins."""
    worker: Worker | None = None
    pace: pb.Pace | None = None
    evaluated: int = 0
    asked: float = 0.0
    asked_worker: Worker | None = None
    unanswered: int = 0
    may_have_sent: bool = False
    """Some copy has evaluated every file. Its whole sums would clash with parts of them."""

    @property
    def first_count(self) -> int:
        """The files that the task began with."""
        return 1 if self.task.files is None else len(self.task.files)

    def open_sums(self) -> int:
        """About how many transmissions a cut would split."""
        weights = self.share.weights
        middle = weights.indptr[weights.shape[0] // 2]
        if weights.is_full:
            return weights.shape[1]
        return len(np.intersect1d(weights.indices[:middle], weights.indices[middle:]))


class Balancer:
    """The workers' speeds and what each has been given so far. A balanced attempt owns it."""

    def __init__(self, job: Supervisor, prepared: Prepared, limits: Limits) -> None:
        self._job, self._listeners, self._limits = job, prepared.plan.listeners, limits
        self._began = job.effects.uptime
        self._first_workers = set(job.workers())
        self.speeds = Speeds()
        self._shares: dict[str, dict[Task, Share]] = defaultdict(dict)
        self._output_bytes = 0
        self.has_moved = False

    @property
    def age(self) -> float:
        return self._job.effects.uptime - self._began

    def note_share(self, worker: str, task: Task, share: Share) -> None:
        self._shares[worker][task] = share

    def note_pace(self, pace: pb.Pace) -> None:
        self._output_bytes = max(self._output_bytes, pace.output_bytes)
        self.speeds.note_pace(pace)

    def _sending(self, worker: Worker, transmissions: int) -> float:
        return transmissions * self._output_bytes / self._rate(worker)

    def _rate(self, worker: Worker) -> float:
        return worker.uplink_rate or self._job.effects.settings.delivery_rate

    def forecasts(self, watches: list[Watch]) -> dict[Watch, Forecast]:
        """The task that will end last comes first."""
        made = {}
        for watch in watches:
            if watch.pace and watch.worker:
                last_sums = int(np.diff(watch.share.weights.indptr[-2:])[0])
                sending = self._sending(watch.worker, last_sums)
                made[watch] = self.speeds.forecast(
                    watch.worker.address, watch.pace, watch.evaluated, sending
                )
        return dict(sorted(made.items(), key=lambda it: -it[1].total))

    def _room(self, worker: Worker, watch: Watch) -> int:
        """How many of a task's files a worker may take, of those it holds and within the limits."""
        limits, files = self._limits, len(watch.share.files)
        own = list(self._shares.get(worker.address, {}).values())
        if keys := watch.task.held[watch.first_file :][:files]:
            # Files are taken from the end, so only the last ones that it holds are of use.
            held = worker.datasets.get(self._job.spec.dataset, frozenset())
            files = sum(1 for _ in itertools.takewhile(held.__contains__, reversed(keys)))
        if limits.servers and not own and len(self._shares) >= limits.servers:
            return 0
        if limits.fanout:
            sent = np.concatenate([it.transmissions for it in (*own, watch.share)])
            if len(np.unique(self._listeners[whole_of(sent)].indices)) > limits.fanout:
                return 0
        if limits.capacity:
            return max(0, min(files, limits.capacity - sum(len(it.files) for it in own)))
        return files

    def helpers(self, forecasts: dict[Watch, Forecast], idle: list[Worker]) -> Helpers:
        return dict.fromkeys(idle, 0.0) | {
            watch.worker: it.total
            for watch, it in forecasts.items()
            if watch.worker and len(watch.worker.tasks) == 1 and it.total < _SOON_SECONDS
            if not (it.unclaimed or it.has_costly_files or self._is_slow_worker(it))
        }

    def _offers(self, watch: Watch, behind: Forecast, helpers: Helpers) -> dict[Worker, Offer]:
        """What each of the helpers could do with a task's files."""
        open_sums, offers = watch.open_sums(), dict[Worker, Offer]()
        for worker, free_in in helpers.items():
            if len(offers) == _MOST_HELPERS:
                break
            if worker is not watch.worker and (room := self._room(worker, watch)):
                offer = self.speeds.offer(worker.address, behind, room)
                # It sends while the task does, so only a slower link delays the job.
                delay = max(0, self._sending(worker, open_sums) - behind.sending)
                offers[worker] = offer._replace(
                    free_in=free_in + delay,
                    call_seconds=offer.call_seconds + self._shipping(worker, watch),
                )
        # Files are dealt in this order, and a worker with little room may hold only the last ones.
        return dict(sorted(offers.items(), key=lambda it: -it[1].most_files))

    def _shipping(self, worker: Worker, watch: Watch) -> float:
        """The seconds that it takes to bring one of a task's files to a worker."""
        inputs = watch.task.inputs
        sample = inputs[len(inputs) // 2 :: 1 + len(inputs) // 16]
        size = self._job.dispatcher.size_of([it for it in sample if it not in worker.files])
        return size / len(sample) * len(inputs) / watch.first_count / self._rate(worker)

    def least_gain(self, forecasts: dict[Watch, Forecast], idle: list[Worker]) -> float | None:
        """The seconds that a move must save. None while the fleet as a whole would gain little."""
        last = next(iter(forecasts.values()))
        has_newcomer = not self._first_workers.issuperset(idle)
        share = _LATER_GAIN if has_newcomer else _FIRST_GAIN
        if self.has_moved or (self.speeds.are_files_uneven and self._limits == Limits()):
            return max(_LEAST_GAIN_SECONDS, _LATER_GAIN * self.age)
        least = max(_LEAST_GAIN_SECONDS, share * (self.age + last.total))
        if has_newcomer or self._is_slow_worker(last):
            return least
        if self._limits != Limits():
            # Whoever sets limits wants few bytes, so mere spare workers are no reason to add any.
            usual = self.speeds.usual.call_seconds
            if not usual or last.call_seconds < SLOW * usual:
                return None
        files = sum(it.unclaimed for it in forecasts.values())
        offers = [it.offer(files) for it in forecasts.values()]
        offers += [self.speeds.offer(it.address, last, files) for it in idle]
        return least if last.computing - share_out(files, offers)[1] > least else None

    def _is_slow_worker(self, behind: Forecast) -> bool:
        """Whether all of a task's calls, or its link, are much slower than finished tasks' were."""
        if behind.sending > behind.computing:
            return behind.sending > self.age and bool(self.speeds.usual.call_seconds)
        return self.speeds.is_slow_worker(behind)

    def files_to_keep(
        self, watch: Watch, behind: Forecast, helpers: Helpers, least: float
    ) -> int | None:
        """Where to trim a task, if that saves `least` seconds beyond the cost of more sums."""
        if watch.may_have_sent or behind.unclaimed * behind.call_seconds < least:
            return None
        offers = self._offers(watch, behind, helpers)
        own = behind.offer(behind.unclaimed)
        (*moved, kept), end = share_out(behind.unclaimed, [*offers.values(), own])
        extra_bytes = np.count_nonzero(moved) * watch.open_sums() * self._output_bytes
        cost = 2 * extra_bytes / self._job.effects.settings.delivery_rate
        if behind.computing - max(end, behind.busy) < least + cost:
            return None
        return len(watch.share.files) - behind.unclaimed + kept

    def stand_in(
        self, watch: Watch, behind: Forecast, idle: list[Worker], least: float
    ) -> tuple[Worker, float] | None:
        """Who would run all of a slow worker's task again before that is done, and how soon."""
        files = len(watch.share.files)
        if not self._is_slow_worker(behind):
            return None

        @functools.cache
        def seconds(worker: Worker) -> float:
            call = self.speeds.call_seconds(worker.address)
            sending = self._sending(worker, len(watch.share.transmissions))
            return files * (call + self._shipping(worker, watch)) + sending

        able = (it for it in idle[:_MOST_HELPERS] if self._room(it, watch) >= files)
        best = min(able, key=seconds, default=None)
        return (best, seconds(best)) if best and seconds(best) + least < behind.total else None

    def deal(self, watch: Watch, behind: Forecast, helpers: Helpers) -> list[tuple[str, int]]:
        """Who takes how many of the files in `watch.share`, which a trim has just freed.

        If the others have no room for them any more, the rest goes back to the task's worker.
        """
        files, offers = len(watch.share.files), self._offers(watch, behind, helpers)
        if self._limits.servers:
            newcomers = [it for it in offers if it.address not in self._shares]
            for worker in newcomers[max(0, self._limits.servers - len(self._shares)) :]:
                del offers[worker]
        taken = min(files, sum(it.most_files for it in offers.values()))
        counts = share_out(taken, list(offers.values()))[0] if taken else []
        dealt = [(it.address, count) for it, count in zip(offers, counts, strict=False) if count]
        for address, _ in dealt:
            self.speeds.note_given(address, behind)
        if taken < files:
            dealt.insert(0, (watch.worker.address if watch.worker else "", files - taken))
        return dealt
