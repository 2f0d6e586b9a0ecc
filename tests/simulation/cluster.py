"""A whole deployment, with the things that must hold of it whatever happens."""

import itertools
import re

from codedcast.client.machine import Ask, Submit
from codedcast.storage.journal import Journal
from codedcast.wire import pb
from codedcast.wire.addresses import USER, owner_of, role_of
from codedcast.wire.arrays import unpack_matrix, unpack_vector
from codedcast.wire.blobs import digest_in
from codedcast.wire.parts import whole_of
from tests.simulation.nodes import Client, Gateway, Master, User, Worker


class Cluster:
    def __init__(self, world, jobs, shared=(), programs=(), **master_options):
        """Users are private unless `shared`, and run as services unless they are `programs`."""
        self.shared, self._programs = set(shared), set(programs)
        self.world, self.jobs = world, {job.id: job for job in jobs}
        self.journal, self._master_options = Journal(), master_options
        self.saved = {}
        """By job and user. Like the journal, this outlives any process."""
        self.everyone = []
        self._numbers = itertools.count()
        self._decodings, self._codes, self._roles_in = {}, {}, {}
        self._banished = set()
        world.watchers.append(self._check_privacy)
        self.start_master()
        self.client = self._started(Client(world, "ann"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.journal.database.close()

    def _started(self, node):
        self.everyone.append(node)
        return node

    def start_master(self):
        self.master = self._started(Master(self.world, self.journal, **self._master_options))
        self._standby = self._started(Gateway(self.world, standby=True))

    def kill_master(self):
        self.master.kill()
        self._standby.kill()

    def start_gateway(self):
        return self._started(Gateway(self.world))

    def start_worker(self, **options):
        functions = {name: it for job in self.jobs.values() for name, it in job.functions.items()}
        return self._started(Worker(self.world, next(self._numbers), functions, **options))

    def start_user(self, name):
        def demand_for(invitation):
            return self.jobs[invitation.job].demand_of(name, invitation)

        def keep(received):
            job = self.jobs[received.job]
            assert received.label == job.label, "wrong result: it has another label"
            assert name not in job.declining, "wrong result: its user has declined"
            job.check_row(job.users.index(name), received.value)
            self.saved[job.id, name] = received.value

        if name in self._banished:
            return None
        how = {"shared": name in self.shared, "program": name in self._programs}
        return self._started(User(self.world, name, demand_for, keep, **how))

    def banish(self, name):
        self._banished.add(name)
        for user in self.live(User):
            if user.name == name:
                user.kill()

    def live(self, kind):
        return [node for node in self.world.nodes.values() if isinstance(node, kind)]

    def submit(self, job):
        self.client.feed(Submit(job.request.spec, job.request.blobs, job.request.weights))

    def has_ended(self, job):
        """Whether nothing, not even a restart, can make a job that was submitted run again."""
        client, master = self.client, self.master
        known = {*client.machine.jobs, *master.machine.jobs}
        known.update(saved.spec.job for saved in self.journal.open_jobs())
        return master.alive and not client.is_frozen and job.id not in known

    def ask(self, question, client=None):
        client, token = client or self.client, object()
        client.feed(Ask(token, question))
        assert self.world.run_until(lambda: token in client.answers)
        return client.answers.pop(token)

    def leftovers(self):
        """The names of all state that should have gone once every job has ended."""
        master, client = self.master.machine, self.client.machine
        held = {
            "the master's jobs": master.jobs
            or master.participants.jobs_of_user
            or list(self.journal.open_jobs()),
            "the master's tasks": master.dispatcher.entries or master.dispatcher._unplaced,
            "workers' tasks at the master": any(it.tasks for it in master.pool.workers.values()),
            "the journal's writes": master._records._writes,
            "the client's jobs": client.jobs or client._questions,
            "the client's data": client._receiver.jobs() or client._outputs._total,
        }
        files = {key for job in self.jobs.values() for key in job.request.blobs}
        caching = any(job.caches for job in self.jobs.values())
        for worker in self.live(Worker):
            held[f"{worker.address}'s tasks"] = worker.machine.tasks or worker.runs
            held[f"{worker.address}'s mixes"] = worker.machine.mixes.jobs()
            others = set(map(digest_in, [*worker.store._blobs, *worker.store._partials])) - files
            held[f"{worker.address}'s blobs"] = worker.store.jobs or (others and not caching)
        for user in self.live(User):
            machine = user.machine
            held[f"{user.address}'s jobs"] = (
                machine.parts or machine._receiver.jobs() or machine._blobs.jobs
            )
        for gateway in self.live(Gateway):
            held[f"{gateway.address}'s jobs"] = gateway.machine.jobs()
        return [name for name, state in held.items() if state]

    def drain(self):
        assert self.world.run_until(lambda: not self.leftovers()), f"hang: {self.leftovers()}"

    def check_ending(self, job, absent=()):
        """The job ended right, or in an error for which there was a reason. Says which."""
        finished, arrived = self.client.finished.get(job.id), self.client.arrived[job.id]
        assert len(dict(arrived)) == len(arrived), "a user was given twice"
        for row, value in arrived:
            job.check_row(row, value)
        endings = {status.job: status for _, status in self.journal.endings()}
        status = endings.get(job.id, pb.Status())
        errors = [str(finished.error)] if finished and finished.error else []
        if finished and not finished.error:
            job.check(finished.results)
        elif status.HasField("problem"):
            errors.append(status.problem.text)
        for error in errors:
            is_secret = job.users and self.shared.isdisjoint(job.users)
            assert not (is_secret and "int64" in error), "leak: a private user's sum overflowed"
            assert any(re.search(it, error) for it in job.excuses), f"{job.id} failed: {error}"
        # The client is not told which private users have needed a failing file.
        if status.state == pb.Status.DONE or status.failed_users or "out of luck" in str(errors):
            for row, user in enumerate(job.users):
                self._check_user(
                    job, row, status, is_absent=user in absent, has_failed=bool(errors)
                )
        if finished and not errors:
            return "right"
        if not errors:
            assert "cancel" in job.excuses.values(), f"{job.id} has vanished"
            return "before its cancel came"
        reasons = (it for it in job.excuses for error in errors if re.search(it, error))
        reason = job.excuses[next(reasons)]
        if finished:
            job.check_failed(finished.results, reason)
        return f"in an error: {reason}"

    def _check_user(self, job, row, status, *, is_absent, has_failed):
        user, told = job.users[row], status.problem.text
        if user in status.failed_users:
            # A master that dies before its disk has recorded a cancel hears it from users.
            stopped = re.search(rf"{user!r}: the job (was cancelled|timed out)", told)
            excused = is_absent or job.may_fail(row) or (job.may_be_stopped and stopped)
            assert excused, f"{user} failed: {told}"
        elif user in job.declining:
            assert user in status.report.declined, f"the report omits that {user} declined"
        elif (job.id, user) in self.saved:
            return
        elif user not in self.shared and job.may_fail(row):
            processes = [node for node in self.everyone if isinstance(node, User)]
            own = [node for node in processes if node.name == user]
            knows = any(job.id in node.errors or not node.alive for node in own)
            assert knows or not own, f"{user} is not told that {job.id} has failed for it"
        else:
            excused = user in self._programs and (is_absent or has_failed or job.may_be_stopped)
            assert excused, f"{user} lacks the result of {job.id}"

    def _check_privacy(self, _sender, to, packet):
        header = packet.header
        if isinstance(header, pb.Assign) and header.HasField("mix"):
            self._check_mixes(header.mix.attempt, header.mix.audiences)
        elif isinstance(header, pb.Grant):
            self._check_mixes(header.attempt, header.audiences)
        for address in to:
            if role_of(address) != USER:
                continue
            self._check_names(address, packet)
            if isinstance(header, pb.Pieces | pb.Delivery):
                assert to == (address,), "leak: one result for several users"
                continue
            if owner_of(address) not in self.shared:
                allowed = pb.Invitation | pb.Release | pb.Admission
                assert isinstance(header, allowed), "leak: a private user hears mixes"
            if isinstance(header, pb.Decoding | pb.Verdict):
                own = self.jobs[header.job].users.index(owner_of(address))
                assert unpack_vector(header.users).tolist() == [own], "leak: another user's row"
            if isinstance(header, pb.Decoding) and header.terms:
                self._codes[header.attempt, address] = set(header.codes)
            elif isinstance(header, pb.Chunk) and (header.attempt, address) in self._codes:
                assert header.code in self._codes[header.attempt, address], "leak: another tile"
            elif isinstance(header, pb.Recipes):
                rows = [unpack_vector(it.rows).tolist() for it in header.recipes]
                assert rows == [[0]] * len(rows), "leak: other users' weights"
            elif isinstance(header, pb.Decoding):
                weights = unpack_matrix(header.weights)
                assert weights.shape[1] == 1, "leak: other users' weights"
                assert weights.data.all(), "leak: a transmission that is of no use to its user"
                heard = set(unpack_vector(header.transmissions).tolist())
                self._decodings[header.attempt, address] = heard
            elif isinstance(header, pb.Chunk):
                heard = self._decodings.get((header.attempt, address), set())
                sent = whole_of(unpack_vector(header.transmissions)).tolist()
                assert heard.issuperset(sent), "leak: another user's transmission"
            else:
                allowed = pb.Verdict | pb.Invitation | pb.Release | pb.Admission
                assert isinstance(header, allowed), "leak"

    def _check_names(self, address, packet):
        own = owner_of(address)
        names = {user for job in self.jobs.values() for user in job.users}
        secret = names - {own} - (self.shared if own in self.shared else set())
        text = str(packet.header) if isinstance(packet.header, pb.Invitation | pb.Release) else ""
        assert not [name for name in secret if re.search(rf"\b{name}\b", text)], "leak: a name"

    def _check_mixes(self, attempt, audiences):
        """No attempt serves both kinds of user."""
        addresses = [address for it in audiences for address in it.addresses]
        roles = self._roles_in.setdefault(attempt, set())
        roles.update(map(role_of, addresses))
        assert len(roles) <= 1, "leak: a shared user is coded with a private one"
