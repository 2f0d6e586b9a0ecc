"""The logic of a user service: answer invitations, decode, and hand each result over."""

import functools
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from codedcast.decoding.decoder import rehearse
from codedcast.decoding.receiver import Decoded, Receiver
from codedcast.errors import Error, InputError, JobError
from codedcast.fields import Array
from codedcast.runtime.machine import Compute, Every, Machine, Recent, Tick
from codedcast.runtime.metrics import Meter
from codedcast.runtime.settings import Settings
from codedcast.transport.base import LinkChanged
from codedcast.wire import pb
from codedcast.wire.addresses import MASTER
from codedcast.wire.packet import Packet
from codedcast.wire.problems import to_error, to_problem

_REMEMBERED_JOBS = 1024


class Invited(NamedTuple):
    invitation: pb.Invitation


class Ended(NamedTuple):
    job: str
    error: Error | None


class UserMachine(Machine):
    def __init__(
        self,
        settings: Settings,
        meter: Meter,
        demand_for: Callable[[pb.Invitation], pb.Demand],
        save: Callable[[str, Array], None],
    ) -> None:
        """Both callables run aside. `save` returns once the job's result is safe."""
        super().__init__(settings, meter)
        self._demand_for, self._save = demand_for, save
        self._receiver = Receiver(self.effects, self._wants, self._on_decoded)
        self._demands: dict[str, pb.Demand | None] = {}
        self._unsuited: Recent[str, Error] = Recent(_REMEMBERED_JOBS)
        self._saving: set[str] = set()
        self._unreleased: dict[str, tuple[pb.Receipt, float]] = {}
        self._ended: Recent[str, pb.Receipt] = Recent(_REMEMBERED_JOBS)
        self._pulse = Every(self.effects, settings.heartbeat)
        self.events |= {Tick: self._on_tick, LinkChanged: lambda _: self._speak()}
        self.messages = self._receiver.messages | {
            (MASTER, pb.Invitation): self._on_invitation,
            (MASTER, pb.Verdict): self._on_verdict,
            (MASTER, pb.Release): self._on_release,
        }

    def _wants(self, job: str) -> bool:
        return not (job in self._saving or job in self._unreleased or job in self._ended)

    def _on_tick(self, _: Tick) -> None:
        if self._pulse.is_due():
            self._speak()
        for job, (receipt, since) in list(self._unreleased.items()):
            if self.effects.now - since > self.effects.settings.outage:
                self._end(job, to_error(receipt.problem) if receipt.HasField("problem") else None)

    def _speak(self) -> None:
        if self.connected:
            for receipt, _ in self._unreleased.values():
                self.effects.send(MASTER, receipt)
            jobs = {*self._demands, *self._receiver.jobs(), *self._unreleased} - self._saving
            self.effects.send(MASTER, pb.Presence(jobs=sorted(jobs)))

    def _on_invitation(self, _: str, packet: Packet) -> None:
        invitation: pb.Invitation = packet.header
        job = invitation.job
        if job not in self._demands and self._wants(job):
            self._demands[job] = None
            self.effects.emit(Invited(invitation))
            read = functools.partial(self._prepare, invitation)
            self.effects.emit(Compute(read, functools.partial(self._on_demand_read, job)))
        elif demand := self._demands.get(job):
            self.effects.send(MASTER, demand)

    def _prepare(self, invitation: pb.Invitation) -> pb.Demand:
        demand = self._demand_for(invitation)
        rehearse(invitation.field)
        return demand

    def _on_verdict(self, sender: str, packet: Packet) -> None:
        """A master that was long away may ask about a job that has ended for this user."""
        if receipt := self._ended.get(packet.header.job):
            self.effects.send(MASTER, receipt)
        else:
            self._receiver.messages[MASTER, pb.Verdict](sender, packet)

    def _on_demand_read(self, job: str, outcome: Future[pb.Demand]) -> None:
        if job in self._demands:
            try:
                demand = outcome.result()
            except Exception as error:
                # The cause may quote this user's weights, so only the user learns it.
                self._unsuited[job] = error if isinstance(error, Error) else JobError(repr(error))
                unsuited = InputError("its demand does not suit this job; its own log says why")
                demand = pb.Demand(problem=to_problem(unsuited))
            demand.job = job
            self._demands[job] = demand
            self.effects.send(MASTER, demand)

    def _on_decoded(self, decoded: Decoded) -> None:
        receipt = decoded.receipt
        if not decoded.vectors:
            self._receiver.confirm(receipt)
            return
        (result,) = decoded.vectors.values()
        self._saving.add(receipt.job)
        save = functools.partial(self._save, receipt.job, result)
        self.effects.emit(Compute(save, functools.partial(self._on_saved, receipt)))

    def _on_saved(self, receipt: pb.Receipt, outcome: Future[None]) -> None:
        if error := outcome.exception():
            receipt.problem.CopyFrom(to_problem(JobError(f"can't save the result: {error}")))
        self._saving.remove(receipt.job)
        self._unreleased[receipt.job] = receipt, self.effects.now
        self._receiver.confirm(receipt)

    def _on_release(self, _: str, packet: Packet) -> None:
        release: pb.Release = packet.header
        job = release.job
        if job in self._unreleased:
            # What this user has saved is right, whatever became of the job afterwards.
            problem = self._unreleased[job][0].problem
            self._end(job, to_error(problem) if problem.text else None)
        elif self._wants(job) and release.problem.text:
            self._end(job, to_error(release.problem))
        else:
            self._demands.pop(job, None)
            self._receiver.forget(job)

    def _end(self, job: str, error: Error | None) -> None:
        self._receiver.forget(job)
        self._demands.pop(job, None)
        self._unreleased.pop(job, None)
        self._ended[job] = pb.Receipt(job=job, problem=to_problem(error) if error else None)
        self.effects.emit(Ended(job, self._unsuited.pop(job, error)))
