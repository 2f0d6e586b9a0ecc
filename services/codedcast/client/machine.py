"""The client's logic: open jobs, upload what the master lacks, and collect the results."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from codedcast.client.consistency import UsedOutputs
from codedcast.data.trees import rebuild
from codedcast.decoding.receiver import Decoded, Receiver
from codedcast.errors import Error, JobError, JobTimeoutError
from codedcast.runtime.machine import Every, Machine, Retry, Send, Stream, Tick
from codedcast.runtime.metrics import Meter
from codedcast.runtime.settings import Settings
from codedcast.storage.blobs import BlobStore, read
from codedcast.transport.base import AlarmError, LinkChanged
from codedcast.wire import pb
from codedcast.wire.addresses import MASTER, WORKER
from codedcast.wire.arrays import pack_vector
from codedcast.wire.blobs import Blob, Streamed, pieces
from codedcast.wire.counts import add_counts
from codedcast.wire.packet import Buffer, Packet
from codedcast.wire.problems import to_error, to_problem

_MOST_UPLOADS = 40

Question = pb.Query | pb.Cancel | pb.ChangeMember
Answer = pb.Status | pb.Overview | pb.MemberChanged


class Submit(NamedTuple):
    """Open a job, and upload whichever of its blobs the master lacks."""

    spec: pb.Open
    blobs: Mapping[bytes, Buffer | Streamed]
    weights: Buffer


class Ask(NamedTuple):
    """Repeat a question to the master until it is answered."""

    token: object
    question: Question


class Answered(NamedTuple):
    """The end of the `Ask` that had this token."""

    token: object
    answer: Answer | Error


class Updated(NamedTuple):
    """The master has said how a job stands."""

    status: pb.Status


class Arrived(NamedTuple):
    """Some users' results have passed their checks."""

    job: str
    results: dict[int, Any]


class Finished(NamedTuple):
    """A job has ended. With an error, the results are those that had arrived."""

    job: str
    results: dict[int, Any]
    """Users' arrays, or partitions' blobs."""
    report: pb.Report
    error: Error | None = None


@dataclass
class _Pending:
    """One job, from its `Submit` until it has finished."""

    opening: Packet
    blobs: Mapping[bytes, Buffer | Streamed]
    retry: Retry
    since: float
    progressed: float
    """When the master last had the job, or took a part of its upload."""
    accepted: bool = False
    used: UsedOutputs = field(default_factory=UsedOutputs)
    results: dict[int, Any] = field(default_factory=dict)
    previews: dict[int, Any] = field(default_factory=dict)
    """Values that came before their attempt had ended. Its own results take their place."""
    received: pb.Counts = field(default_factory=pb.Counts)

    def amend(self, changes: pb.Open) -> None:
        spec = pb.Open()
        spec.CopyFrom(self.opening.header)
        spec.MergeFrom(changes)
        self.opening = Packet(spec, self.opening.payload)

    def pin(self, report: pb.Report) -> None:
        """A restarted master must go on with the same files, and the same function."""
        spec = self.opening.header
        versions = [function.version for function in spec.functions]
        if report.dataset_digest != spec.dataset_digest or report.versions not in ([], versions):
            self.amend(pb.Open(dataset_digest=report.dataset_digest))
            functions = self.opening.header.functions
            for function, version in zip(functions, report.versions, strict=False):
                function.version = version


def _answers(answer: Answer, question: Question) -> bool:
    match question, answer:
        case pb.Query(jobs=jobs), pb.Overview():
            return not jobs
        case pb.Query(jobs=jobs), pb.Status(job=job):
            return "".join(jobs) == job
        case pb.Cancel(job=cancelled, opening=opening), pb.Status(job=job, state=state):
            live = (pb.Status.WAITING, pb.Status.RUNNING)
            unheard = (pb.Status.UNKNOWN,) if opening else ()
            return cancelled == job and state not in live + unheard
        case pb.ChangeMember(serial=asked), pb.MemberChanged(serial=answered):
            return asked == answered
    return False


