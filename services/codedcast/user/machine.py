"""The logic of one user: answer invitations, get each result, and hand it to the program."""

import functools
import math
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from cachetools import FIFOCache

from codedcast.data.trees import expanded, rebuild
from codedcast.decoding.receiver import Decoded, Receiver
from codedcast.errors import Error, InputError, JobError
from codedcast.fields import Array
from codedcast.runtime.machine import Every, Machine, Tick
from codedcast.runtime.metrics import Meter
from codedcast.runtime.settings import Settings
from codedcast.storage.blobs import BlobStore, read
from codedcast.transport.base import LinkChanged
from codedcast.wire import pb
from codedcast.wire.addresses import GATEWAY, MASTER
from codedcast.wire.arrays import pack_vector
from codedcast.wire.packet import Packet
from codedcast.wire.problems import to_error, to_problem

_REMEMBERED_JOBS = 1024

T = TypeVar("T")
Answerer = Callable[[pb.Invitation], pb.Demand]


class UnsuitedWeightsError(Exception):
    """An `Answerer` has weights that are not elements of the job's field.

    A client that was told so could find a weight by trying fields of many sizes.
    """

    def __init__(self, cause: Error, stand_ins: pb.Matrix) -> None:
        """`stand_ins` are ones in the places of the weights."""
        self.cause, self.stand_ins = cause, stand_ins


@dataclass(frozen=True)
class Received:
    """One job's result for this user."""

    value: Any
    job: str
    label: str | None


class ChangeAnswerer(NamedTuple):
    """Use it for the jobs that are opened from now on. Earlier invitations may be on their way."""

    answerer: Answerer
    token: object


class Taken(NamedTuple):
    """The program has this job's result."""

    job: str


class Leave(NamedTuple):
    """Give the name up, so that another process can have it at once."""


class Admitted(NamedTuple):
    """The master knows this process, or with an error has refused it its name."""

    token: object
    error: Error | None = None


class HandOver(NamedTuple):
    """Give the program a job's result, or the reason that there is none."""

    job: str
    outcome: Received | Error


@dataclass
class _Part:
    """This user's part in one job, from its invitation until its release."""

    label: str | None
    demand: pb.Demand | None = None
    cause: Error | None = None
    """Why the demand does not suit the job. It may quote weights, so only this user learns it."""
    receipt: pb.Receipt | None = None
    """Set once the result has arrived and is safe."""
    arrived: float | None = None
    saved: Received | None = None


def _call_program(function: Callable[[Any], T], argument: object) -> T:
    """`sys.exit` and its like would end the background thread, and leave the job waiting."""
    try:
        return function(argument)
    except Exception:
        raise
    except BaseException as error:
        raise RuntimeError(f"it raised {error!r}") from error


