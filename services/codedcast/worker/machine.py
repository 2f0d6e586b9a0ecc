"""The worker's logic: keep blobs, run what the master assigns, and say what it holds."""

import functools
import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cachetools import FIFOCache

from codedcast.errors import WorkerFaultError
from codedcast.release import __version__
from codedcast.runtime.machine import Every, Machine, Send, Tick
from codedcast.runtime.metrics import Meter
from codedcast.runtime.settings import Settings
from codedcast.storage.blobs import BlobStore
from codedcast.storage.datasets import DatasetSource
from codedcast.tasks.context import Emission, Progress, Run, files_in
from codedcast.tasks.inputs import reads_dataset
from codedcast.transport.base import LinkChanged
from codedcast.wire import pb
from codedcast.wire.addresses import MASTER, WORKER
from codedcast.wire.arrays import unpack_vector
from codedcast.wire.blobs import with_params
from codedcast.wire.chunks import width_of
from codedcast.wire.counts import add_counts
from codedcast.wire.packet import Buffer, Packet
from codedcast.wire.problems import to_problem
from codedcast.worker.datasets import OfferedDatasets
from codedcast.worker.outputs import CachedOutputs
from codedcast.worker.slots import SlotRequest, next_to_start
from codedcast.worker.stripes import HeldMixes

_REMEMBERED_OUTCOMES, _REMEMBERED_FAULTS = 64, 4096
_MOST_COMPARED = 32


class Stop(NamedTuple):
    """The action that ends a running task."""

    task: int


class Produced(NamedTuple):
    """A running task has made a packet."""

    task: int
    emission: Emission


class Leave(NamedTuple):
    """Take no more work. With `now`, hand back what is running too."""

    now: bool


@dataclass
class _Held:
    """A task that the machine has accepted, until it ends or is dropped."""

    assign: pb.Assign
    weights: Buffer
    keys: list[bytes]
    """Its inputs, then its params if it has any."""
    serial: int
    request: SlotRequest
    outputs: list[bytes]
    """The cached outputs that it has used or made, or may use if it has not started."""
    fetched: list[bytes]
    sent: pb.Counts = field(default_factory=pb.Counts)
    running: bool = False


