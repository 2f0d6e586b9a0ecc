"""A job of weighted sums whose users are services, each with its own demand and its own fate."""

import functools

import numpy as np
from scipy.sparse import csr_array, vstack

from codedcast.errors import Error, InputError, JobError
from codedcast.master.cohort import Cohort
from codedcast.master.job import Scheduling
from codedcast.master.plans import Plans, checked_matrix
from codedcast.master.pool import Worker
from codedcast.master.records import Records
from codedcast.master.sums import SumJob
from codedcast.runtime.machine import Send
from codedcast.storage.journal import SavedJob
from codedcast.wire import pb
from codedcast.wire.addresses import user_address
from codedcast.wire.arrays import unpack_vector
from codedcast.wire.packet import Packet
from codedcast.wire.problems import to_problem

_FAILURES_LISTED = 10
_USERS_NAMED = 1000


class InvitedJob(SumJob):
    """It is journalled, so that it outlives both its client and the master."""

    outlives_client = True

    def __init__(
        self, scheduling: Scheduling, records: Records, client: str, spec: pb.Open, plans: Plans
    ) -> None:
        super().__init__(scheduling, records, client, spec, plans)
        self.unsettled = set(range(len(spec.linear.users)))
        self._names = list(spec.linear.users)
        self.user_at = {user_address(name): user for user, name in enumerate(self._names)}
        if len(self.user_at) < len(self._names):
            raise InputError("a user is named twice")
        self._addresses = list(self.user_at)
        self._undeclared = set(self.unsettled)
        self._demands: dict[int, tuple[csr_array, bool]] = {}
        self._failures: dict[int, pb.Problem] = {}
        self._since = self.effects.uptime
        self._heard = np.full(len(self._names), self._since)
        self._invitation = Packet(
            pb.Invitation(
                job=self.id,
                users=self._names[:_USERS_NAMED],
                user_count=len(self._names),
                field=self.field.name,
                function=", ".join(it.name for it in self.functions),
                files=self.file_count,
                file_names=spec.file_names,
            )
        )

    def invite(self) -> None:
        self.effects.emit(Send(self._addresses, self._invitation))

    def restore(self, saved: SavedJob) -> None:
        """Users who have no result yet are planned for anew."""
        for user, demand in saved.demands.items():
            self._take(user, demand)
        self.unsettled -= saved.settled.keys()
        self._undeclared &= self.unsettled
        self._failures = {user: it for user, it in saved.settled.items() if it.text}
        self._settle([])

    def has_work_to_start(self) -> bool:
        return not (self.begun or self._undeclared)

    def awaited_users(self) -> list[str]:
        awaited = self._undeclared or self._silent_for(3 * self.effects.settings.heartbeat)
        return [self._names[user] for user in sorted(awaited)]

    def _silent_for(self, seconds: float) -> set[int]:
        silent = np.flatnonzero(self._heard < self.effects.uptime - seconds)
        return self.unsettled.intersection(silent.tolist())

    def on_presence(self, address: str, *, knows_job: bool) -> None:
        user = self.user_at[address]
        was_away = self.effects.uptime - self._heard[user] > 2 * self.effects.settings.heartbeat
        self._heard[user] = self.effects.uptime
        if user in self._undeclared:
            self.effects.emit(Send((address,), self._invitation))
        elif user not in self.unsettled:
            if knows_job:
                self._release(user)
        elif was_away or not knows_job:
            for attempt in self.attempts.values():
                attempt.hasten(address)

    def on_demand(self, address: str, demand: pb.Demand) -> None:
        user = self.user_at[address]
        if user not in self._undeclared:
            return
        try:
            if demand.HasField("problem"):
                raise InputError(demand.problem.text)
            self._take(user, demand)
        except InputError as error:
            self._fail(user, to_problem(error))
        else:
            self.records.write(lambda: self.records.journal.demanded(self.id, user, demand))
        self.advance()

    def _take(self, user: int, demand: pb.Demand) -> None:
        if demand.weights.rows != 1 or demand.weights.columns != self.file_count:
            raise InputError(f"a user's demand must be one row of {self.file_count} weights")
        weights = checked_matrix(demand.weights, self.file_count, self.field)
        self._demands[user] = weights, demand.private
        self._undeclared.remove(user)

    def start_work(self, workers: list[Worker]) -> None:
        demands, self._demands = self._demands, {}
        for private in False, True:
            users = [user for user in sorted(self.unsettled) if demands[user][1] == private]
            if not users or self.ending:
                continue
            rows = csr_array(vstack([demands[user][0] for user in users], format="csr"))
            receivers = [self._addresses[user] for user in users]
            cohort = Cohort(np.array(users), rows, receivers, np.arange(len(users)))
            if private:
                self._serve_uncoded(cohort, self.field, "", 0)
            else:
                self.serve(cohort)

    def on_receipt(self, sender: str, receipt: pb.Receipt) -> None:
        user = self.user_at.get(sender)
        if user not in self.unsettled:
            return
        short = receipt.lacks_decoding or receipt.HasField("lacking")
        if receipt.attempt in self.attempts:
            super().on_receipt(sender, receipt)
        elif not (short or len(unpack_vector(receipt.clashed))):
            # The user finished under an earlier master.
            self.on_decoded(sender, [self.user_at[sender]], receipt)

    def settle(self, users: list[int], receiver: str, receipt: pb.Receipt) -> None:
        self.add_counts(receipt.counts)
        self._settle(users)

    def fail_users(self, users: list[int], error: Error) -> None:
        self._failures |= dict.fromkeys(users, to_problem(error))
        self._settle(users)

    def _fail(self, user: int, problem: pb.Problem) -> None:
        self._failures[user] = problem
        self._settle([user])

    def _settle(self, users: list[int]) -> None:
        for user in self.unsettled.intersection(users):
            problem = self._failures.get(user, pb.Problem())
            self.records.write(
                functools.partial(self.records.journal.settled, self.id, user, problem)
            )
            self.unsettled.remove(user)
            self._undeclared.discard(user)
            self.progressed = self.effects.now
            self._release(user)
            for attempt in self.attempts.values():
                attempt.dismiss(self._addresses[user])
        if not self.unsettled:
            failed = [self._names[user] for user in sorted(self._failures)]
            self.announce(self._summary() if failed else None, failed)
            self.end(None)

    def _release(self, user: int) -> None:
        release = pb.Release(job=self.id, problem=self._failures.get(user))
        self.effects.send(self._addresses[user], release)

    def _summary(self) -> Error:
        failures = sorted(self._failures.items())
        listed = [f"{self._names[user]!r}: {it.text}" for user, it in failures[:_FAILURES_LISTED]]
        bad_input = all(it.kind == pb.Problem.BAD_INPUT for _, it in failures)
        text = f"{len(failures)} of {len(self._names)} users got no result. " + "; ".join(listed)
        return InputError(text) if bad_input else JobError(text)

    def tick(self) -> None:
        deadline = self.spec.deadline
        late = self._undeclared if self.effects.uptime - self._since > deadline else set()
        patience = max(deadline, self.effects.settings.lease)
        for user in sorted(late | self._silent_for(patience)):
            what = "sent no demand" if user in late else "was absent"
            error = JobError(f"this user {what} until the job's deadline of {deadline:g} s")
            self._fail(user, to_problem(error))
        super().tick()

    def end(self, error: Error | None) -> None:
        super().end(error)
        self.records.write(lambda: self.records.journal.closed(self.id))
        if self.unsettled and error:
            release = Packet(pb.Release(job=self.id, problem=to_problem(error)))
            self.effects.emit(Send([self._addresses[it] for it in sorted(self.unsettled)], release))
