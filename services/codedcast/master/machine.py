"""The master's logic: take each message to the job, worker or task that it concerns."""

import functools
import itertools
import random
from collections.abc import Callable, Collection
from typing import Any

from codedcast.errors import Error, JobCancelledError, JobError
from codedcast.master.accounts import AccountKeys
from codedcast.master.dispatch import Dispatcher
from codedcast.master.hosted import HostedJob
from codedcast.master.intake import Intake
from codedcast.master.invited import InvitedJob
from codedcast.master.job import Job, Scheduling
from codedcast.master.mapreduce import MapReduceJob
from codedcast.master.participants import Participants
from codedcast.master.placed import PlacedHostedJob, PlacedInvitedJob
from codedcast.master.plans import PlanCache
from codedcast.master.pool import Pool
from codedcast.master.records import Records, failed_status
from codedcast.master.shipping import Shipper
from codedcast.master.striping.attempt import StripedAttempt
from codedcast.master.sums import SumJob
from codedcast.master.surveys import Surveys
from codedcast.release import __version__
from codedcast.runtime.machine import Every, Machine, Tick
from codedcast.runtime.metrics import Meter
from codedcast.runtime.settings import Settings
from codedcast.storage.blobs import BlobStore
from codedcast.storage.journal import Journal
from codedcast.transport.base import LinkChanged, Mismatched, Returned
from codedcast.wire import pb
from codedcast.wire.addresses import CLIENT, GATEWAY, USER, WORKER, label_of, owner_of
from codedcast.wire.limits import MOST_ACTIVE_JOBS, check_room_for_job
from codedcast.wire.packet import MalformedError, Packet
from codedcast.wire.problems import to_error

_ENDINGS_LISTED = 10
_INDEX_BYTES = {"": 8, "<i8": 8, "<i4": 4}
_LABELS = {
    "jobs": ("done", "failed", "cancelled"),
    "repairs": (
        "lost_worker",
        "lost_gateway",
        "slow_worker",
        "lost_data",
        "failure",
        "worker_fault",
        "failed_check",
        "overflow",
        "clash",
        "wider_outputs",
    ),
    "planned_transmissions": ("chosen", "unicast", "broadcast", "tessellated", "nullspace"),
}