class ClientMachine(Machine):
    """The jobs and the unanswered questions of one `Cluster`."""

    def __init__(self, settings: Settings, meter: Meter) -> None:
        super().__init__(settings, meter)
        self.jobs: dict[str, _Pending] = {}
        self._questions: list[tuple[Ask, float]] = []
        self._receiver = Receiver(self.effects, self.jobs.__contains__, self._on_decoded)
        self._outputs = BlobStore()
        self._heartbeat_timer = Every(self.effects, settings.heartbeat / 2)
        self._master_heard = 0.0
        self._problem: Error | None = None
        self.events |= {
            Submit: self._on_submit,
            Ask: self._on_ask,
            Tick: self._on_tick,
            LinkChanged: self._on_link,
        }
        self.messages = self._receiver.messages | {
            (MASTER, pb.Need): self._on_need,
            (MASTER, pb.Status): self._on_status,
            (MASTER, pb.Overview): lambda _, packet: self._answer(packet.header),
            (MASTER, pb.MemberChanged): lambda _, packet: self._answer(packet.header),
            (MASTER, pb.Outputs): self._on_outputs,
            (WORKER, pb.Pieces): self._on_pieces,
        }

    def _on_link(self, event: LinkChanged) -> None:
        self._problem = event.problem

    def _on_submit(self, event: Submit) -> None:
        opening = Packet(event.spec, event.weights)
        now = self.effects.now
        pending = _Pending(opening, event.blobs, Retry(self.effects), now, now)
        self.jobs[event.spec.job] = pending
        self.effects.emit(Send((MASTER,), opening))

    def _on_ask(self, event: Ask) -> None:
        self._questions.append((event, self.effects.now))
        if isinstance(event.question, pb.Cancel) and event.question.opening:
            self._forget(event.question.job)
        self.effects.send(MASTER, event.question, urgent=True)

    def _on_tick(self, _: Tick) -> None:
        if not self._heartbeat_timer.is_due():
            return
        settings, now = self.effects.settings, self.effects.now
        silence = self._problem or JobError("the master does not answer; is it running?")
        # An alarm ends when the broker has caught up, so even a new job waits it out.
        first = settings.outage if isinstance(silence, AlarmError) else settings.first_answer
        for job, pending in list(self.jobs.items()):
            longest = settings.outage if pending.accepted else first
            timeout = pending.opening.header.timeout
            if now - max(self._master_heard, pending.since) > longest:
                self._give_up(job, silence)
            elif (
                timeout and not pending.accepted and now - pending.since > timeout + settings.retry
            ):
                # The margin lets a master that does have the job say so.
                text = f"the job timed out after {timeout:g} s, before the master had taken it"
                self._give_up(job, JobTimeoutError(text))
        for asked in list(self._questions):
            ask, since = asked
            if now - since > (first if ask.token else settings.outage):
                self._questions.remove(asked)
                self.effects.emit(Answered(ask.token, silence))
            elif self.connected:
                self.effects.send(MASTER, ask.question, urgent=True)
        if self.jobs and self.connected:
            self.effects.send(MASTER, pb.Query(jobs=self.jobs), urgent=True)

    def _give_up(self, job: str, error: Error) -> None:
        pending = self.jobs[job]
        self._finish(job, pb.Report(), error)
        # A job of user services that the master has taken goes on without its client.
        if not (pending.accepted and pending.opening.header.linear.users):
            self._on_ask(Ask(None, pb.Cancel(job=job, opening=True)))

    def _on_need(self, _: str, packet: Packet) -> None:
        need: pb.Need = packet.header
        pending = self.jobs.get(need.job)
        if pending is None or not (need.lost or need.serial == pending.opening.header.serial):
            return
        if need.serial >= _MOST_UPLOADS:
            self._give_up(need.job, JobError("the master can't keep this job's files"))
            return
        if not need.lost:
            pending.amend(pb.Open(serial=need.serial + 1))
            pending.retry.reset()
        self.effects.emit(Stream(MASTER, self._upload(need, pending)))

    def _upload(self, need: pb.Need, pending: _Pending) -> Iterator[Packet]:
        blobs = (Blob(key, pending.blobs[key]) for key in need.keys)
        try:
            for packet in pieces(blobs, self.effects.settings.piece_bytes):
                if need.job not in self.jobs:
                    return
                pending.progressed = self.effects.now
                yield packet
        except Error as error:  # A file on the caller's disk has changed or gone.
            if need.job in self.jobs:
                self._give_up(need.job, error)
        if need.job in self.jobs and not need.lost:
            yield pending.opening

    def _on_status(self, _: str, packet: Packet) -> None:
        status: pb.Status = packet.header
        self._master_heard = self.effects.now
        self._answer(status)
        pending = self.jobs.get(status.job)
        if pending is None:
            return
        if status.state == pb.Status.UNKNOWN:
            # The Open was lost, or is still on its way, or the master has been restarted.
            if self.effects.now - pending.progressed > 2 * self.effects.settings.outage:
                self._give_up(status.job, JobError("the job does not get through to the master"))
            elif pending.retry.is_due():
                if pending.accepted or pending.results:
                    pending.amend(pb.Open(resumed=True))
                self.effects.emit(Send((MASTER,), pending.opening))
            return
        pending.progressed = self.effects.now
        if status.listing:
            return
        pending.pin(status.report)
        pending.accepted = True
        self.effects.emit(Updated(status))
        if status.HasField("problem"):
            self._finish(status.job, status.report, to_error(status.problem))
        elif status.state == pb.Status.DONE:
            self._finish(status.job, status.report)

    def _answer(self, answer: Answer) -> None:
        for asked in list(self._questions):
            token, question = asked[0]
            if _answers(answer, question):
                self._questions.remove(asked)
                if isinstance(answer, pb.MemberChanged) and answer.HasField("problem"):
                    self.effects.emit(Answered(token, to_error(answer.problem)))
                else:
                    self.effects.emit(Answered(token, answer))

    def _on_decoded(self, decoded: Decoded) -> None:
        receipt = decoded.receipt
        pending = self.jobs[receipt.job]
        try:
            pending.used.add(pending.opening, decoded.verdict, decoded.vectors)
            fresh = {
                user: rebuild(vector, decoded.verdict.structure)
                for user, vector in decoded.vectors.items()
                if user not in pending.results
            }
        except Error as error:  # The outputs have changed, or their library is not installed.
            self._finish(receipt.job, decoded.verdict.report, error)
            cancel = pb.Cancel(job=receipt.job, opening=True, problem=to_problem(error))
            self._on_ask(Ask(None, cancel))
            return
        pending.pin(decoded.verdict.report)
        unseen = {user: value for user, value in fresh.items() if user not in pending.previews}
        self.effects.emit(Arrived(receipt.job, unseen))
        if decoded.verdict.preview:
            pending.previews |= unseen
            return
        pending.results |= fresh
        self._receiver.confirm(receipt)
        add_counts(pending.received, receipt.counts)
        if len(pending.results) == pending.opening.header.linear.demands.rows:
            report = pb.Report()
            report.CopyFrom(decoded.verdict.report)
            report.counts.deliveries = pending.received.deliveries
            report.counts.delivered_bytes = pending.received.delivered_bytes
            self._finish(receipt.job, report)

    def _on_pieces(self, _: str, packet: Packet) -> None:
        if packet.header.job in self.jobs:
            self._outputs.add(packet, self.effects.now)

    def _on_outputs(self, _: str, packet: Packet) -> None:
        outputs: pb.Outputs = packet.header
        receipt = pb.Receipt(job=outputs.job, attempt=outputs.attempt, serial=outputs.serial)
        if pending := self.jobs.get(outputs.job):
            if lacking := [at for at, key in enumerate(outputs.keys) if key not in self._outputs]:
                receipt.lacking.CopyFrom(pack_vector(np.array(lacking)))
            else:
                pending.results = dict(enumerate(read(self._outputs[it]) for it in outputs.keys))
        self.effects.send(MASTER, receipt, urgent=True)
        if pending and pending.results:
            self._finish(outputs.job, outputs.report)

    def _finish(self, job: str, report: pb.Report, error: Error | None = None) -> None:
        pending = self.jobs[job]
        results = pending.previews | pending.results if error else pending.results
        self.effects.emit(Finished(job, results, report, error))
        self._forget(job)

    def _forget(self, job: str) -> None:
        self.jobs.pop(job, None)
        self._receiver.forget(job)
        self._outputs.drop_job(job)
