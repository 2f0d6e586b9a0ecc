"""Add the chunks that a receiver hears into its users' running sums."""

import copy
import functools
import itertools

import numpy as np

from codedcast.decoding.finishing import finish
from codedcast.errors import InputError
from codedcast.fields import Allocate, Array, Mixes, Sums, parse_field
from codedcast.wire import pb
from codedcast.wire.arrays import unpack_matrix, unpack_vector
from codedcast.wire.chunks import read_segments
from codedcast.wire.packet import MalformedError, Packet
from codedcast.wire.parts import MOST_CUTS, is_part, whole_of


class Decoder:
    """The running sums of one receiver's users in one attempt, and which chunks they hold.

    The receiver owns it from the `Decoding` to the `Verdict`. Adding a chunk twice changes nothing.
    """

    def __init__(self, decoding: pb.Decoding, allocate: Allocate = np.zeros) -> None:
        self._allocate = allocate
        self.job = decoding.job
        self.users = unpack_vector(decoding.users)
        self.counts = pb.Counts()
        self._field = parse_field(decoding.field)
        self._transmissions = unpack_vector(decoding.transmissions)
        self._weights = unpack_matrix(decoding.weights)
        self._listeners = np.diff(self._weights.indptr)
        count = len(self._transmissions)
        self._whole = np.arange(count)
        """For each row, that of its transmission. Further parts of those get rows as they come."""
        self._parts: dict[int, int] = {}
        self._expected = self._whole
        """The row of each of the verdict's stamps."""
        self._seen: dict[int, Array] = {}
        """For each chunk's start, the transmissions whose chunk has been added."""
        self._received = np.zeros(count, np.int64)
        self._begun, self._clashed = np.zeros((2, count), bool)
        self._stamps = np.zeros(count, np.uint64)
        self._form = ("", 0)
        self._sums: Sums | None = None

    def add(self, packet: Packet) -> int:
        """Add a `Chunk`, and return the deliveries that it completes."""
        chunk: pb.Chunk = packet.header
        try:
            rows = self._rows_of(unpack_vector(chunk.transmissions))
            stamps = unpack_vector(chunk.stamps).reshape(len(rows))
        except (TypeError, ValueError) as error:
            raise MalformedError("a chunk can't be read") from error
        segments = read_segments(packet, self._field, len(rows))
        width = sum(values.shape[1] for values, _ in segments)
        if chunk.start + width > chunk.length:
            raise MalformedError("a chunk reaches past its transmission's end")
        self.counts.delivered_bytes += len(packet.payload)
        sums = self._sums or self._begin(chunk)
        if (chunk.dtype, chunk.length) != self._form:
            self._clashed[rows] = True
            return 0
        if chunk.start not in self._seen:
            self._seen[chunk.start] = np.zeros(len(self._whole), bool)
        seen = self._seen[chunk.start]
        fresh = ~seen[rows]
        if not fresh.all():
            rows, stamps = rows[fresh], stamps[fresh]
            segments = [segment.part(fresh) for segment in segments]
        # Chunks from two runs of a random subfunction do not belong in one sum.
        self._clashed[rows] |= self._begun[rows] & (self._stamps[rows] != stamps)
        if len(rows) and width:
            self._add_segments(sums, rows, chunk.start, segments)
        seen[rows] = self._begun[rows] = True
        self._stamps[rows] = stamps
        self._received[rows] += width
        deliveries = int(
            self._listeners[self._whole[rows]] @ (self._received[rows] == chunk.length)
        )
        self.counts.deliveries += deliveries
        return deliveries

    def _add_segments(self, sums: Sums, rows: Array, start: int, segments: list[Mixes]) -> None:
        users, weights = self._weights.block(self._whole[rows])
        for mixes in segments:
            own = weights if mixes.scales is None else self._field.scaled(weights.T, mixes.scales).T
            sums.add_mixes(users, start, own, mixes)
            start += mixes.values.shape[1]

    def _rows_of(self, numbers: Array) -> Array:
        wanted = whole_of(numbers)
        rows = np.searchsorted(self._transmissions, wanted)
        if rows.max() >= len(self._transmissions) or (self._transmissions[rows] != wanted).any():
            raise MalformedError("a transmission reached a user that it is not for")
        if len(parts := np.flatnonzero(is_part(numbers))):
            rows[parts] = self._rows_of_parts(numbers[parts].tolist(), rows[parts].tolist())
        return rows

    def _rows_of_parts(self, parts: list[int], wholes: list[int]) -> list[int]:
        new = {
            part: row for part, row in zip(parts, wholes, strict=True) if part not in self._parts
        }
        if new:
            self._parts.update(zip(new, itertools.count(len(self._whole))))
            self._whole = np.append(self._whole, list(new.values()))
            grown = functools.partial(np.pad, pad_width=(0, len(new)))
            self._received, self._begun, self._clashed, self._stamps = map(
                grown, (self._received, self._begun, self._clashed, self._stamps)
            )
            self._seen = {start: grown(seen) for start, seen in self._seen.items()}
        return [self._parts[part] for part in parts]

    def expect(self, parts: Array) -> None:
        """The verdict says that some transmissions have these further parts."""
        self._expected = np.append(np.arange(len(self._transmissions)), self._rows_of(parts))

    def _begin(self, chunk: pb.Chunk) -> Sums:
        terms = int(np.bincount(self._weights.indices).max()) + MOST_CUTS
        dtype = np.dtype(chunk.dtype)
        self._sums = self._field.sums(len(self.users), chunk.length, dtype, terms, self._allocate)
        self._form = chunk.dtype, chunk.length
        return self._sums

    def lacking(self) -> Array:
        whole = self._begun & (self._received == self._form[1])
        numbers = np.append(self._transmissions, np.fromiter(self._parts, np.int64))
        return np.asarray(numbers[self._expected][~(whole | self._clashed)[self._expected]])

    def clashed_users(self, checked_stamps: Array) -> Array:
        """Those who heard other evaluations than the ones that the master has checked."""
        sound = np.zeros(len(self._whole), bool)
        sound[self._expected] = self._stamps[self._expected] == checked_stamps
        clashed = np.zeros(len(self._transmissions), bool)
        clashed[self._whole[self._clashed | ~sound]] = True
        listeners = self._weights.indices[np.repeat(clashed, self._listeners)]
        return np.asarray(self.users[np.unique(listeners)])

    def preview(self, verdict: pb.Verdict) -> dict[int, Array]:
        """The results of those of the verdict's users who have all their mixes. The sums stay."""
        twin = copy.copy(self)
        twin._sums = copy.deepcopy(self._sums, {id(self._field): self._field})
        twin._clashed = self._clashed | ~self._begun | (self._received != self._form[1])
        users = np.setdiff1d(
            unpack_vector(verdict.users), twin.clashed_users(unpack_vector(verdict.stamps))
        )
        outcomes = twin.outcomes(verdict)
        found = ((user, outcomes[user]) for user in users.tolist())
        return {user: value.copy() for user, value in found if isinstance(value, np.ndarray)}

    def outcomes(self, verdict: pb.Verdict) -> dict[int, Array | InputError]:
        """Each user's result, or the error that is that user's alone. This uses up the sums."""
        shape = len(self.users), *verdict.shape
        sums, self._sums = self._sums, None
        overflows = sums.overflows() if sums else {}
        total = self._field.result(sums.total()) if sums else np.zeros(shape, verdict.dtype)
        results = total.reshape(shape)
        if sums:
            finish(total, np.searchsorted(self.users, unpack_vector(verdict.users)), verdict)
        return {
            user: _overflow(overflows[row]) if row in overflows else results[row, ...]
            for row, user in enumerate(self.users.tolist())
        }


def _overflow(element: int) -> InputError:
    return InputError(
        f"element {element} of a result does not fit int64; "
        'scale the weights down, or use field="real"'
    )
