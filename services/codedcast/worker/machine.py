"""The worker's logic: keep blobs, run what the master assigns, and say what it holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from codedcast.release import __version__
from codedcast.runtime.machine import Every, Machine, Recent, Send, Tick
from codedcast.runtime.metrics import Meter
from codedcast.runtime.settings import Settings
from codedcast.storage.blobs import BlobStore
from codedcast.tasks.order import Emission, Progress, Run
from codedcast.transport.base import LinkChanged
from codedcast.wire import pb
from codedcast.wire.addresses import MASTER, WORKER
from codedcast.wire.arrays import unpack_vector
from codedcast.wire.blobs import with_params
from codedcast.wire.counts import add_counts
from codedcast.wire.packet import Buffer, Packet

_REMEMBERED_OUTCOMES = 64


class Stop(NamedTuple):
    task: int


class Produced(NamedTuple):
    task: int
    emission: Emission


class Leave(NamedTuple):
    """Take no more work. With `now`, hand back what is running too."""

    now: bool


@dataclass
class _Held:
    assign: pb.Assign
    weights: Buffer
    keys: list[bytes]
    """Its inputs, then its params if it has any."""
    serial: int
    sent: pb.Counts
    running: bool = False


class WorkerMachine(Machine):
    def __init__(
        self,
        settings: Settings,
        meter: Meter,
        store: BlobStore,
        functions: Sequence[pb.Function] | None,
        slots: int,
    ) -> None:
        """With `functions` None, the worker shares its caller's."""
        super().__init__(settings, meter)
        self.tasks: dict[int, _Held] = {}
        self.describe: Callable[[pb.Heartbeat], None] = lambda _: None
        """Lets the service add what only it can measure."""
        self.progress_of: Callable[[int], Progress | None] = lambda _: None
        """The service gives the progress of each task that is running."""
        self._store, self._functions, self._slots = store, functions, slots
        self._outcomes: Recent[int, Packet] = Recent(_REMEMBERED_OUTCOMES)
        self._pulse = Every(self.effects, settings.heartbeat)
        self._leaving = False
        self.events |= {
            Tick: self._on_tick,
            LinkChanged: lambda _: self._beat(),
            Produced: self._on_produced,
            Leave: self._on_leave,
        }
        self.messages = {
            (MASTER, pb.Assign): self._on_assign,
            (MASTER, pb.Drop): self._on_drop,
            (MASTER, pb.Trim): self._on_trim,
            (MASTER, pb.Pieces): self._on_pieces,
            (WORKER, pb.Pieces): self._on_pieces,
        }

    def _on_tick(self, _: Tick) -> None:
        if self._pulse.is_due():
            self._beat()
            self._store.tidy(self.effects.now, (it.keys for it in self.tasks.values()))

    def _beat(self) -> None:
        if not self.connected:
            return
        heartbeat = pb.Heartbeat(
            release=__version__,
            functions=self._functions,
            runs_anything=self._functions is None,
            tasks=dict.fromkeys(self.tasks, 0),
            jobs=self._store.jobs,
            leaving=self._leaving,
        )
        for task in self.tasks:
            if progress := self.progress_of(task):
                heartbeat.tasks[task] = progress.finished
                if pace := progress.claims.pace():
                    heartbeat.paces[task].CopyFrom(pace)
        self.describe(heartbeat)
        # A leaving worker's list hands tasks back, so it must not overtake their outcomes.
        self.effects.send(MASTER, heartbeat, urgent=not self._leaving)

    def _on_pieces(self, _: str, packet: Packet) -> None:
        header, arrived = packet.header, self._store.add(packet, self.effects.now)
        if header.transmissions:
            held = dict(zip(header.keys, header.transmissions, strict=False))
            self.effects.meter.count("delivered_bytes", len(packet.payload))
            self.effects.meter.count("deliveries", sum(held.get(key, 0) for key in arrived))

    def _on_assign(self, _: str, packet: Packet) -> None:
        assign: pb.Assign = packet.header
        outcome = self._outcomes.get(assign.task)
        keys = with_params(assign.inputs, assign)
        if held := self.tasks.get(assign.task):
            held.serial = max(held.serial, assign.serial)
        elif outcome and assign.serial <= outcome.header.serial:
            self.effects.emit(Send((MASTER,), outcome))
        elif self._leaving:
            self._beat()
        elif lacking := self._store.lacking(keys, self.effects.now):
            need = pb.Need(job=assign.job, task=assign.task, serial=assign.serial, keys=lacking)
            self.effects.send(MASTER, need)
        else:
            if assign.WhichOneof("work") in ("shuffle", "reduce"):
                # Another job may have made the same blobs, and may end first.
                self._store.keep_for(assign.job, assign.inputs)
            self.tasks[assign.task] = _Held(
                assign, packet.payload, keys, assign.serial, pb.Counts()
            )
            self._start_waiting()

    def _start_waiting(self) -> None:
        for held in list(self.tasks.values())[: self._slots]:
            if not held.running:
                held.running = True
                inputs = self._store.all_of(held.keys)
                params = inputs.pop() if held.assign.params else None
                self.effects.emit(Run(held.assign, held.weights, inputs, params))

    def _on_trim(self, _: str, packet: Packet) -> None:
        if progress := self.progress_of(packet.header.task):
            progress.claims.trim(packet.header.keep)
        self._beat()

    def _on_drop(self, _: str, packet: Packet) -> None:
        jobs = set(packet.header.jobs)
        of_jobs = [task for task, held in self.tasks.items() if held.assign.job in jobs]
        self._drop([*packet.header.tasks, *of_jobs])
        for job in jobs:
            self._store.drop_job(job)

    def _drop(self, tasks: Sequence[int]) -> None:
        for task in tasks:
            if (held := self.tasks.pop(task, None)) and held.running:
                self.effects.emit(Stop(task))
        self._start_waiting()

    def _on_leave(self, event: Leave) -> None:
        self._leaving = True
        self._drop([task for task, held in self.tasks.items() if event.now or not held.running])
        self._beat()

    def _on_produced(self, event: Produced) -> None:
        held = self.tasks.get(event.task)
        to, packet = event.emission
        if held is None:
            return
        if not to:
            self._store.add(packet, self.effects.now)
            return
        if event.emission.is_outcome:
            packet = self._conclude(held, packet.header)
        elif (finished := _transmissions_ended_by(packet)) is not None:
            kind = "retransmissions" if held.assign.repair else "transmissions"
            for name, amount in (kind, finished), ("transmitted_bytes", len(packet.payload)):
                setattr(held.sent, name, getattr(held.sent, name) + amount)
                self.effects.meter.count(name, amount)
        self.effects.emit(Send(to, packet))

    def _conclude(self, held: _Held, found: pb.Outcome) -> Packet:
        outcome = pb.Outcome(job=held.assign.job, task=held.assign.task, serial=held.serial)
        outcome.MergeFrom(found)
        add_counts(outcome.counts, held.sent)
        self.effects.meter.count("evaluations", outcome.counts.evaluations)
        packet = self._outcomes[outcome.task] = Packet(outcome)
        del self.tasks[outcome.task]
        self._start_waiting()
        return packet


def _transmissions_ended_by(packet: Packet) -> int | None:
    """None for a packet that is no part of any transmission."""
    header, size = packet.header, len(packet.payload)
    if isinstance(header, pb.Chunk):
        count = len(unpack_vector(header.transmissions))
        width = size // count // np.dtype(header.dtype).itemsize
        return count if header.start + width == header.length else 0
    if not header.transmissions:
        return None
    return sum(header.transmissions) if header.offset + size == sum(header.sizes) else 0