class MasterMachine(Machine):
    """Owns the open jobs, and joins them to the master's other parts."""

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
        self.pool, self._files, self._operators = Pool(), files, operators
        effects, serials = self.effects, itertools.count(first_id)
        self._records, self._saved_jobs = Records(effects, journal), list(journal.open_jobs())
        self._intake = Intake(effects, files, self._records, self._admit)
        self._surveys = Surveys(
            effects, self.pool, self._records, serials, self._intake.on_open, operators
        )
        self._keys = AccountKeys(operators)
        shipper = Shipper(effects, files, serials, self._intake.discard)
        self.dispatcher = Dispatcher(effects, self.pool, shipper, serials)
        # Users see these ids, and consecutive ones would show how much other users are served.
        ids = iter(functools.partial(random.Random(first_id).getrandbits, 63), None)
        self._scheduling = Scheduling(effects, self.pool, self.dispatcher, ids, self._records)
        self._plans = PlanCache()
        self.jobs: dict[str, Job[Any]] = {}
        self.participants = Participants(effects, self._records, self._step)
        self._heartbeat_timer = Every(self.effects, settings.heartbeat)
        for name, labels in _LABELS.items():
            for label in labels:
                meter.count(name, 0, label)
        self.events |= {
            Tick: self._on_tick,
            LinkChanged: self._on_link,
            Returned: lambda it: self._lose(it.address),
            Mismatched: lambda it: self.pool.note_mismatch(
                it.sender, it.protocol, self.effects.uptime
            ),
        }
        self.messages = self.participants.messages | {
            (CLIENT, pb.Open): self._on_open,
            (CLIENT, pb.Pieces): self._on_pieces,
            (CLIENT, pb.ChangeMember): self._surveys.on_change,
            (CLIENT, pb.Query): self._on_query,
            (CLIENT, pb.Cancel): self._on_cancel,
            (CLIENT, pb.Receipt): self._on_receipt,
            (GATEWAY, pb.Receipt): self._on_receipt,
            (USER, pb.Receipt): self._on_receipt,
            (WORKER, pb.Heartbeat): self._on_heartbeat,
            (WORKER, pb.Served): self._on_served,
            (WORKER, pb.Listing): self._surveys.on_listing,
            (WORKER, pb.Need): lambda sender, it: self.dispatcher.on_need(sender, it.header),
            (WORKER, pb.Outcome): lambda sender, it: self.dispatcher.on_outcome(sender, it.header),
        }

    def start(self) -> None:
        while self._saved_jobs:
            saved = self._saved_jobs.pop(0)
            saved.spec.resumed = True
            job = self._invited_job(saved.client, saved.spec)
            self._register(job)
            self._step(job, functools.partial(job.restore, saved))

    def _on_link(self, _: LinkChanged) -> None:
        self.pool.complete_from = self.effects.uptime + self.effects.settings.discovery

    def _on_tick(self, _: Tick) -> None:
        if not self.connected:
            return
        self._surveys.tick()
        self.dispatcher.tick()
        for job in list(self.jobs.values()):
            self._step(job, job.tick)
        if self._heartbeat_timer.is_due():
            self._watch_peers()
            self._records.flush()
            self._intake.tidy(job.blobs() for job in self.jobs.values())
            self._measure()

    def _step(self, job: Job[Any], step: Callable[[], None]) -> None:
        """Let a job act unless it is closed, and forget it once it is."""
        if not job.closed.is_set():
            job.guard(step)
        if job.closed.is_set() and job.id in self.jobs:
            del self.jobs[job.id]
            self.participants.discard(job.id)

    def _watch_peers(self) -> None:
        settings = self.effects.settings
        self.participants.directory.expire()
        for peer in [*self.pool.workers.values(), *self.participants.gateways.workers.values()]:
            silence = self.effects.uptime - peer.heard
            if silence > settings.lease:
                self._lose(peer.address)
            elif silence > 1.5 * settings.heartbeat:
                # This comes back if its queue has gone with it, and reveals a broker's alarm.
                self.effects.send(peer.address, pb.Drop())

    def _measure(self) -> None:
        gauge, jobs = self.effects.meter.gauge, [it for it in self.jobs.values() if not it.ending]
        running = [job for job in jobs if job.begun]
        starved = sum(job.lacks_workers() for job in jobs if not job.begun)
        gauge("workers", len(self.pool.eligible(())))
        workers = self.pool.workers.values()
        self.effects.meter.list_workers((label_of(it.address), it.uplink_rate) for it in workers)
        gateways = self.participants.gateways.workers.values()
        gauge("gateways", sum(not it.heartbeat.standby for it in gateways))
        gauge("backlog", len(self.dispatcher.entries) + starved)
        gauge("active_jobs", len(running), "running")
        gauge("active_jobs", len(jobs) - len(running), "waiting")
        stalls = (self.effects.now - job.progressed for job in running)
        gauge("stalled_seconds", max(stalls, default=0))

    def _lose(self, address: str) -> None:
        self.participants.lose(address)
        if worker := self.pool.workers.pop(address, None):
            self.dispatcher.lose(worker)

    def _on_heartbeat(self, sender: str, packet: Packet) -> None:
        worker = self.pool.hear(sender, packet.header, self.effects.uptime)
        tasks = self.dispatcher.on_heartbeat(worker)
        jobs = [job for job in worker.heartbeat.jobs if job not in self.jobs]
        if tasks or jobs:
            self.effects.send(sender, pb.Drop(tasks=tasks, jobs=jobs))

    def _on_served(self, sender: str, packet: Packet) -> None:
        job = self.jobs.get(packet.header.job)
        if job and isinstance(attempt := job.attempts.get(packet.header.attempt), StripedAttempt):
            self._step(job, lambda: attempt.on_served(sender, packet.header))

    def _on_pieces(self, sender: str, packet: Packet) -> None:
        self._intake.on_pieces(sender, self._keys.tagged(sender, packet))

    def _on_open(self, sender: str, packet: Packet) -> None:
        name = packet.header.job
        if name not in self.jobs and name not in self._records.endings:
            entrance = self._surveys if packet.header.dataset else self._intake
            entrance.on_open(sender, self._keys.tagged(sender, packet))
            return
        status = self._status(sender, name)
        if status.state == pb.Status.UNKNOWN:
            status = failed_status(name, JobError("another account has used this job's id"))
        self.effects.send(sender, status)

    def _admit(self, client: str, opening: Packet) -> None:
        if len(self.jobs) >= MOST_ACTIVE_JOBS:
            check_room_for_job(sum(not job.ending for job in self.jobs.values()))
        job = self._job_for(client, opening)
        self._register(job)
        self._step(job, job.invite if isinstance(job, InvitedJob) else job.advance)
        # A job that runs at once will soon have a verdict, which says all there is to say.
        if not (job.begun or job.ending):
            self.effects.send(client, job.status())

    def _job_for(self, client: str, opening: Packet) -> Job[Any]:
        spec, common = opening.header, (self._scheduling, client)
        if not spec.HasField("linear"):
            return MapReduceJob(*common, spec)
        if spec.linear.users:
            return self._invited_job(client, spec)
        return (PlacedHostedJob if spec.dataset else HostedJob)(*common, opening, self._plans)

    def _invited_job(self, client: str, spec: pb.Open) -> InvitedJob:
        peers = self.participants.directory, self.participants.gateways
        kind = PlacedInvitedJob if spec.dataset else InvitedJob
        job = kind(self._scheduling, client, spec, self._plans, *peers)
        self.participants.add(job)
        return job

    def _register(self, job: Job[Any]) -> None:
        self.jobs[job.id] = job
        if isinstance(job, SumJob) and job.spec.params in self._files:
            job.params_bytes = self._files.size_of([job.spec.params])

    def _may_see(self, sender: str, owner: str) -> bool:
        return owner_of(sender) == owner or owner_of(sender) in self._operators

    def _status(self, sender: str, name: str) -> pb.Status:
        job = self.jobs.get(name)
        owner, status = (
            (job.owner, job.status()) if job else self._records.endings.get(name, ("", None))
        )
        if job and sender == job.client:
            job.client_heard = self.effects.uptime
        if status and self._may_see(sender, owner):
            return status
        return self._surveys.status(sender, name) or pb.Status(job=name)

    def _on_query(self, sender: str, packet: Packet) -> None:
        for name in packet.header.jobs:
            self.effects.send(sender, self._status(sender, name))
        if not packet.header.jobs and self.effects.uptime >= self.pool.complete_from:
            self.effects.send(sender, self._overview(sender))

    def _overview(self, sender: str) -> pb.Overview:
        active = [(job.owner, job.status()) for job in self.jobs.values() if not job.ending]
        ended = [it for owner, it in self._records.endings.values() if self._may_see(sender, owner)]
        workers = [
            pb.Overview.Worker(
                name=label_of(worker.address),
                release=worker.heartbeat.release,
                functions=worker.heartbeat.functions,
                datasets=worker.heartbeat.datasets,
            )
            for worker in self.pool.workers.values()
            if not worker.heartbeat.leaving
        ]
        return pb.Overview(
            release=__version__,
            workers=workers,
            jobs=[it for owner, it in active if self._may_see(sender, owner)]
            + ended[::-1][:_ENDINGS_LISTED],
            mismatches=self.pool.mismatches(self.effects.uptime),
            members=self._surveys.members(),
        )

    def _on_cancel(self, sender: str, packet: Packet) -> None:
        name = packet.header.job
        cancelled: Error = JobCancelledError("the job was cancelled")
        if packet.header.HasField("problem"):
            cancelled = to_error(packet.header.problem)
        job = self.jobs.get(name)
        is_opening = packet.header.opening or self._surveys.status(sender, name)
        if job and self._may_see(sender, job.owner):
            self._step(job, lambda: job.end(cancelled))
        elif not job and is_opening and name not in self._records.endings:
            self._records.announce_ending(sender, failed_status(name, cancelled))
        self.effects.send(sender, self._status(sender, name))

    def _on_receipt(self, sender: str, packet: Packet) -> None:
        for indices in packet.header.lacking, packet.header.clashed:
            _check_indices(indices)
        if job := self.jobs.get(packet.header.job):
            self._step(job, lambda: job.on_receipt(sender, packet.header))


def _check_indices(vector: pb.Vector) -> None:
    width = _INDEX_BYTES.get(vector.dtype)
    if not width or len(vector.data) % width:
        raise MalformedError("a receipt must list whole numbers")
