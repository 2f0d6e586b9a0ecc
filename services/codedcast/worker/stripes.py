"""Keep the mixes of striped tasks, and send the stretches of them that the master grants."""

import bisect
import itertools
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from codedcast.data.trees import Structure
from codedcast.fields import REAL, Array, Mixes, parse_field
from codedcast.runtime.machine import Effects, Send
from codedcast.wire import chunks, pb
from codedcast.wire.addresses import MASTER
from codedcast.wire.arrays import pack_vector, unpack_vector
from codedcast.wire.packet import Packet


class _Mixes:
    """One task's mixes, in the chunks in which the task made them."""

    def __init__(self, assign: pb.Assign) -> None:
        self.job, self.work = assign.job, assign.mix
        self.field = parse_field(assign.mix.field)
        self.stamps: dict[int, int] = {}
        self.form = pb.Chunk()
        """The header of any chunk, which has the vector's dtype and length."""
        self.widths: list[chunks.Width] = []
        self._chunks: dict[int, list[tuple[int, Array]]] = {}

    @property
    def is_short(self) -> bool:
        size = self.form.length * np.dtype(self.form.dtype).itemsize
        return size <= self.work.holding.short_bytes

    def add(self, packet: Packet) -> None:
        header = self.form = packet.header
        mixes, stamps = unpack_vector(header.transmissions), unpack_vector(header.stamps)
        self.stamps.update(zip(mixes.tolist(), stamps.tolist(), strict=True))
        for mix, row in zip(mixes.tolist(), chunks.decode(packet, self.field), strict=True):
            self._chunks.setdefault(mix, []).append((header.start, row))

    def finish(self, mixed: pb.Mixed) -> None:
        self.widths = [chunks.Width(self.form.length, np.dtype(self.form.dtype))]
        if self.field is REAL and mixed.structure:
            structure = Structure.unpack(mixed.structure)
            dtypes = (np.promote_types(it, self.work.dtype or it) for it in structure.dtypes)
            self.widths = list(map(chunks.Width, structure.sizes, dtypes))

    def stretch(self, mix: int, start: int, stop: int) -> Array:
        own = self._chunks[mix]
        first = bisect.bisect(own, start, key=lambda it: it[0]) - 1
        later = itertools.takewhile(lambda it: it[0] < stop, own[first + 1 :])
        parts = [row[max(start - at, 0) : stop - at] for at, row in (own[first], *later)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


class HeldMixes:
    """The mixes that a worker holds for striped attempts, by task. Its machine owns it."""

    def __init__(self, effects: Effects) -> None:
        self._effects = effects
        self._tasks: dict[int, _Mixes] = {}

    def jobs(self) -> set[str]:
        return {it.job for it in self._tasks.values()}

    def awaits_grants(self) -> bool:
        return any(it.widths and not it.is_short for it in self._tasks.values())

    def drop(self, attempts: Collection[int], jobs: Collection[str]) -> None:
        self._tasks = {
            task: it
            for task, it in self._tasks.items()
            if it.work.attempt not in attempts and it.job not in jobs
        }

    def add(self, assign: pb.Assign, chunk: Packet) -> None:
        held = self._tasks.get(assign.task)
        if held is None or held.widths:
            held = self._tasks[assign.task] = _Mixes(assign)
        held.add(chunk)

    def finish(self, task: int, outcome: pb.Outcome, counts: pb.Counts) -> None:
        """The task has ended. If its vector is short, that is sent now and added to `counts`."""
        held, mixed = self._tasks.get(task), outcome.mixed
        if held is None or not mixed.HasField("stamps"):
            self._tasks.pop(task, None)
            return
        held.finish(mixed)
        if held.is_short:
            grant = held.work.holding.if_short
            counts.transmitted_bytes += self._send(held, grant, grant.parts, held.form.length)

    def on_grant(self, _: str, packet: Packet) -> None:
        grant: pb.Grant = packet.header
        served = pb.Served(job=grant.job, attempt=grant.attempt, serial=grant.serial)
        for (task, _, stop), group in itertools.groupby(
            grant.parts, lambda it: (it.task, it.stripe, it.stop)
        ):
            held, parts = self._tasks.get(task), list(group)
            if held and held.widths and all(held.stamps.get(it.mix) == it.stamp for it in parts):
                served.bytes += self._send(held, grant, parts, stop)
            else:
                served.lacking = True
        self._effects.send(MASTER, served)

    def _send(
        self, held: _Mixes, grant: pb.Grant, parts: Sequence[pb.Grant.Part], stop: int
    ) -> int:
        """Publish parts of one stripe, and return their bytes."""
        counts = pb.Counts()
        for audience, packet in _packets(held, parts, stop):
            if to := tuple(grant.audiences[audience].addresses):
                self._effects.emit(Send(to, packet))
                counts.transmitted_bytes += len(packet.payload)
        # In this worker's metrics, the last stripe of a vector stands for the whole transmission.
        if stop == held.form.length:
            counts.retransmissions = sum(it.repair and not it.spare for it in parts)
            counts.transmissions = sum(not (it.repair or it.spare) for it in parts)
        for field, amount in counts.ListFields():
            self._effects.meter.count(field.name, amount)
        return counts.transmitted_bytes


def _packets(
    held: _Mixes, parts: Sequence[pb.Grant.Part], stop: int
) -> Iterator[tuple[int, Packet]]:
    for audience, group in itertools.groupby(parts, lambda it: it.audience):
        own = list(group)
        mixes, start = [it.mix for it in own], own[0].start
        header = pb.Chunk(
            attempt=held.work.attempt,
            code=held.work.holding.code,
            stripe=own[0].stripe,
            transmissions=pack_vector(np.array(mixes, np.uint32)),
            stamps=pack_vector(np.array([held.stamps[mix] for mix in mixes], np.uint64)),
            dtype=held.form.dtype,
            length=held.form.length,
            start=start,
        )
        rows = [held.stretch(mix, start, stop) for mix in mixes]
        values = rows[0][None] if len(rows) == 1 else np.stack(rows)
        rounds = own[0].HasField("errors")
        errors = np.stack([unpack_vector(it.errors) for it in own]) if rounds else None
        encoder = chunks.ChunkEncoder(held.field, held.widths, rounds=rounds)
        yield audience, encoder.encode(header, Mixes(values), errors)
