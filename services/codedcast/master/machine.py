"""The master's logic: take each message to the job, worker or task that it concerns."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection
from concurrent.futures import Future

from codedcast.errors import Error, JobCancelledError, JobError
from codedcast.master.dispatch import Dispatcher
from codedcast.master.invited import InvitedJob
from codedcast.master.job import Job, Office
from codedcast.master.linear import LinearJob
from codedcast.master.mapreduce import MapReduceJob
from codedcast.master.plans import Plans
from codedcast.master.pool import Pool
from codedcast.release import __version__
from codedcast.runtime.machine import Every, Machine, Tick
from codedcast.runtime.metrics import Meter
from codedcast.runtime.settings import Settings
from codedcast.storage.blobs import BlobStore
from codedcast.storage.journal import Journal
from codedcast.storage.library import DurableStore
from codedcast.transport.base import LinkChanged, Mismatched, Returned
from codedcast.wire import pb
from codedcast.wire.addresses import CLIENT, USER, WORKER, label_of, owner_of
from codedcast.wire.blobs import with_params
from codedcast.wire.limits import MOST_ACTIVE_JOBS, check_open
from codedcast.wire.packet import MalformedError, Packet
from codedcast.wire.problems import to_problem

_ENDINGS_LISTED = 10
_INDEX_BYTES = {"": 8, "<i8": 8, "<i4": 4}
_LABELS = {
    "jobs": ("done", "failed", "cancelled"),
    "repairs": (
        "lost_worker",
        "slow_worker",
        "lost_data",
        "failure",
        "failed_check",
        "overflow",
        "clash",
        "wider_outputs",
    ),
    "planned_transmissions": ("chosen", "unicast", "broadcast", "tessellated", "nullspace"),
}


class MasterMachine(Machine):
    def __init__(
        self,
        settings: Settings,
        meter: Meter,
        journal: Journal,
        files: BlobStore,
        first_id: int,
        operators: Collection[str] = (),
    ) -> None:
        """No earlier master may have used ids near `first_id`. Operators see everyone's jobs."""
        super().__init__(settings, meter)
        self.pool, self._journal, self._files = Pool(), journal, files
        self._operators = operators
        ids = itertools.count(first_id)
        self.dispatcher = Dispatcher(self.effects, self.pool, files, ids)
        self._office = Office(
            self.effects, self.pool, self.dispatcher, journal, files, Plans(), ids, self._on_job_end
        )
        self.jobs: dict[str, Job] = {}
        self._invited: dict[str, dict[str, InvitedJob]] = defaultdict(dict)
        self._securing: set[str] = set()
        self._pulse = Every(self.effects, settings.heartbeat)
        for name, labels in _LABELS.items():
            for label in labels:
                meter.count(name, 0, label)
        self.events |= {
            Tick: self._on_tick,
            LinkChanged: self._on_link,
            Returned: self._on_returned,
            Mismatched: lambda it: self.pool.note_mismatch(
                it.sender, it.protocol, self.effects.uptime
            ),
        }
        self.messages = {
            (CLIENT, pb.Open): self._on_open,
            (CLIENT, pb.Pieces): self._on_pieces,
            (CLIENT, pb.Query): self._on_query,
            (CLIENT, pb.Cancel): self._on_cancel,
            (CLIENT, pb.Receipt): self._on_receipt,
            (USER, pb.Presence): self._on_presence,
            (USER, pb.Demand): self._on_demand,
            (USER, pb.Receipt): self._on_receipt,
            (WORKER, pb.Heartbeat): self._on_heartbeat,
            (WORKER, pb.Need): lambda sender, it: self.dispatcher.on_need(sender, it.header),
            (WORKER, pb.Outcome): lambda sender, it: self.dispatcher.on_outcome(sender, it.header),
        }

    def start(self) -> None:
        for saved in self._journal.open_jobs():
            saved.spec.resumed = True
            job = InvitedJob(self._office, saved.client, saved.spec)
            self._register(job)
            job.guard(functools.partial(job.restore, saved))

    def _on_link(self, _: LinkChanged) -> None:
        self._office.open_from = self.effects.uptime + self.effects.settings.roll_call

    def _on_tick(self, _: Tick) -> None:
        if not self.connected:
            return
        self.dispatcher.tick()
        for job in list(self.jobs.values()):
            job.guard(job.tick)
        if self._pulse.is_due():
            self._watch_workers()
            in_use = (with_params(job.files, job.spec.params) for job in self.jobs.values())
            self._files.tidy(self.effects.now, in_use)
            if isinstance(self._files, DurableStore) and not self._securing:
                self._secure("", self._files.settled(self.effects.now), Future.result)
            self._measure()

    def _watch_workers(self) -> None:
        settings = self.effects.settings
        for worker in list(self.pool.workers.values()):
            silence = self.effects.uptime - worker.heard
            if silence > settings.lease:
                self.dispatcher.lose(worker)
            elif silence > 1.5 * settings.heartbeat:
                # This comes back if its queue has gone with it, and reveals a broker's alarm.
                self.effects.send(worker.address, pb.Drop())

    def _measure(self) -> None:
        gauge, jobs = self.effects.meter.gauge, self.jobs.values()
        running = [job for job in jobs if job.begun]
        starved = sum(job.lacks_workers() for job in jobs if not job.begun)
        gauge("workers", len(self.pool.eligible(())))
        gauge("backlog", len(self.dispatcher.tasks) + starved)
        gauge("active_jobs", len(running), "running")
        gauge("active_jobs", len(jobs) - len(running), "waiting")
        stalls = (self.effects.now - job.progressed for job in running)
        gauge("stalled_seconds", max(stalls, default=0))

    def _on_returned(self, event: Returned) -> None:
        if worker := self.pool.workers.get(event.address):
            self.dispatcher.lose(worker)

    def _on_heartbeat(self, sender: str, packet: Packet) -> None:
        worker = self.pool.hear(sender, packet.header, self.effects.uptime)
        tasks = self.dispatcher.on_heartbeat(worker)
        jobs = [job for job in worker.heartbeat.jobs if job not in self.jobs]
        if tasks or jobs:
            self.effects.send(sender, pb.Drop(tasks=tasks, jobs=jobs))

    def _on_pieces(self, _: str, packet: Packet) -> None:
        if not packet.header.job:
            self._files.add(packet, self.effects.now)

    def _on_open(self, sender: str, packet: Packet) -> None:
        spec: pb.Open = packet.header
        if spec.job in self.jobs or self._journal.ending_of(spec.job):
            status = self._status(sender, spec.job)
            if status.state == pb.Status.UNKNOWN:
                taken = to_problem(JobError("another account has used this job's id"))
                status = pb.Status(job=spec.job, state=pb.Status.FAILED, problem=taken)
            self.effects.send(sender, status)
            return
        try:
            check_open(spec)
            if len(self.jobs) >= MOST_ACTIVE_JOBS:
                raise JobError(f"the master is at its limit of {MOST_ACTIVE_JOBS:,} active jobs")
            keys = with_params(spec.files, spec.params)
            if lacking := self._files.lacking(keys, self.effects.now):
                self.effects.send(sender, pb.Need(job=spec.job, serial=spec.serial, keys=lacking))
                return
            # The client of user services may leave as soon as its job has been taken.
            resume = functools.partial(self._on_secured, sender, packet)
            if spec.linear.users and self._secure(spec.job, keys, resume):
                return
            job = self._job_for(sender, packet)
        except Error as error:
            self._refuse(sender, spec.job, pb.Status.FAILED, error)
            return
        self._register(job)
        if isinstance(job, InvitedJob):
            job.guard(job.invite)
        job.guard(job.advance)
        # A job that runs at once will soon have a verdict, which says all there is to say.
        if not (job.begun or job.ending):
            self.effects.send(sender, job.status())

    def _secure(self, job: str, keys: list[bytes], then: Callable[[Future[None]], None]) -> bool:
        """Whether these files are yet to be durable. If so, they are made so aside."""

        def finish(outcome: Future[None]) -> None:
            self._securing.remove(job)
            then(outcome)

        durable = self._files if isinstance(self._files, DurableStore) else None
        if durable and job not in self._securing and (work := durable.secure(keys, finish)):
            self._securing.add(job)
            self.effects.emit(work)
        return job in self._securing

    def _on_secured(self, sender: str, opening: Packet, outcome: Future[None]) -> None:
        if error := outcome.exception():
            problem = JobError(f"the master can't keep this job's files: {error}")
            self._refuse(sender, opening.header.job, pb.Status.FAILED, problem)
        else:
            self._on_open(sender, opening)

    def _job_for(self, client: str, opening: Packet) -> Job:
        spec = opening.header
        if not spec.HasField("linear"):
            return MapReduceJob(self._office, client, spec)
        if spec.linear.users:
            return InvitedJob(self._office, client, spec)
        return LinearJob(self._office, client, spec, opening.payload)

    def _refuse(self, sender: str, job: str, state: pb.Status.State, error: Error) -> None:
        self._record(sender, pb.Status(job=job, state=state, problem=to_problem(error)))

    def _record(self, client: str, status: pb.Status) -> None:
        self._journal.ended(owner_of(client), status)
        self.effects.meter.count("jobs", label=pb.Status.State.Name(status.state).lower())
        self.effects.send(client, status)

    def _register(self, job: Job) -> None:
        self.jobs[job.id] = job
        if isinstance(job, InvitedJob):
            for address in job.user_at:
                self._invited[address][job.id] = job

    def _on_job_end(self, job: Job) -> None:
        del self.jobs[job.id]
        for address in job.user_at if isinstance(job, InvitedJob) else ():
            del self._invited[address][job.id]
            if not self._invited[address]:
                del self._invited[address]
        self._record(job.client, job.status())
        self.effects.meter.time_job(self.effects.now - job.opened)

    def _may_see(self, sender: str, owner: str) -> bool:
        return owner_of(sender) == owner or owner_of(sender) in self._operators

    def _status(self, sender: str, name: str) -> pb.Status:
        job = self.jobs.get(name)
        owner, status = (
            (job.owner, job.status()) if job else self._journal.ending_of(name) or ("", None)
        )
        if job and sender == job.client:
            job.client_heard = self.effects.uptime
        return status if status and self._may_see(sender, owner) else pb.Status(job=name)

    def _on_query(self, sender: str, packet: Packet) -> None:
        for name in packet.header.jobs:
            self.effects.send(sender, self._status(sender, name))
        if not packet.header.jobs and self.effects.uptime >= self._office.open_from:
            self.effects.send(sender, self._overview(sender))

    def _overview(self, sender: str) -> pb.Overview:
        owner = None if owner_of(sender) in self._operators else owner_of(sender)
        active = [job.status() for job in self.jobs.values() if self._may_see(sender, job.owner)]
        workers = [
            pb.Overview.Worker(
                name=label_of(worker.address),
                release=worker.heartbeat.release,
                functions=worker.heartbeat.functions,
            )
            for worker in self.pool.eligible(())
        ]
        return pb.Overview(
            release=__version__,
            workers=workers,
            jobs=active + self._journal.latest_endings(owner, _ENDINGS_LISTED),
            mismatches=self.pool.mismatches(self.effects.uptime),
        )

    def _on_cancel(self, sender: str, packet: Packet) -> None:
        name, cancelled = packet.header.job, JobCancelledError("the job was cancelled")
        job = self.jobs.get(name)
        if job and self._may_see(sender, job.owner):
            job.end(cancelled)
        elif not job and packet.header.opening and not self._journal.ending_of(name):
            self._refuse(sender, name, pb.Status.CANCELLED, cancelled)
        self.effects.send(sender, self._status(sender, name))

    def _on_receipt(self, sender: str, packet: Packet) -> None:
        for indices in packet.header.lacking, packet.header.clashed:
            _check_indices(indices)
        if job := self.jobs.get(packet.header.job):
            job.guard(lambda: job.on_receipt(sender, packet.header))

    def _on_demand(self, sender: str, packet: Packet) -> None:
        if job := self._invited.get(sender, {}).get(packet.header.job):
            job.guard(lambda: job.on_demand(sender, packet.header))

    def _on_presence(self, sender: str, packet: Packet) -> None:
        known, invited = set(packet.header.jobs), self._invited.get(sender, {})
        for job in invited.values():
            job.on_presence(sender, knows_job=job.id in known)
        for name in sorted(known - invited.keys()):
            _, status = self._journal.ending_of(name) or ("", pb.Status())
            # Why other users failed is not this one's business.
            told = status.state != pb.Status.UNKNOWN and not status.failed_users
            missed = to_problem(JobError("the job has ended without this user"))
            self.effects.send(
                sender, pb.Release(job=name, problem=status.problem if told else missed)
            )


def _check_indices(vector: pb.Vector) -> None:
    width = _INDEX_BYTES.get(vector.dtype)
    if not width or len(vector.data) % width:
        raise MalformedError("a receipt must list whole numbers")
