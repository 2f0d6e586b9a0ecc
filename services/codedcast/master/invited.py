"""A job of weighted sums whose users join by themselves, and succeed or fail one by one."""

import functools
import itertools
from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array, vstack

from codedcast.errors import Error, InputError, JobCancelledError, JobError, JobTimeoutError
from codedcast.fields import Array
from codedcast.master.attempt import Phase
from codedcast.master.cohort import Cohort
from codedcast.master.directory import Directory, Login
from codedcast.master.disclosure import summary_for_client
from codedcast.master.evidence import OutputsDifferError
from codedcast.master.forwarding import Forwarding
from codedcast.master.invitations import Invitations
from codedcast.master.job import Scheduling
from codedcast.master.plans import PlanCache, checked_matrix
from codedcast.master.pool import Pool, Worker
from codedcast.master.sums import SumJob
from codedcast.storage.journal import SavedJob
from codedcast.wire import pb
from codedcast.wire.addresses import USER, escape, label_of, owner_of, role_of
from codedcast.wire.arrays import unpack_vector
from codedcast.wire.blobs import content_key
from codedcast.wire.problems import to_problem


class InvitedJob(SumJob):
    """A job from `open`. It is journalled, so that it outlives both its client and the master.

    A user is first undeclared. Once it has sent its demand it waits for a cohort, and is then
    routed to a receiver. When its result has arrived it is held, until its program takes it. The
    client hears of the end when every result has arrived, but the job stays for up to its deadline
    while any is only held, so that a program which restarts is served again.
    """

    outlives_client = True

    def __init__(
        self,
        scheduling: Scheduling,
        client: str,
        spec: pb.Open,
        plans: PlanCache,
        directory: Directory,
        gateways: Pool,
    ) -> None:
        super().__init__(scheduling, client, spec, plans)
        self.keeps_going = True  # One user's files must not decide another's fate.
        self._directory, self._gateways = directory, gateways
        self._names = list(spec.linear.users)
        self.user_named = {name: user for user, name in enumerate(self._names)}
        if len(set(map(escape, self._names))) < len(self._names):
            raise InputError("a user is named twice")
        self._unserved = set(self.user_named.values())
        self._undeclared = set(self._unserved)
        self._waiting: dict[int, float] = {}
        self._routes: dict[int, tuple[str, int]] = {}
        """The receiver and the cohort's ticket of each user who is being served."""
        self._held: set[int] = set()
        self._demands: dict[int, csr_array] = {}
        self._addresses: dict[int, str] = {}
        self._failures: dict[int, pb.Problem] = {}
        self._unsuited: dict[int, pb.Problem] = {}
        """The users whose demands only stand in for weights that do not suit the job."""
        self._private: set[int] = set()
        """The users who have been served as private ones."""
        self._checked_attempts: set[int] = set()
        self._tickets = itertools.count()
        self._forwarding = Forwarding(self.id, self.effects, self._addresses)
        self._since = self._last_arrival = self.effects.uptime
        self._heard = np.full(len(self._names), self._since)
        invitation = pb.Invitation(
            job=self.id,
            label=spec.label,
            field=self.field.name,
            function=", ".join(it.name for it in self.functions),
            files=self.file_count,
            file_names=spec.file_names,
        )
        self._invitations = Invitations(self.effects, invitation)

    def _login_of(self, user: int) -> Login | None:
        return self._directory.logins.get(self._names[user])

    @property
    def has_results_under_way(self) -> bool:
        """If not, gateways may drop the job's sums, even while it waits for an absent user."""
        return bool(self._routes or self._forwarding.pending)

    def _is_open_for(self, user: int) -> bool:
        return user in self._unserved or user in self._held

    def invite(self) -> None:
        self._invitations.send(list(filter(None, map(self._login_of, range(len(self._names))))))

    def restore(self, saved: SavedJob) -> None:
        """Users who have no result yet are planned for anew, once they are heard."""
        self.ending = self.records.endings.get(self.id, ("", None))[1]
        for user, demand in saved.demands.items():
            if demand.declined:
                self.report.declined.append(self._names[user])
                self._unserved.remove(user)
            else:
                self._declare(user, demand)
        self._unserved -= saved.settled.keys()
        self._undeclared &= self._unserved
        self._failures = {user: it for user, it in saved.settled.items() if it.text}
        self._conclude()

    def on_presence(self, login: Login, *, knows_job: bool) -> None:
        user = self.user_named[owner_of(login.address)]
        was_away = self.effects.uptime - self._heard[user] > 2 * self.effects.settings.heartbeat
        self._heard[user] = self.effects.uptime
        if not self._is_open_for(user):
            if knows_job:
                self._release(user)
        elif user in self._undeclared or not knows_job:
            self._invitations.send([login], answered=user not in self._undeclared)
        elif self._addresses.get(user) != login.address:
            self._note_new_process(user, login.address)
        elif was_away:
            for attempt in self.attempts.values():
                attempt.make_due(login.address)

    def _note_new_process(self, user: int, address: str) -> None:
        """This process knows of the job, but has nothing that was sent to an earlier one."""
        self._addresses[user] = address
        if user in self._forwarding.pending:
            self._forwarding.send([user])
        elif user not in self._routes or role_of(self._routes[user][0]) == USER:
            self._serve_again([user])

    def on_demand(self, sender: str, demand: pb.Demand) -> None:
        user = self.user_named[owner_of(sender)]
        if user not in self._undeclared:
            return
        if demand.declined:
            self.report.declined.append(self._names[user])
            self.records.write(lambda: self.records.journal.demanded(self.id, user, demand))
            self._finish([user])
        else:
            try:
                self._declare(user, demand)
            except InputError as error:
                self.fail_users([user], error)
            else:
                self.records.write(lambda: self.records.journal.demanded(self.id, user, demand))
                self._note_new_process(user, sender)
        self.advance()

    def _declare(self, user: int, demand: pb.Demand) -> None:
        if demand.HasField("problem") and not demand.HasField("weights"):
            raise InputError(demand.problem.text)
        if demand.weights.rows != 1 or demand.weights.columns != self.file_count:
            raise InputError(f"a user's demand must be one row of {self.file_count} weights")
        self._demands[user] = checked_matrix(demand.weights, self.file_count, self.field)
        self._undeclared.remove(user)
        if demand.HasField("problem"):
            self._unsuited[user] = demand.problem

    def _serve_again(self, users: list[int]) -> None:
        self._withdraw(users)
        self._held.difference_update(users)
        self._unserved.update(users)
        self._waiting |= dict.fromkeys(users, self.effects.uptime)

    def _withdraw(self, users: list[int]) -> None:
        """Stop whatever is under way for these users."""
        routed = [user for user in users if self._routes.pop(user, None)]
        for user in users:
            self._waiting.pop(user, None)
            self._forwarding.pending.pop(user, None)
        for attempt in list(self.attempts.values()) if routed else ():
            attempt.leave_out(np.isin(attempt.cohort.users, routed))

    def has_work_to_start(self) -> bool:
        """Users are coded together only in one cohort, so each waits a moment for the others."""
        if not self._waiting:
            return False
        uptime, gathering = self.effects.uptime, self.effects.settings.gathering
        # At first, users who are not present may be starting up. Later nobody waits for them.
        expected = (
            len(self._waiting) < len(self._unserved) and not self.begun
            if uptime - self._since < gathering
            else any(map(self._login_of, self._undeclared))
        )
        if expected and uptime - next(iter(self._waiting.values())) < gathering:
            return False
        return any(self._can_serve(user) for user in self._waiting)

    def _can_serve(self, user: int) -> bool:
        login = self._login_of(user)
        if login is None or login.address != self._addresses[user]:
            return False
        return login.shared or bool(self._gateways.eligible(()))

    def start_work(self, workers: list[Worker]) -> None:
        """The two kinds are planned apart, so that no shared user hears anything private."""
        ready = sorted(filter(self._can_serve, self._waiting))
        shared = [user for user in ready if self._directory.logins[self._names[user]].shared]
        private = sorted(set(ready) - set(shared))
        for user in self._unsuited.keys() & set(shared):
            shared.remove(user)
            self.fail_users([user], InputError(self._unsuited[user].text))
        if shared:
            self._serve_through(shared, [self._addresses[user] for user in shared])
        self._private = self._private.difference(shared).union(private)
        # Zeros take the form of the first file, and not of the files that others have asked for.
        weighted = [user for user in private if self._demands[user].nnz]
        for users in weighted, sorted(set(private) - set(weighted)):
            if users and not self.closed.is_set():
                self._serve_through(users, self._choose_gateways()[: len(users)])

    def _choose_gateways(self) -> list[str]:
        """Each job begins with another, so that small jobs are spread over them too."""
        live = self._gateways.eligible(())
        chosen = [it for it in live if not it.heartbeat.standby] or live
        return sorted(
            (it.address for it in chosen), key=lambda it: content_key(f"{self.id}{it}".encode())
        )

    def _serve_through(self, users: list[int], receivers: list[str]) -> None:
        ticket = next(self._tickets)
        receiver_of = np.arange(len(users)) * len(receivers) // len(users)
        for user, index in zip(users, receiver_of.tolist(), strict=True):
            del self._waiting[user]
            self._routes[user] = receivers[index], ticket
        demands = csr_array(vstack([self._demands[user] for user in users], format="csr"))
        self.serve(Cohort(np.array(users), demands, receivers, receiver_of, ticket))

    def _drop_withdrawn_users(self) -> None:
        """Users may have been withdrawn while their cohort was being planned."""
        for attempt in [it for it in self.attempts.values() if it.id not in self._checked_attempts]:
            self._checked_attempts.add(attempt.id)
            routes = map(self._routes.get, attempt.cohort.users.tolist())
            stale = [not route or route[1] != attempt.cohort.ticket for route in routes]
            attempt.leave_out(np.array(stale))

    def lose_gateway(self, gateway: str, users: Iterable[int] | None = None) -> None:
        """It has gone, or has lost the results of `users`."""
        pending = self._forwarding.pending
        lost = [user for user, it in pending.items() if it.gateway == gateway]
        if users is None:
            lost += [user for user, (receiver, _) in self._routes.items() if receiver == gateway]
        elif lost:
            lost = sorted(set(lost).intersection(users))
        if lost:
            self.effects.meter.count("repairs", label="lost_gateway")
            self._serve_again(lost)

    def on_receipt(self, sender: str, receipt: pb.Receipt) -> None:
        self._drop_withdrawn_users()
        attempt = self.attempts.get(receipt.attempt)
        if attempt and sender in attempt.deliveries:
            attempt.on_receipt(sender, receipt)
            return
        user = self.user_named.get(owner_of(sender))
        if user is None or not self._directory.speaks_for_user(sender):
            return
        if receipt.lacks_decoding or receipt.HasField("lacking"):
            if not (receipt.attempt or self._forwarding.on_shortage(user, receipt.serial)):
                self.fail_users([user], JobError("its result is lost on the way every time"))
        elif self._is_open_for(user) and not len(unpack_vector(receipt.clashed)):
            self._addresses[user] = sender
            self.on_decoded(sender, [user], receipt)

    @property
    def _is_counting(self) -> bool:
        """Counts don't name their attempt, so none are taken while a concealed one has tasks."""
        return not any(
            attempt.phase in (Phase.COMPUTING, Phase.REPAIRING) and attempt.cohort.is_concealed
            for attempt in self.attempts.values()
        )

    def assignment(self, files: Array) -> tuple[pb.Assign, list[bytes]]:
        if not self._is_counting:
            self.to_evaluate -= len(files)
        return super().assignment(files)

    def add_counts(self, counts: pb.Counts) -> None:
        super().add_counts(counts if self._is_counting else pb.Counts())

    def credit(self, worker: str, counts: pb.Counts, seconds: float) -> None:
        if self._is_counting:
            super().credit(worker, counts, seconds)
        else:
            self.progressed = self.effects.now
            self.effects.meter.credit_worker(label_of(worker), counts.transmitted_bytes)

    def on_decoded(self, receiver: str, users: list[int], receipt: pb.Receipt) -> None:
        problems = {user: receipt.failures[user] for user in receipt.failures.keys() & set(users)}
        problems |= {user: self._unsuited[user] for user in self._unsuited.keys() & set(users)}
        if receipt.HasField("problem"):
            problems = dict.fromkeys(users, receipt.problem)
        else:
            self.settle([user for user in users if user not in problems], receiver, receipt)
        self._fail(problems)

    def settle(self, users: list[int], receiver: str, receipt: pb.Receipt) -> None:
        if not self._held.issuperset(users) and role_of(receiver) == USER:
            super().add_counts(receipt.counts)
        for user in users:
            if self._routes.get(user, ("",))[0] == receiver:
                del self._routes[user]  # Its attempt is through with it.
        if not users or receiver != self._addresses[users[0]]:
            self._forwarding.begin(users, receiver)
        elif not receipt.held:
            self._finish(users)
        elif self._unserved.intersection(users):
            self._withdraw(users)
            self._unserved.difference_update(users)
            self._held.update(users)
            self._last_arrival = self.effects.uptime
            self._conclude()

    def fail_users(self, users: list[int], error: Error) -> None:
        named, unnamed = to_problem(error), to_problem(error)
        if error.file is not None or isinstance(error, OutputsDifferError):
            unnamed.disclosure = pb.Problem.NOT_WHOSE
        self._fail({user: unnamed if user in self._private else named for user in users})

    def _fail(self, problems: dict[int, pb.Problem]) -> None:
        if users := sorted(self._unserved.intersection(problems)):
            self._failures |= {user: problems[user] for user in users}
            self._finish(users)

    def _finish(self, users: list[int]) -> None:
        self._withdraw(users)
        for user in users:
            problem = self._failures.get(user, pb.Problem())
            journal = self.records.journal
            self.records.write(functools.partial(journal.settled, self.id, user, problem))
            for group in self._unserved, self._undeclared, self._held:
                group.discard(user)
            self._demands.pop(user, None)
            self._release(user)
        self._conclude()

    def _release(self, user: int) -> None:
        if login := self._login_of(user):
            release = pb.Release(job=self.id, problem=self._failures.get(user))
            self.effects.send(login.address, release)

    def _conclude(self) -> None:
        self.progressed = self.effects.now
        if self._unserved:
            return
        self.announce(*summary_for_client(self._failures, self._names))
        for gateway in self._gateways.workers if self.begun else ():
            self.effects.send(gateway, pb.Drop(jobs=[self.id]))
        if not self._held:
            self.end(None)

    def awaited_users(self) -> list[str]:
        awaited = self._undeclared or self._silent_for(3 * self.effects.settings.heartbeat)
        return [self._names[user] for user in sorted(awaited)]

    def _silent_for(self, seconds: float) -> set[int]:
        silent = np.flatnonzero(self._heard < self.effects.uptime - seconds)
        return self._unserved.intersection(silent.tolist())

    def tick(self) -> None:
        deadline, uptime = self.spec.deadline, self.effects.uptime
        late = set(self._undeclared) if uptime - self._since > deadline else set()
        absent = self._silent_for(max(deadline, self.effects.settings.lease)) - late
        for users, what in (late, "sent no demand"), (absent, "was absent"):
            if users:
                error = JobError(f"this user {what} until the job's deadline of {deadline:g} s")
                self.fail_users(sorted(users), error)
        if self._held and not self._unserved and uptime - self._last_arrival > deadline:
            self._finish(sorted(self._held))
        if not self.closed.is_set():
            self._drop_withdrawn_users()
            self._forwarding.tick()
            super().tick()

    def end(self, error: Error | None) -> None:
        if self.closed.is_set():
            return
        if error:
            self._failures |= dict.fromkeys(self._unserved, to_problem(self._for_users(error)))
        super().end(error)
        self.records.write(lambda: self.records.journal.closed(self.id))
        for user in sorted(self._unserved | self._held):
            self._release(user)

    def _for_users(self, error: Error) -> Error:
        """An error may quote what other users have asked for, so few are passed on as they are."""
        if isinstance(error, JobCancelledError | JobTimeoutError) or self._without_workers_since:
            return error
        return JobError("the job has failed, and whoever opened it has the cause")
