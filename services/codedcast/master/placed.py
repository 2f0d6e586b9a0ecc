"""Weighted sums of a dataset's files, which only the workers that hold them can evaluate."""

import functools
from collections import defaultdict

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields import CHECKED_INTEGERS, Array, Field
from codedcast.master.balancing.attempt import BalancedAttempt, can_balance
from codedcast.master.cohort import Cohort
from codedcast.master.holders import Holders, Placement
from codedcast.master.hosted import HostedJob
from codedcast.master.invited import InvitedJob
from codedcast.master.mixes import SumAttempt
from codedcast.master.prepared import Prepared, Share
from codedcast.master.sums import SumJob
from codedcast.master.task import Task
from codedcast.planning.limits import Limits
from codedcast.planning.placement import assign_workers, plan_on_placement
from codedcast.wire import pb
from codedcast.wire.parts import whole_of


class PlacedAttempt(SumAttempt):
    """An attempt whose transmissions each belong to a worker that holds their files."""

    sender_of: list[str]
    """For each transmission, the address of the worker that the plan gave it to."""
    may_code: bool
    """False where coding has failed a check for these users."""
    losses: int
    """How often these users have been planned for again, because a holder was lost."""
    holders: Holders

    def tasks_for(
        self, shares: list[Share], *, repair: bool, only: dict[int, list[str]] | None = None
    ) -> list[Task]:
        tasks = [self._task(share, repair, only) for share in shares]
        for task, share in zip(tasks, shares, strict=True):
            if len(share.transmissions):
                task.preferred = self.sender_of[whole_of(share.transmissions[:1])[0]]
        return tasks

    def _task(self, share: Share, repair: bool, only: dict[int, list[str]] | None) -> Task:
        task = super()._task(share, repair, only)
        task.held = list(map(self.holders.holdings.__getitem__, share.files.tolist()))
        return task

    def repair_tasks(self, lacked_by: dict[int, list[str]]) -> list[Task]:
        shares = _shares(self.prepared, self.sender_of, np.array(sorted(lacked_by)))
        return self.tasks_for(shares, repair=True, only=lacked_by)

    def is_held(self) -> bool:
        """Whether each unfinished task still has a worker that holds its files."""
        return all(self.holders.of(task.held) for task in self._tasks)


class BalancedPlacedAttempt(BalancedAttempt, PlacedAttempt):
    """Idle workers take over those files of a task that they hold too."""


def _shares(prepared: Prepared, sender_of: list[str], transmissions: Array) -> list[Share]:
    """One share for each worker, in which each server's transmissions lie together."""
    by_server = np.argsort(prepared.plan.server_of[transmissions], kind="stable")
    runs = defaultdict(list)
    for transmission in transmissions[by_server].tolist():
        runs[sender_of[transmission]].append(transmission)
    return [prepared.share(np.array(run)) for run in runs.values()]


class PlacedJob(SumJob):
    """A job on a dataset. It plans again if a lost holder's task fits no other worker."""

    def assignment(self, files: Array) -> tuple[pb.Assign, list[bytes]]:
        assign, keys = super().assignment(files)
        assign.dataset = self.spec.dataset
        return assign, keys

    def _plan(self, cohort: Cohort, saved: bytes) -> None:
        self._place(cohort, self.field, cohort.least_dtype, 0, saved=saved, coded=True)

    def _serve_uncoded(self, cohort: Cohort, field: Field, dtype: str, tries: int) -> None:
        self._place(cohort, field, dtype, tries, coded=False)

    def _start(
        self, cohort: Cohort, prepared: Prepared, shares: list[Share], dtype: str, tries: int
    ) -> None:
        """Shares that were cut with no regard to the holders are of no use, so this plans anew."""
        self._place(cohort, prepared.field, dtype, tries, coded=tries == 1)

    def _place(
        self,
        cohort: Cohort,
        field: Field,
        dtype: str,
        tries: int,
        *,
        coded: bool,
        saved: bytes = b"",
        losses: int = 0,
    ) -> None:
        demands = cohort.demands
        plain = "broadcast" if field is CHECKED_INTEGERS else "unicast"
        scheme = self.spec.scheme if coded else plain
        # Finishing matters more to a repair than the number of servers does.
        limits = self.limits if coded else Limits(self.limits.capacity)

        def prepare(placement: Placement) -> tuple[Prepared, list[str], list[Share]]:
            if saved:
                prepared = self._plans.saved(demands, field, saved)
                worker_of = assign_workers(plan := prepared.plan, csr_array(placement.holds.T))
            else:
                plan, worker_of = plan_on_placement(
                    demands, field, limits, placement.holds, coded=coded, scheme=scheme
                )
                prepared = Prepared(plan, demands, field)
            _ = plan.alternatives  # They are slow too, so they are worked out here.
            sender_of = [placement.workers[row].address for row in worker_of[plan.server_of]]
            return prepared, sender_of, _shares(prepared, sender_of, np.arange(plan.rate))

        def start(made: tuple[Prepared, list[str], list[Share]]) -> None:
            prepared, sender_of, shares = made
            if not tries:
                self._note_plan(prepared.plan, len(shares))
            attempt: PlacedAttempt
            if can_balance(self.spec, prepared, tries):
                attempt = BalancedPlacedAttempt(self, cohort, prepared, dtype, self.limits)
            else:
                attempt = PlacedAttempt(self, cohort, prepared, dtype, tries)
            attempt.sender_of, attempt.may_code = sender_of, coded
            attempt.holders, attempt.losses = self.holders, losses
            self.attempts[attempt.id] = attempt
            attempt.start(shares)

        def fail(missing: Array) -> None:
            lacked = csr_array(demands[:, missing])
            lacks = np.diff(lacked.indptr) > 0
            if not (self.keeps_going and lacks.any()):
                self.end(self.holders.error_for(int(missing[0]), len(missing)))
                return
            if not lacks.all():
                self._place(cohort.select(~lacks), field, dtype, tries, coded=coded, losses=losses)
            # Each user hears of its own files only.
            for row in np.flatnonzero(lacks).tolist():
                own = missing[lacked.indices[lacked.indptr[row] : lacked.indptr[row + 1]]]
                error = self.holders.error_for(int(own[0]), len(own))
                self.fail_users([int(cohort.users[row])], error)

        # With no weights at all, the first file is evaluated to learn the shape of the zeros.
        self.holders.when_held(
            np.unique(demands.indices) if demands.nnz else np.zeros(1, np.int64),
            lambda placement: self.compute(functools.partial(prepare, placement), start, slow=True),
            fail,
        )

    def tick(self) -> None:
        super().tick()
        for attempt in list(self.attempts.values()) if self.dispatcher.has_unplaced(self) else ():
            if isinstance(attempt, PlacedAttempt) and not attempt.is_held():
                self._start_again(attempt)

    def _start_again(self, attempt: PlacedAttempt) -> None:
        losses = self.holders.count_loss(attempt.losses)
        cohort, field = attempt.cohort.select(attempt.unfinished), attempt.prepared.field
        attempt.leave_out(attempt.unfinished.copy())
        dtype, tries = attempt.evidence.dtype, attempt.tries or 1
        self._place(cohort, field, dtype, tries, coded=attempt.may_code, losses=losses)


class PlacedHostedJob(PlacedJob, HostedJob):
    """A client's own job on a dataset."""


class PlacedInvitedJob(PlacedJob, InvitedJob):
    """A job of user services on a dataset."""