class WorkerMachine(Machine):
    """One worker's tasks and blobs. Its service owns it for the life of the worker."""

    def __init__(
        self,
        settings: Settings,
        meter: Meter,
        store: BlobStore,
        functions: Sequence[pb.Function] | None,
        slots: int,
        datasets: Mapping[str, DatasetSource] | None = None,
        modules: Collection[str] | None = None,
        name: str = "",
    ) -> None:
        """With no `functions`, it runs its caller's. `modules` are those that its owner named."""
        super().__init__(settings, meter)
        self.tasks: dict[int, _Held] = {}
        self.describe: Callable[[pb.Heartbeat], None] = lambda _: None
        """Lets the service add what only it can measure."""
        self.progress_of: Callable[[int], Progress | None] = lambda _: None
        """The service gives the progress of each task that is running."""
        self._store, self._functions, self.slots = store, functions, slots
        self._outcomes: FIFOCache[int, Packet] = FIFOCache(_REMEMBERED_OUTCOMES)
        self._unstored: FIFOCache[bytes, pb.Problem] = FIFOCache(_REMEMBERED_FAULTS)
        """The blobs that could not be written, until a task has been refused for them."""
        self._cache = CachedOutputs(self.effects, store)
        self._datasets = OfferedDatasets(self.effects, datasets or {}, modules)
        self._heartbeat_timer = Every(self.effects, settings.heartbeat)
        self._name, self._leaving = name, False
        self.mixes = HeldMixes(self.effects)
        self.events |= {
            Tick: self._on_tick,
            LinkChanged: lambda _: self._send_heartbeat(),
            Produced: self._on_produced,
            Leave: self._on_leave,
        }
        self.messages = {
            (MASTER, pb.Assign): self._on_assign,
            (MASTER, pb.Survey): self._datasets.on_survey,
            (MASTER, pb.Drop): self._on_drop,
            (MASTER, pb.Grant): self.mixes.on_grant,
            (MASTER, pb.Trim): self._on_trim,
            (MASTER, pb.Pieces): self._on_pieces,
            (WORKER, pb.Pieces): self._on_pieces,
            (WORKER, pb.Need): self._cache.on_need,
            (WORKER, pb.Supplied): self._on_supplied,
        }

    def start(self) -> None:
        self._datasets.start()

    def _on_tick(self, _: Tick) -> None:
        if self._heartbeat_timer.is_due():
            self._send_heartbeat()
            self._maintain(lambda: self._store.tidy(self.effects.now, self._blobs_in_use()))
        self._cache.expire()
        self._start_waiting(None)

    def _blobs_in_use(self) -> list[list[bytes]]:
        return [keys for it in self.tasks.values() for keys in (it.keys, it.outputs)]

    def _maintain(self, work: Callable[[], None]) -> None:
        """A disk fault in this work harms no task, so it is only tried again later."""

        def done(outcome: Future[None]) -> None:
            _fault_of(outcome)

        self.effects.store(work, done)

    def _recover(self) -> None:
        self._maintain(lambda: self._store.recover(self._blobs_in_use()))

    def _send_heartbeat(self) -> None:
        if not self.connected:
            return
        heartbeat = pb.Heartbeat(
            release=__version__,
            name=self._name,
            functions=self._functions,
            runs_anything=self._functions is None,
            tasks=dict.fromkeys(self.tasks, 0),
            jobs=sorted({*self._store.jobs, *self.mixes.jobs()}),
            leaving=self._leaving,
            datasets=self._datasets.offers(),
        )
        for task in self.tasks:
            if progress := self.progress_of(task):
                heartbeat.tasks[task] = progress.finished
                if pace := progress.claims.pace():
                    heartbeat.paces[task].CopyFrom(pace)
        self.describe(heartbeat)
        # A leaving worker's list hands tasks back, so it must not overtake their outcomes.
        self.effects.send(MASTER, heartbeat, urgent=not self._leaving)

    def _on_pieces(self, sender: str, packet: Packet) -> None:
        header = packet.header

        def stored(outcome: Future[list[bytes]]) -> None:
            if fault := _fault_of(outcome):
                self._unstored.update(dict.fromkeys(header.keys, fault))
                self._recover()
            elif header.transmissions:
                held = dict(zip(header.keys, header.transmissions, strict=False))
                self.effects.meter.count("delivered_bytes", len(packet.payload))
                arrived = outcome.result()
                self.effects.meter.count("deliveries", sum(held.get(key, 0) for key in arrived))

        self._cache.hear(sender)
        self.effects.store(lambda: self._store.add(packet, self.effects.now), stored)

    def _on_supplied(self, sender: str, packet: Packet) -> None:
        self._cache.on_supplied(sender, packet.header)
        self._start_waiting()

    def _on_assign(self, _: str, packet: Packet) -> None:
        assign: pb.Assign = packet.header
        outcome = self._outcomes.get(assign.task)
        keys = with_params(() if reads_dataset(assign) else assign.inputs, assign)
        if held := self.tasks.get(assign.task):
            held.serial = max(held.serial, assign.serial)
        elif outcome and assign.serial <= outcome.header.serial:
            self.effects.emit(Send((MASTER,), outcome))
        elif self._leaving:
            self._send_heartbeat()
        elif assign.dataset and (refusal := self._datasets.refusal(assign)):
            refused = pb.Outcome(
                job=assign.job, task=assign.task, serial=assign.serial, problem=refusal
            )
            self.effects.send(MASTER, refused)
        elif lacking := self._store.lacking(keys, self.effects.now):
            self._ask_for(assign, lacking)
        else:
            if assign.WhichOneof("work") in ("shuffle", "reduce"):
                # Another job may have made the same blobs, and may end first.
                self._store.keep_for(assign.job, assign.inputs)
            request = SlotRequest(assign.task, assign.job, files_in(assign), self.effects.now)
            fetched = self._cache.ask(assign)
            outputs = [*self._cache.keys_for(assign), *fetched]
            self.tasks[assign.task] = _Held(
                assign, packet.payload, keys, assign.serial, request, outputs, fetched
            )
            self._start_waiting()

    def _ask_for(self, assign: pb.Assign, keys: list[bytes]) -> None:
        """Blobs that the disk has just refused are not asked for again. The task is refused."""
        about: dict[str, Any] = {"job": assign.job, "task": assign.task, "serial": assign.serial}
        if faults := [self._unstored.pop(key) for key in self._unstored.keys() & keys]:
            self.effects.send(MASTER, pb.Outcome(problem=faults[0], **about))
        else:
            self.effects.send(MASTER, pb.Need(keys=keys, **about))

    def _start_waiting(self, most: int | None = _MOST_COMPARED) -> None:
        """Only a tick compares all the waiting tasks, since there may be thousands."""
        started = [self._claim_of(it) for it in self.tasks.values() if it.running]
        queue = (it.request for it in self.tasks.values() if not it.running)
        ready = (it for it in queue if not self._cache.is_fetching(it.task))
        waiting = list(itertools.islice(ready, most))
        while request := next_to_start(waiting, started, self.slots, self.effects.now):
            waiting.remove(request)
            held = self.tasks[request.task]
            if lacking := list(itertools.filterfalse(self._store.__contains__, held.keys)):
                # Its files were lost from the disk while it waited.
                del self.tasks[request.task]
                self._ask_for(held.assign, lacking)
            else:
                held.running, held.request = True, request._replace(since=self.effects.now)
                started.append(held.request)
                self._run(held)

    def _claim_of(self, held: _Held) -> SlotRequest:
        """A task whose process is still starting is not yet long. More would only slow it."""
        may_call = not held.assign.HasField("shuffle")
        progress = self.progress_of(held.assign.task) if may_call else None
        if progress and not (progress.calls or progress.claims.pace()):
            held.request = held.request._replace(since=self.effects.now)
        return held.request

    def _run(self, held: _Held) -> None:
        store, assign = self._store, held.assign
        inputs = store.all_of(held.keys)
        if reads_dataset(assign):
            inputs[:0] = self._datasets.references(assign)
        params = inputs.pop() if assign.params else None
        outputs = self._cache.keys_for(assign)
        inputs += [store[key] if key else b"" for key in outputs]
        held.outputs = list(filter(None, outputs))
        self._cache.note(held.outputs)
        store.lacking(held.outputs, self.effects.now)  # This counts as a use of them.
        held.sent.transmitted_bytes += store.size_of(key for key in held.fetched if key in store)
        assign = self._datasets.with_own_seed(assign) if assign.dataset else assign
        self.effects.emit(Run(assign, held.weights, inputs, params))

    def _on_trim(self, _: str, packet: Packet) -> None:
        if progress := self.progress_of(packet.header.task):
            progress.claims.trim(packet.header.keep)
        self._send_heartbeat()

    def _on_drop(self, _: str, packet: Packet) -> None:
        jobs = set(packet.header.jobs)
        of_jobs = [task for task, held in self.tasks.items() if held.assign.job in jobs]
        self._drop([*packet.header.tasks, *of_jobs])
        self.mixes.drop(packet.header.attempts, jobs)
        for job in jobs:
            self._maintain(functools.partial(self._store.drop_job, job))

    def _drop(self, tasks: Sequence[int]) -> None:
        for task in tasks:
            if (held := self.tasks.pop(task, None)) and held.running:
                self.effects.emit(Stop(task))
        self._start_waiting()

    def _on_leave(self, event: Leave) -> None:
        self._leaving = True
        self._drop([task for task, held in self.tasks.items() if event.now or not held.running])
        self._send_heartbeat()

    def _on_produced(self, event: Produced) -> None:
        held = self.tasks.get(event.task)
        to, packet = event.emission
        if held is None:
            return
        if held.assign.mix.HasField("holding") and isinstance(packet.header, pb.Chunk):
            self.mixes.add(held.assign, packet)
            return
        if not to:
            self._keep(held, packet)
            return
        if event.emission.is_outcome:
            packet = self._conclude(held, packet.header)
        elif (finished := _transmissions_ended_by(packet)) is not None:
            kind = "retransmissions" if held.assign.repair else "transmissions"
            for name, amount in (kind, finished), ("transmitted_bytes", len(packet.payload)):
                setattr(held.sent, name, getattr(held.sent, name) + amount)
                self.effects.meter.count(name, amount)
        self.effects.emit(Send(to, packet))

    def _keep(self, held: _Held, packet: Packet) -> None:
        def stored(outcome: Future[list[bytes]]) -> None:
            if fault := _fault_of(outcome):
                self._recover()
                # A task can do without the cache, but not without the blobs of its own job.
                if packet.header.job and held.assign.task in self.tasks:
                    self.effects.emit(Stop(held.assign.task))
                    refusal = self._conclude(held, pb.Outcome(problem=fault))
                    self.effects.emit(Send((MASTER,), refusal))
            elif not packet.header.job:
                self._cache.note(packet.header.keys)
                held.outputs += packet.header.keys

        self.effects.store(lambda: self._store.add(packet, self.effects.now), stored)

    def _conclude(self, held: _Held, found: pb.Outcome) -> Packet:
        if found.problem.kind == pb.Problem.WORKER_FAULT:
            self._recover()
        outcome = pb.Outcome(job=held.assign.job, task=held.assign.task, serial=held.serial)
        outcome.MergeFrom(found)
        outcome.keys.extend(filter(self._store.__contains__, dict.fromkeys(held.outputs)))
        self.mixes.finish(outcome.task, outcome, held.sent)
        add_counts(outcome.counts, held.sent)
        self.effects.meter.count("evaluations", outcome.counts.evaluations)
        packet = self._outcomes[outcome.task] = Packet(outcome)
        del self.tasks[outcome.task]
        self._start_waiting()
        return packet


def _fault_of(outcome: Future[Any]) -> pb.Problem | None:
    try:
        outcome.result()
    except OSError as error:
        return to_problem(WorkerFaultError(f"the worker can't write to its disk: {error}"))
    return None


def _transmissions_ended_by(packet: Packet) -> int | None:
    """None for a packet that is no part of any transmission."""
    header, size = packet.header, len(packet.payload)
    if isinstance(header, pb.Chunk):
        count = len(unpack_vector(header.transmissions))
        return count if header.start + width_of(packet, count) == header.length else 0
    if not header.transmissions:
        return None
    return sum(header.transmissions) if header.offset + size == sum(header.sizes) else 0
