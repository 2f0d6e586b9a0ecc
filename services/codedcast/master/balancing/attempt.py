"""An attempt at uncoded sums, in which idle workers take files over from tasks that are behind.

The master asks a worker to trim a task, and the worker says where the task will now end. Only then
are the other files dealt out, as new tasks. So every file's term lies in exactly one transmission
that the receivers expect, and a stray copy from before a cut shows by its stamp.
"""

import dataclasses
import functools
import itertools
import math

import numpy as np

from codedcast.fields import Array
from codedcast.master.attempt import Phase, lacking_among
from codedcast.master.balancing import cutting
from codedcast.master.balancing.balancer import Balancer, Helpers, Watch
from codedcast.master.balancing.forecasts import Forecast
from codedcast.master.balancing.previews import Previews
from codedcast.master.cohort import Cohort
from codedcast.master.mixes import SumAttempt, Supervisor
from codedcast.master.pool import Worker
from codedcast.master.prepared import Prepared, Share
from codedcast.master.task import Task
from codedcast.planning.limits import Limits
from codedcast.wire import pb
from codedcast.wire.arrays import pack_vector, unpack_vector
from codedcast.wire.parts import MOST_CUTS, is_part, whole_of

# A pace is asked for anew after this long, and its answer is awaited for this long. A job that is
# shorter pays nothing for balancing.
_FRESH_SECONDS = 0.1
_MOST_UNANSWERED = 4
_MOST_WATCHED_AT_ONCE = 64
_MOST_CONSIDERED = 8


def can_balance(spec: pb.Open, prepared: Prepared, tries: int) -> bool:
    """Named schemes and saved plans are run as they are. So is a redo, which no cut may spoil."""
    is_given = spec.scheme != "auto" or spec.linear.plan
    return not (is_given or tries) and prepared.plan.plain


