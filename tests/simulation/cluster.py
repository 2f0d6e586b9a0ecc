"""A whole deployment, with the things that must hold of it whatever happens."""

import itertools
import re

import numpy as np

from codedcast.client.machine import Ask, Submit
from codedcast.storage.journal import Journal
from codedcast.wire import pb
from codedcast.wire.addresses import USER, owner_of, role_of, user_address
from codedcast.wire.arrays import unpack_matrix, unpack_vector
from tests.simulation.nodes import Client, Master, User, Worker


class Cluster:
    def __init__(self, world, jobs, **master_options):
        self.world, self.jobs = world, {job.id: job for job in jobs}
        self.journal, self._master_options = Journal(), master_options
        self.saved = {}
        """By job and user. Like the journal, this outlives any process."""
        self.everyone = []
        self._numbers = itertools.count()
        self._decodings = {}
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

    def start_worker(self, **options):
        functions = {name: it for job in self.jobs.values() for name, it in job.functions.items()}
        return self._started(Worker(self.world, next(self._numbers), functions, **options))

    def start_user(self, name):
        def demand_for(invitation):
            return self.jobs[invitation.job].demand_of(name)

        def save(job, result):
            self.jobs[job].check_row(self.jobs[job].users.index(name), result)
            self.saved[job, name] = result

        if name in self._banished:
            return None
        return self._started(User(self.world, name, demand_for, save))

    def banish(self, name):
        self._banished.add(name)
        if user := self.world.nodes.get(user_address(name)):
            user.kill()

    def live(self, kind):
        return [node for node in self.world.nodes.values() if isinstance(node, kind)]

    def submit(self, job):
        self.client.feed(Submit(job.request.spec, job.request.blobs, job.request.weights))

    def ask(self, question, client=None):
        client, token = client or self.client, object()
        client.feed(Ask(token, question))
        assert self.world.run_until(lambda: token in client.answers)
        return client.answers.pop(token)

    def leftovers(self):
        """The names of all state that should have gone once every job has ended."""
        master, client = self.master.machine, self.client.machine
        held = {
            "the master's jobs": master.jobs or master._invited or list(self.journal.open_jobs()),
            "the master's tasks": master.dispatcher.entries or master.dispatcher._unplaced,
            "workers' tasks at the master": any(it.tasks for it in master.pool.workers.values()),
            "the journal's writes": master._records._writes,
            "the client's jobs": client.jobs or client._questions,
            "the client's data": client._receiver.jobs() or client._outputs._total,
        }
        for worker in self.live(Worker):
            files = {key for job in self.jobs.values() for key in job.request.blobs}
            held[f"{worker.address}'s tasks"] = worker.machine.tasks or worker.runs
            held[f"{worker.address}'s blobs"] = (
                worker.store.jobs or {*worker.store._blobs, *worker.store._partials} - files
            )
        for user in self.live(User):
            machine = user.machine
            held[f"{user.address}'s jobs"] = (
                machine._demands
                or machine._saving
                or machine._unreleased
                or machine._receiver.jobs()
            )
        return [name for name, state in held.items() if state]

    def drain(self):
        assert self.world.run_until(lambda: not self.leftovers()), f"hang: {self.leftovers()}"

    def check_ending(self, job, absent=()):
        """The job ended right, or in an error for which there was a reason. Says which."""
        finished = self.client.finished.get(job.id)
        endings = {status.job: status for _, status in self.journal.endings()}
        status = endings.get(job.id, pb.Status())
        errors = [str(finished.error)] if finished and finished.error else []
        if finished and not finished.error:
            job.check(finished.results)
        elif status.HasField("problem"):
            errors.append(status.problem.text)
        for error in errors:
            assert any(re.search(it, error) for it in job.excuses), f"{job.id} failed: {error}"
        if status.state == pb.Status.DONE or status.failed_users:
            for row, user in enumerate(job.users):
                if user in status.failed_users:
                    assert user in absent or job.may_overflow(row), f"{user} failed: {errors}"
                else:
                    assert (job.id, user) in self.saved, f"{user} lacks the result of {job.id}"
        if finished and not errors:
            return "right"
        if not errors:
            assert "cancel" in job.excuses.values(), f"{job.id} has vanished"
            return "before its cancel came"
        reasons = (it for it in job.excuses for error in errors if re.search(it, error))
        return f"in an error: {job.excuses[next(reasons)]}"

    def _check_privacy(self, _sender, to, packet):
        header = packet.header
        if isinstance(header, pb.Assign) and header.HasField("mix"):
            self._check_private_mixes(header, packet.payload)
        for address in to:
            if role_of(address) != USER:
                continue
            if isinstance(header, pb.Decoding | pb.Verdict):
                own = self.jobs[header.job].users.index(owner_of(address))
                assert unpack_vector(header.users).tolist() == [own], "leak: another user's row"
            if isinstance(header, pb.Decoding):
                weights = unpack_matrix(header.weights)
                assert weights.shape[1] == 1, "leak: other users' weights"
                assert weights.data.all(), "leak: a transmission that is of no use to its user"
                heard = set(unpack_vector(header.transmissions).tolist())
                self._decodings[header.attempt, address] = heard
            elif isinstance(header, pb.Chunk):
                heard = self._decodings.get((header.attempt, address), set())
                sent = unpack_vector(header.transmissions).tolist()
                assert heard.issuperset(sent), "leak: another user's transmission"
            else:
                assert isinstance(header, pb.Verdict | pb.Invitation | pb.Release), "leak"

    def _check_private_mixes(self, assign, values):
        """A private user hears only its own files, and shares nothing but raw outputs."""
        job, mix = self.jobs[assign.job], assign.mix
        audience_of = unpack_vector(mix.audience_of).tolist()
        if not (job.private and audience_of):
            return
        files = [list(job.request.spec.files).index(key) for key in assign.inputs]
        weights = unpack_matrix(mix.weights, values)
        columns, dense = weights.block(np.arange(len(files)))
        for column, row in zip(columns.tolist(), dense.tolist(), strict=True):
            terms = {file: weight for file, weight in zip(files, row, strict=True) if weight}
            audience = [owner_of(it) for it in mix.audiences[audience_of[column]].addresses]
            for user in job.private.intersection(audience):
                assert all(job.weights[job.users.index(user)][it] for it in terms), "leak"
                assert audience == [user] or list(terms.values()) == [1], "leak: a private mix"
