"""Decode for some users. A client, a gateway and a shared user all do that through this class."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from cachetools import FIFOCache

from codedcast.decoding.decoder import Decoder
from codedcast.decoding.stripes import StripeDecoder
from codedcast.errors import JobError
from codedcast.fields import Array
from codedcast.runtime.machine import Effects
from codedcast.wire import pb
from codedcast.wire.addresses import MASTER, WORKER
from codedcast.wire.arrays import pack_vector, unpack_vector
from codedcast.wire.packet import Packet
from codedcast.wire.problems import to_problem

_REMEMBERED_RECEIPTS = 1024


class Decoded(NamedTuple):
    """The end of one attempt at this receiver."""

    vectors: dict[int, Array]
    """By user, for those who passed every check."""
    receipt: pb.Receipt
    verdict: pb.Verdict


def _no_room(error: Exception) -> pb.Problem:
    """NumPy's own message gives an array's shape, which would tell how many users there are."""
    cause = f"on disk: {error.strerror}" if isinstance(error, OSError) else "in memory"
    return to_problem(JobError(f"the result does not fit {cause}"))


class Receiver:
    """The decoders of one node, by attempt. Its machine adds `messages` to its own."""

    def __init__(
        self,
        effects: Effects,
        wants: Callable[[str], bool],
        decoded: Callable[[Decoded], None],
        allocate: Callable[..., Any] = np.zeros,
    ) -> None:
        """`decoded` must pass the receipt to `confirm`, once the results are safe."""
        self._effects, self._wants, self._decoded = effects, wants, decoded
        self._allocate = allocate
        self._decoders: dict[int, Decoder] = {}
        self._receipts: FIFOCache[int, pb.Receipt | None] = FIFOCache(_REMEMBERED_RECEIPTS)
        self.messages: dict[tuple[str, type], Callable[[str, Packet], None]] = {
            (MASTER, pb.Decoding): self._on_decoding,
            (WORKER, pb.Chunk): self._on_chunk,
            (MASTER, pb.Recipes): self._on_chunk,
            (MASTER, pb.Verdict): self._on_verdict,
        }

    def jobs(self) -> set[str]:
        return {decoder.job for decoder in self._decoders.values()}

    def forget(self, job: str) -> None:
        self._decoders = {key: it for key, it in self._decoders.items() if it.job != job}

    def confirm(self, receipt: pb.Receipt) -> None:
        self._receipts[receipt.attempt] = receipt
        self._effects.send(MASTER, receipt, urgent=True)

    def _on_decoding(self, _: str, packet: Packet) -> None:
        decoding: pb.Decoding = packet.header
        known = decoding.attempt in self._decoders or decoding.attempt in self._receipts
        if known or not self._wants(decoding.job):
            return
        decoder = (StripeDecoder if decoding.terms else Decoder)(decoding, self._allocate)
        for attempt, older in list(self._decoders.items()):
            if older.job == decoder.job and np.isin(older.users, decoder.users).all():
                del self._decoders[attempt]
        self._decoders[decoding.attempt] = decoder

    def _on_chunk(self, _: str, packet: Packet) -> None:
        attempt = packet.header.attempt
        self._effects.meter.count("delivered_bytes", len(packet.payload))
        if decoder := self._decoders.get(attempt):
            try:
                self._effects.meter.count("deliveries", decoder.add(packet))
            except (MemoryError, OSError) as error:
                del self._decoders[attempt]
                self.confirm(pb.Receipt(job=decoder.job, attempt=attempt, problem=_no_room(error)))

    def _on_verdict(self, _: str, packet: Packet) -> None:
        verdict: pb.Verdict = packet.header
        receipt = pb.Receipt(job=verdict.job, attempt=verdict.attempt, serial=verdict.serial)
        decoder = self._decoders.get(verdict.attempt)
        if verdict.attempt in self._receipts:
            if confirmed := self._receipts[verdict.attempt]:
                self.confirm(confirmed)
            return
        if not self._wants(verdict.job):
            return
        if decoder and verdict.HasField("parts"):
            decoder.expect(unpack_vector(verdict.parts))
        if verdict.preview:
            # The sums may hold a stray chunk of another shape, which the last verdict deals with.
            with contextlib.suppress(MemoryError, ValueError):
                self._decoded(
                    Decoded(decoder.preview(verdict) if decoder else {}, receipt, verdict)
                )
            return
        if decoder is None:
            receipt.lacks_decoding = True
        elif len(lacking := decoder.lacking()):
            receipt.lacking.CopyFrom(pack_vector(lacking))
        else:
            self._finish(decoder, verdict, receipt)
            return
        self._effects.send(MASTER, receipt, urgent=True)

    def _finish(self, decoder: Decoder, verdict: pb.Verdict, receipt: pb.Receipt) -> None:
        del self._decoders[verdict.attempt]
        self._receipts[verdict.attempt] = None
        receipt.counts.CopyFrom(decoder.counts)
        clashed = decoder.clashed_users(unpack_vector(verdict.stamps))
        receipt.clashed.CopyFrom(pack_vector(clashed))
        passed = set(unpack_vector(verdict.users).tolist()) - set(clashed.tolist())
        vectors = {}
        try:
            for user, outcome in decoder.outcomes(verdict).items() if passed else ():
                if user in passed and isinstance(outcome, Exception):
                    receipt.failures[user].CopyFrom(to_problem(outcome))
                    if verdict.forms:  # Only private users have forms of their own.
                        receipt.failures[user].disclosure = pb.Problem.NOTHING
                elif user in passed and isinstance(outcome, np.ndarray):
                    vectors[user] = outcome
        except (MemoryError, OSError) as error:
            receipt.problem.CopyFrom(_no_room(error))
        except ValueError:
            receipt.problem.text = "the sums do not have the shape that the master gave"
        self._decoded(Decoded(vectors, receipt, verdict))
