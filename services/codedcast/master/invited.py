"""A job of weighted sums whose users are services, each with its own demand and its own fate."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, vstack

from codedcast.errors import Error, InputError, JobError
from codedcast.fields import Array
from codedcast.master.job import Office
from codedcast.master.linear import LinearJob
from codedcast.master.plans import checked_matrix
from codedcast.master.pool import Worker
from codedcast.runtime.machine import Send
from codedcast.storage.journal import SavedJob
from codedcast.wire import pb
from codedcast.wire.addresses import user_address
from codedcast.wire.arrays import unpack_vector
from codedcast.wire.packet import Packet
from codedcast.wire.problems import to_problem

_FAILURES_LISTED = 10
_USERS_NAMED = 1000


class InvitedJob(LinearJob):
    def __init__(self, office: Office, client: str, spec: pb.Open) -> None:
        super().__init__(office, client, spec)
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
        self.office.journal.opened(self.client, self.spec)
        self.effects.emit(Send(self._addresses, self._invitation))

    def restore(self, saved: SavedJob) -> None:
        """Users who have no result yet are planned for anew."""
        for user, demand in saved.demands.items():
            self._take(user, demand)
        self.unsettled -= saved.settled.keys()
        self._undeclared &= self.unsettled
        self._failures = {user: it for user, it in saved.settled.items() if it.text}
        self.settle([])

    def hosts_of(self, users: Array) -> Sequence[str]:
        return [self._addresses[user] for user in users.tolist()]

    def can_begin(self) -> bool:
        return not self._undeclared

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
                attempt.nudge(address)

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
            self.office.journal.demanded(self.id, user, demand)
        self.advance()

    def _take(self, user: int, demand: pb.Demand) -> None:
        if demand.weights.rows != 1 or demand.weights.columns != self.file_count:
            raise InputError(f"a user's demand must be one row of {self.file_count} weights")
        weights = checked_matrix(demand.weights, self.file_count, self.field)
        self._demands[user] = weights, demand.private
        self._undeclared.remove(user)

    def begin(self, workers: list[Worker]) -> None:
        demands, self._demands = self._demands, {}
        for private in False, True:
            users = [user for user in sorted(self.unsettled) if demands[user][1] == private]
            if not users or self.ending:
                continue
            rows = csr_array(vstack([demands[user][0] for user in users], format="csr"))
            if private:
                self.serve_uncoded(np.array(users), rows, self.field)
            else:
                self.serve_together(np.array(users), rows, workers)

    def on_receipt(self, sender: str, receipt: pb.Receipt) -> None:
        user = self.user_at.get(sender)
        if user not in self.unsettled:
            return
        short = receipt.lacks_decoding or receipt.HasField("lacking")
        if receipt.attempt in self.attempts:
            super().on_receipt(sender, receipt)
        elif not (short or len(unpack_vector(receipt.clashed))):
            # The user finished under an earlier master.
            if receipt.HasField("problem"):
                self.on_host_failed(sender, receipt.problem)
            else:
                self.settle([self.user_at[sender]])

    def on_host_failed(self, host: str, problem: pb.Problem) -> None:
        self._fail(self.user_at[host], problem)

    def _fail(self, user: int, problem: pb.Problem) -> None:
        self._failures[user] = problem
        self.settle([user])

    def settle(self, users: list[int]) -> None:
        for user in self.unsettled.intersection(users):
            self.office.journal.settled(self.id, user, self._failures.get(user, pb.Problem()))
            self.unsettled.remove(user)
            self._undeclared.discard(user)
            self.progressed = self.effects.now
            self._release(user)
            for attempt in self.attempts.values():
                attempt.hearings.pop(self._addresses[user], None)
        if not self.unsettled:
            self.end(self._summary() if self._failures else None)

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

    def wind_up(self, status: pb.Status) -> None:
        super().wind_up(status)
        if self.unsettled:
            release = Packet(pb.Release(job=self.id, problem=status.problem))
            self.effects.emit(Send(self.hosts_of(np.array(sorted(self.unsettled))), release))
        else:
            status.failed_users.extend(self._names[user] for user in sorted(self._failures))