class UserMachine(Machine):
    """One user's part in each of its jobs. Its `User` owns it.

    A shared user decodes for itself. A private one gets its finished result from a gateway.
    """

    def __init__(
        self,
        settings: Settings,
        meter: Meter,
        answerer: Answerer,
        save: Callable[[Received], object] | None,
        *,
        shared: bool,
    ) -> None:
        """Both callables run in the background. A result counts as taken once `save` returns."""
        super().__init__(settings, meter)
        self._answerer, self._save, self._shared = answerer, save, shared
        self._receiver = Receiver(self.effects, self._awaits, self._on_decoded)
        self._blobs = BlobStore()
        self.parts: dict[str, _Part] = {}
        self._ended: FIFOCache[str, pb.Receipt | pb.Demand] = FIFOCache(_REMEMBERED_JOBS)
        """What to answer if the master asks about a job again."""
        self._changes = [(1, ChangeAnswerer(answerer, None), math.inf)]
        """Those that wait for the master's answer, each with its serial and its time.

        The first stands for joining, which waits however long it takes.
        """
        self._serial, self._challenge, self._leaving = 1, 0, False
        self._heartbeat_timer = Every(self.effects, settings.heartbeat)
        self.events |= {
            Tick: self._on_tick,
            LinkChanged: lambda _: self._send_heartbeat(),
            ChangeAnswerer: self._on_change,
            Taken: self._on_taken,
            Leave: self._on_leave,
        }
        self.messages = (self._receiver.messages if shared else {}) | {
            (MASTER, pb.Admission): self._on_admission,
            (MASTER, pb.Invitation): self._on_invitation,
            (MASTER, pb.Release): self._on_release,
            (GATEWAY, pb.Pieces): self._on_pieces,
            (GATEWAY, pb.Delivery): self._on_delivery,
        }

    def _awaits(self, job: str) -> bool:
        return job in self.parts and self.parts[job].arrived is None

    def _on_tick(self, _: Tick) -> None:
        now, settings = self.effects.now, self.effects.settings
        if self._heartbeat_timer.is_due():
            self._send_heartbeat()
        # A master that is away can open no job, so a change need not wait long for it.
        overdue = [it for it, _, since in self._changes if now - since > settings.retry]
        self._apply_changes(max(overdue, default=0))
        for job, part in list(self.parts.items()):
            # Ending a part tells the master that it is done with, so a held result must wait.
            done = part.receipt and not part.receipt.held
            if done and now - (part.arrived or now) > settings.outage:
                self._end(job, None)

    def _send_heartbeat(self) -> None:
        if self.connected and not self._leaving:
            self._send_presence()
            for part in self.parts.values():
                if part.receipt:
                    self.effects.send(MASTER, part.receipt)

    def _send_presence(self) -> None:
        presence = pb.Presence(
            jobs=self.parts,
            shared=self._shared,
            serial=self._serial if self._changes else 0,
            challenge=self._challenge,
            leaving=self._leaving,
        )
        self.effects.send(MASTER, presence)

    def _on_change(self, change: ChangeAnswerer) -> None:
        self._serial += 1
        self._changes.append((self._serial, change, self.effects.now))
        self._send_presence()

    def _apply_changes(self, serial: int) -> None:
        while self._changes and self._changes[0][0] <= serial:
            _, change, _ = self._changes.pop(0)
            self._answerer = change.answerer
            self.effects.emit(Admitted(change.token))

    def _on_admission(self, _: str, packet: Packet) -> None:
        admission: pb.Admission = packet.header
        if admission.HasField("problem"):
            self._leaving = True
            self.effects.emit(Admitted(None, to_error(admission.problem)))
        elif admission.serial:
            self._apply_changes(admission.serial)
        elif not self._leaving:
            self._challenge = admission.challenge
            self._send_presence()

    def _on_leave(self, _: Leave) -> None:
        self._leaving = True
        self._send_presence()

    def _on_invitation(self, _: str, packet: Packet) -> None:
        invitation: pb.Invitation = packet.header
        job, part = invitation.job, self.parts.get(invitation.job)
        if job in self._ended:
            # A master that was long away may ask about a job that has ended for this user.
            self.effects.send(MASTER, self._ended[job])
        elif part and part.demand:
            self.effects.send(MASTER, part.demand)
        elif not part and invitation.answered:
            self.parts[job] = _Part(invitation.label or None)
            self._send_presence()
        elif not part:
            self.parts[job] = _Part(invitation.label or None)
            answer = functools.partial(_call_program, self._answerer, invitation)
            self.effects.compute(answer, functools.partial(self._on_answered, job))

    def _on_answered(self, job: str, outcome: Future[pb.Demand]) -> None:
        if part := self.parts.get(job):
            if error := outcome.exception():
                failed = InputError(f"the function that gives the demand failed: {error!r}")
                failed.__cause__ = error
                part.cause = error if isinstance(error, Error) else failed
                unsuited = InputError("its demand does not suit this job; the user has the cause")
                part.demand = pb.Demand(problem=to_problem(unsuited))
                if isinstance(error, UnsuitedWeightsError):
                    part.cause = error.cause
                    part.demand.weights.CopyFrom(error.stand_ins)
                    part.demand.problem.disclosure = pb.Problem.NOTHING
            else:
                part.demand = outcome.result()
            part.demand.job = job
            self.effects.send(MASTER, part.demand)

    def _on_pieces(self, _: str, packet: Packet) -> None:
        self.effects.meter.count("delivered_bytes", len(packet.payload))
        if self._awaits(packet.header.job):
            self._blobs.add(packet, self.effects.now)

    def _on_delivery(self, _: str, packet: Packet) -> None:
        delivery: pb.Delivery = packet.header
        receipt = pb.Receipt(job=delivery.job, serial=delivery.serial)
        if not self._awaits(delivery.job):
            return
        if delivery.key not in self._blobs:
            receipt.lacking.CopyFrom(pack_vector(np.zeros(1, int)))
            self.effects.send(MASTER, receipt)
            return
        data = read(self._blobs[delivery.key])
        vector = expanded(data, delivery.shape, delivery.dtype, delivery.structure)
        self._blobs.drop_job(delivery.job)
        self._on_arrival(receipt, vector, delivery.structure)

    def _on_decoded(self, decoded: Decoded) -> None:
        if decoded.vectors:
            (vector,) = decoded.vectors.values()
            self._on_arrival(decoded.receipt, vector, decoded.verdict.structure)
        else:
            self._receiver.confirm(decoded.receipt)

    def _on_arrival(self, receipt: pb.Receipt, vector: Array, structure: bytes) -> None:
        job, part, save = receipt.job, self.parts[receipt.job], self._save
        part.arrived = self.effects.now

        def prepare() -> Received:
            received = Received(rebuild(vector, structure), job, part.label)
            if save:
                _call_program(save, received)
            return received

        def confirm(outcome: Future[Received]) -> None:
            if error := outcome.exception():
                what = f"can't {'save' if save else 'rebuild'} the result"
                part.cause = JobError(f"{what}: {error}")
                # The error may quote the result, which is a private user's alone.
                told = part.cause if self._shared else JobError(f"{what}; the user has the cause")
                receipt.problem.CopyFrom(to_problem(told))
            elif save:
                part.saved = outcome.result()
            else:
                receipt.held = True
                self.effects.emit(HandOver(job, outcome.result()))
            part.receipt = receipt
            self.effects.send(MASTER, receipt)

        # Rebuilding a value may have to import its library, and saving it may be slow.
        self.effects.compute(prepare, confirm)

    def _on_taken(self, taken: Taken) -> None:
        if (part := self.parts.get(taken.job)) and part.receipt and part.receipt.held:
            receipt = pb.Receipt(job=taken.job)
            receipt.MergeFrom(part.receipt)
            receipt.held, part.receipt = False, receipt
            self.effects.send(MASTER, receipt)

    def _on_release(self, _: str, packet: Packet) -> None:
        release: pb.Release = packet.header
        part = self.parts.get(release.job)
        saving = part and part.arrived is not None and not part.receipt
        if release.job not in self._ended and not saving:
            self._end(release.job, release.problem if release.problem.text else None)

    def _end(self, job: str, problem: pb.Problem | None) -> None:
        part = self.parts.pop(job, None) or _Part(None)
        self._receiver.forget(job)
        self._blobs.drop_job(job)
        # A result that has arrived is right, whatever became of the job afterwards.
        declined = part.demand if part.demand and part.demand.declined else None
        if part.receipt or declined:
            problem = None
        if outcome := part.cause or (problem and to_error(problem)) or part.saved:
            self.effects.emit(HandOver(job, outcome))
        failure = part.receipt.problem if part.receipt else problem
        self._ended[job] = declined or pb.Receipt(
            job=job, problem=failure if failure and failure.text else None
        )
