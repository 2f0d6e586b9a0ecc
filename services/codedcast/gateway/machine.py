"""The gateway's logic: decode for private users, and send each its own result alone."""

from collections.abc import Iterator
from dataclasses import dataclass

from codedcast.data.trees import compacted
from codedcast.decoding.receiver import Decoded, Receiver
from codedcast.fields import Array
from codedcast.gateway.spilling import SpillingAllocator
from codedcast.release import __version__
from codedcast.runtime.machine import Every, Machine, Stream, Tick
from codedcast.runtime.metrics import Meter
from codedcast.runtime.settings import Settings
from codedcast.transport.base import LinkChanged
from codedcast.wire import pb
from codedcast.wire.addresses import MASTER
from codedcast.wire.arrays import unpack_vector
from codedcast.wire.blobs import Blob, content_key, pieces
from codedcast.wire.packet import Packet

DEFAULT_MEMORY = 1 << 30


@dataclass
class _Result:
    """One user's checked sum, kept until the master says that its job needs it no more."""

    vector: Array
    form: pb.Form
    key: bytes = b""


class GatewayMachine(Machine):
    """One gateway's sums and results, by users' numbers. The master says where each is to go."""

    def __init__(
        self,
        settings: Settings,
        meter: Meter,
        memory: int = DEFAULT_MEMORY,
        *,
        standby: bool = False,
    ) -> None:
        """Sums past `memory` bytes go to disk. A `standby` is used only while there is no other."""
        super().__init__(settings, meter)
        allocate = SpillingAllocator(memory, meter)
        self._receiver = Receiver(self.effects, lambda _: True, self._on_decoded, allocate)
        self.results: dict[str, dict[int, _Result]] = {}
        self._standby = standby
        self._heartbeat_timer = Every(self.effects, settings.heartbeat)
        self.events |= {Tick: self._on_tick, LinkChanged: lambda _: self._send_heartbeat()}
        self.messages = self._receiver.messages | {
            (MASTER, pb.Forward): self._on_forward,
            (MASTER, pb.Drop): self._on_drop,
        }

    def jobs(self) -> set[str]:
        return self.results.keys() | self._receiver.jobs()

    def _on_tick(self, _: Tick) -> None:
        if self._heartbeat_timer.is_due():
            self._send_heartbeat()

    def _send_heartbeat(self) -> None:
        if self.connected:
            jobs = sorted(self.jobs())
            heartbeat = pb.Heartbeat(release=__version__, jobs=jobs, standby=self._standby)
            self.effects.send(MASTER, heartbeat, urgent=True)

    def _on_decoded(self, decoded: Decoded) -> None:
        results = self.results.setdefault(decoded.receipt.job, {})
        verdict = decoded.verdict
        users, forms = (unpack_vector(part).tolist() for part in (verdict.users, verdict.form_of))
        form_of = dict(zip(users, forms, strict=True))
        for user, vector in decoded.vectors.items():
            results[user] = _Result(vector, verdict.forms[form_of[user]])
        self._receiver.confirm(decoded.receipt)

    def _on_forward(self, _: str, packet: Packet) -> None:
        job, targets = packet.header.job, packet.header.targets
        results = self.results.get(job, {})
        if missing := [target.user for target in targets if target.user not in results]:
            self.effects.send(MASTER, pb.Missing(job=job, users=missing))
        for target in targets:
            if result := results.get(target.user):
                self.effects.emit(Stream(target.address, self._packets(job, result, target)))

    def _packets(self, job: str, result: _Result, target: pb.Forward.Target) -> Iterator[Packet]:
        form, meter = result.form, self.effects.meter
        data = compacted(result.vector, form.dtype, form.structure).data
        result.key = result.key or content_key(data)
        if target.with_data:
            meter.count("forwarded_results")
            meter.count("forwarded_bytes", len(data))
            yield from pieces([Blob(result.key, data)], self.effects.settings.piece_bytes, job)
        delivery = pb.Delivery(
            job=job,
            serial=target.serial,
            key=result.key,
            dtype=form.dtype,
            shape=result.vector.shape,
            structure=form.structure,
        )
        yield Packet(delivery)

    def _on_drop(self, _: str, packet: Packet) -> None:
        for job in packet.header.jobs:
            self.results.pop(job, None)
            self._receiver.forget(job)