class BalancedAttempt(SumAttempt):
    """Watches its tasks' paces while a worker is idle. Its job owns it, as it does any attempt."""

    def __init__(
        self, job: Supervisor, cohort: Cohort, prepared: Prepared, dtype: str, limits: Limits
    ) -> None:
        super().__init__(job, cohort, prepared, dtype, tries=0)
        self._balancer = Balancer(job, prepared, limits)
        self._watches: dict[Task, Watch] = {}
        self._finished: list[Share] = []
        self._part_stamps: dict[int, int] = {}
        self._cuts = 0
        self._previews = Previews(len(cohort.users))

    def add(self, tasks: list[Task]) -> None:
        super().add(tasks)
        for task in filter(self._watches.__contains__, tasks):
            for worker in self._dispatcher.workers_of(task):
                self._balancer.note_share(worker.address, task, self._watches[task].share)

    def _task(self, share: Share, repair: bool, only: dict[int, list[str]] | None) -> Task:
        task = super()._task(share, repair, only)
        if self.phase is Phase.COMPUTING and len(share.transmissions):
            watch = self._watches[task] = Watch(task, share, self.effects.uptime)
            task.done = functools.partial(self._on_done, watch, share)
            task.on_pace = functools.partial(self._on_pace, watch)
        return task

    def _on_pace(self, watch: Watch, worker: Worker, pace: pb.Pace, evaluated: int) -> None:
        files = len(watch.share.files)
        watch.may_have_sent |= evaluated >= files
        if pace.limit > files:
            # This heartbeat was overtaken, or a repeated Assign has begun the task's old share.
            self._ask(watch, worker, files if pace.claimed <= files else 0)
            return
        was_asked, watch.unanswered = watch.unanswered, 0
        watch.worker, watch.pace, watch.evaluated = worker, pace, evaluated
        watch.heard = self.effects.uptime
        self._balancer.note_pace(pace)
        if pace.limit < files:
            tail = self._cut(watch, worker.address, pace.limit)
            whole = super()._task(watch.share, repair=watch.task.assign.repair, only=None)
            self.job.to_evaluate -= pace.limit
            self._dispatcher.shorten(watch.task, whole, worker)
            self._deal(watch, tail)
        if was_asked:
            self._rebalance_unless_many()

    def _on_done(self, watch: Watch, first_share: Share, worker: str, outcome: pb.Outcome) -> None:
        files, expected = outcome.mixed.files, len(watch.share.files)
        del self._watches[watch.task], watch.task.on_pace
        if not files:  # It has found outputs that don't go together, perhaps beyond a later cut.
            self._absorb(first_share, worker, outcome)
            return
        if files > expected:
            # A copy that never heard of a cut has finished, and others have the files beyond it.
            self.add([self._task(watch.share, repair=True, only=None)])
            return
        self._balancer.note_pace(outcome.pace)
        self._balancer.speeds.note_outcome(worker, outcome)
        if files < expected:
            watch.worker = next((it for it in self.job.workers() if it.address == worker), None)
            self._deal(watch, self._cut(watch, worker, files))
        self._finished.append(watch.share)
        self._absorb(watch.share, worker, outcome)
        self._rebalance_unless_many()

    def _cut(self, watch: Watch, worker: str, keep: int) -> Share:
        """Make a task's end final, and return the share of the files beyond it."""
        self._cuts += 1
        self._balancer.has_moved = True
        watch.share, tail = cutting.cut(watch.share, keep, self._cuts)
        self._balancer.note_share(worker, watch.task, watch.share)
        self.job.to_evaluate -= len(tail.files)
        self.effects.meter.count("trims")
        return tail

    def _deal(self, watch: Watch, tail: Share) -> None:
        forecasts, idle = self._forecasts(), self._idle()
        helpers = self._balancer.helpers(forecasts, idle)
        behind = forecasts.get(watch) or Forecast(0, 0, 0, 0)
        if watch in forecasts and not behind.unclaimed and len(helpers) > 2:
            # Afterwards nobody would be left to take over the call that a slow worker is in.
            helpers |= self._copy(watch, behind, idle, 0)
        # The offers depend on the users and the files that are dealt, not on those that stay.
        moved = dataclasses.replace(watch, share=tail, first_file=len(watch.share.files))
        dealt = self._balancer.deal(moved, behind, helpers)
        tasks = []
        for worker, count in dealt:
            share = tail
            if count < len(tail.files):
                self._cuts += 1
                share, tail = cutting.cut(tail, count, self._cuts)
            tasks.append(self._task(share, repair=False, only=None))
            tasks[-1].preferred = worker
        self.add(tasks)

    def _idle(self) -> list[Worker]:
        return [it for it in self.job.workers() if it.is_idle]

    def _sole_worker(self, watch: Watch) -> Worker | None:
        """The worker of a task that may be trimmed or copied.

        A cut drops the copies on silent workers, so it waits for their lease if they had got far.
        """
        workers = self._dispatcher.workers_of(watch.task)
        live = [it for it in workers if not it.silent]
        may_drop = len(workers) == 1 or self._balancer.age < 2 * self.effects.settings.lease
        return live[0] if len(live) == 1 and may_drop else None

    def _forecasts(self) -> dict[Watch, Forecast]:
        watches = self._watches.values()
        known = [it for it in watches if not it.unanswered and it.worker is self._sole_worker(it)]
        return self._balancer.forecasts(known)

    def _ask(self, watch: Watch, worker: Worker, keep: int = 0) -> None:
        if worker is not watch.asked_worker:
            watch.asked_worker, watch.unanswered = worker, 0
        if watch.unanswered < _MOST_UNANSWERED:
            watch.asked, watch.unanswered = self.effects.uptime, watch.unanswered + 1
            trim = pb.Trim(task=watch.task.assign.task, keep=keep)
            self.effects.send(worker.address, trim, urgent=True)

    def _awaits_paces(self) -> bool:
        """Ask for the paces that are stale. A worker that has not answered once is not awaited."""
        now, awaits = self.effects.uptime, False
        fresh = max(_FRESH_SECONDS, self._balancer.age / 100)
        for watch in self._watches.values():
            is_stale = now - max(watch.heard, watch.asked) > fresh
            is_new = not (watch.pace or watch.unanswered)
            if (is_stale or is_new) and (worker := self._sole_worker(watch)):
                self._ask(watch, worker)
            awaits |= watch.unanswered == 1 and now - watch.asked <= _FRESH_SECONDS
        return awaits

    def _rebalance_unless_many(self) -> None:
        """To look at every task after each message would be quadratic, so many wait for a tick."""
        if len(self._watches) <= _MOST_WATCHED_AT_ONCE:
            self._rebalance()

    def _rebalance(self) -> None:
        """Make at most one move, since the next depends on what becomes of it."""
        if not self._watches or self._balancer.age < _FRESH_SECONDS or self._cuts >= MOST_CUTS:
            return
        idle = self._idle()
        if not idle or self._awaits_paces() or not (forecasts := self._forecasts()):
            return
        if (least := self._balancer.least_gain(forecasts, idle)) is None:
            return
        helpers = self._balancer.helpers(forecasts, idle)
        latest = list(itertools.islice(forecasts.items(), _MOST_CONSIDERED))
        for watch, behind in latest:
            keep = self._balancer.files_to_keep(watch, behind, helpers, least)
            if keep and watch.worker:
                self._ask(watch, watch.worker, keep)
                return
        # A copy gains nothing if it is the files that are slow, so it comes last.
        for watch, behind in latest:
            if self._copy(watch, behind, idle, least):
                return

    def _copy(self, watch: Watch, behind: Forecast, idle: list[Worker], least: float) -> Helpers:
        """Have a slow worker's whole task run on a second worker too, if that should be sooner."""
        # Where workers are never slow, as in one process, it is the files that are costly.
        if math.isinf(self.effects.settings.straggler):
            return {}
        copied = sum(len(self._dispatcher.workers_of(task)) > 1 for task in self._watches)
        if 4 * copied >= len(self.job.workers()):
            return {}
        found = self._balancer.stand_in(watch, behind, idle, least)
        if not (found and watch.worker):
            return {}
        worker, seconds = found
        self._balancer.speeds.note_overtaken(watch.worker.address, behind)
        self._balancer.note_share(worker.address, watch.task, watch.share)
        self._dispatcher.copy(watch.task, worker)
        return {worker: seconds}

    def tick(self) -> None:
        super().tick()
        self._rebalance()
        if self._watches:
            running = (watch.share for watch in self._watches.values())
            self._previews.tick(self, running, len(self._finished))

    def _note_stamps(self, transmissions: Array, stamps: Array) -> None:
        parts = is_part(transmissions)
        super()._note_stamps(transmissions[~parts], stamps[~parts])
        self._part_stamps.update(
            zip(transmissions[parts].tolist(), stamps[parts].tolist(), strict=True)
        )

    def _parts_for(self, receiver: str) -> Array:
        parts = np.fromiter(self._part_stamps, np.int64)
        return np.asarray(parts[np.isin(whole_of(parts), self._heard[receiver])])

    def verdict(self, receiver: str, serial: int) -> pb.Verdict:
        verdict = super().verdict(receiver, serial)
        if self._part_stamps and len(parts := self._parts_for(receiver)):
            stamps = np.fromiter(map(self._part_stamps.__getitem__, parts.tolist()), np.uint64)
            verdict.parts.CopyFrom(pack_vector(parts))
            verdict.stamps.CopyFrom(pack_vector(np.append(unpack_vector(verdict.stamps), stamps)))
        return verdict

    def shortage(self, receiver: str, receipt: pb.Receipt) -> list[int]:
        parts = self._parts_for(receiver)
        lacking = parts.tolist() if receipt.lacks_decoding else lacking_among(parts, receipt)
        return [*super().shortage(receiver, receipt), *lacking]

    def repair_tasks(self, lacked_by: dict[int, list[str]]) -> list[Task]:
        if not self._cuts:
            return super().repair_tasks(lacked_by)
        lost = np.fromiter(lacked_by, np.int64)
        shares = [part for share in self._finished if (part := cutting.only(share, lost))]
        return self.tasks_for(shares, repair=True, only=lacked_by)

    def close(self) -> None:
        super().close()
        # Watches and tasks refer to each other, and would keep the weights until a collection.
        for task in self._watches:
            del task.on_pace, task.done
        self._watches = {}
