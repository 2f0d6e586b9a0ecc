"""Take each message from a user or a gateway to the jobs that it concerns."""

import functools
from collections.abc import Callable

from codedcast.errors import JobError
from codedcast.master.directory import Directory
from codedcast.master.invited import InvitedJob
from codedcast.master.pool import Pool
from codedcast.master.records import Records
from codedcast.runtime.machine import Effects
from codedcast.wire import pb
from codedcast.wire.addresses import GATEWAY, USER, owner_of
from codedcast.wire.packet import Packet
from codedcast.wire.problems import to_problem


class Participants:
    """The users and gateways that are present, and the open jobs that invite each user."""

    def __init__(
        self,
        effects: Effects,
        records: Records,
        step: Callable[[InvitedJob, Callable[[], None]], None],
    ) -> None:
        """`step` lets a job act."""
        self._effects, self._records, self._step = effects, records, step
        self.directory, self.gateways = Directory(effects), Pool()
        self._jobs: dict[str, InvitedJob] = {}
        self.jobs_of_user: dict[str, dict[str, InvitedJob]] = {}
        self.messages: dict[tuple[str, type], Callable[[str, Packet], None]] = {
            (USER, pb.Presence): self._on_presence,
            (USER, pb.Demand): self._on_demand,
            (GATEWAY, pb.Heartbeat): self._on_heartbeat,
            (GATEWAY, pb.Missing): self._on_missing,
        }

    def add(self, job: InvitedJob) -> None:
        self._jobs[job.id] = job
        for name in job.user_named:
            self.jobs_of_user.setdefault(name, {})[job.id] = job

    def discard(self, job_id: str) -> None:
        job = self._jobs.pop(job_id, None)
        for name in job.user_named if job else ():
            del self.jobs_of_user[name][job_id]
            if not self.jobs_of_user[name]:
                del self.jobs_of_user[name]

    def lose(self, address: str) -> None:
        """Nobody is at this address any more."""
        self.directory.lose(address)
        if self.gateways.workers.pop(address, None):
            for job in list(self._jobs.values()):
                self._step(job, functools.partial(job.lose_gateway, address))

    def _on_heartbeat(self, sender: str, packet: Packet) -> None:
        self.gateways.hear(sender, packet.header, self._effects.uptime)
        jobs = map(self._jobs.get, packet.header.jobs)
        needed = {job.id for job in jobs if job and job.has_results_under_way}
        if unneeded := [job for job in packet.header.jobs if job not in needed]:
            self._effects.send(sender, pb.Drop(jobs=unneeded))

    def _on_missing(self, sender: str, packet: Packet) -> None:
        if job := self._jobs.get(packet.header.job):
            self._step(job, lambda: job.lose_gateway(sender, packet.header.users))

    def _on_demand(self, sender: str, packet: Packet) -> None:
        job = self.jobs_of_user.get(owner_of(sender), {}).get(packet.header.job)
        if job and self.directory.speaks_for_user(sender):
            self._step(job, lambda: job.on_demand(sender, packet.header))

    def _on_presence(self, sender: str, packet: Packet) -> None:
        presence: pb.Presence = packet.header
        login = self.directory.hear(sender, presence)
        if login is None:
            return
        known, invited = set(presence.jobs), dict(self.jobs_of_user.get(owner_of(sender), {}))
        for job in invited.values():
            self._step(job, functools.partial(job.on_presence, login, knows_job=job.id in known))
        for name in sorted(known - invited.keys()):
            problem = self._records.endings.get(name, ("", pb.Status()))[1].problem
            # Any other cause may quote what other users have asked for.
            if problem.kind not in (pb.Problem.CANCELLED, pb.Problem.TIMED_OUT):
                problem = to_problem(JobError("the job has ended without this user"))
            self._effects.send(sender, pb.Release(job=name, problem=problem))
        if presence.serial:
            self._effects.send(sender, pb.Admission(serial=presence.serial))
