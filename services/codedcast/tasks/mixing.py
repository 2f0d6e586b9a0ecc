"""Mix outputs into transmissions. Each is sent as soon as its last input has been evaluated."""

import itertools
from collections.abc import Callable, Generator, Iterator

import numpy as np

from codedcast.data.trees import MismatchError, MustWidenError
from codedcast.fields import Array, Mixes, Sums, parse_field
from codedcast.tasks.context import Emission, Emissions, TaskContext
from codedcast.tasks.outputs import Outputs
from codedcast.tasks.rounding import Allowances
from codedcast.wire import pb
from codedcast.wire.arrays import pack_vector, unpack_matrix, unpack_vector

# Mixing several transmissions at once reads the outputs fewer times.
_CHUNKS_AT_ONCE = 16


def mix(context: TaskContext) -> Emissions:
    try:
        return pb.Outcome(mixed=(yield from _Mixer(context).run()))
    except MustWidenError as error:
        return pb.Outcome(mixed=pb.Mixed(dtype=error.dtype.str, must_widen=True))
    except MismatchError as error:
        # Only the master knows the files' names.
        return pb.Outcome(mixed=pb.Mixed(mismatch=str(error), mismatch_at=error.position))


class _Mixer:
    """One task's transmissions, and the running sums of those that span several blocks."""

    def __init__(self, context: TaskContext) -> None:
        work = self._work = context.assign.mix
        self._chunk_bytes = context.assign.chunk_bytes
        self._field = parse_field(work.field)
        self._weights = unpack_matrix(work.weights, context.weights)
        self._ids = unpack_vector(work.transmissions)
        self._audience_of = unpack_vector(work.audience_of)
        self._audiences = [tuple(audience.addresses) for audience in work.audiences]
        self._stamps = np.zeros(len(self._ids), np.uint64)
        self._outputs = Outputs(context, self._field)
        self._encoder = self._outputs.encoder()
        self._allowances = None
        if work.tolerance:
            precision = unpack_vector(work.precision) if work.checked else None
            leaves = self._outputs.leaf_dtypes, self._outputs.rounded_leaves()
            self._allowances = Allowances(work.tolerance, precision, len(self._ids), *leaves)
        first, last = self._extents()
        self._first = first
        inputs = self._weights.shape[0]
        opened, closed = (np.bincount(it, minlength=inputs).cumsum() for it in (first, last))
        self._edges = self._outputs.edges(np.flatnonzero(opened == closed) + 1, len(self._ids))
        starts, self._ends = np.searchsorted(self._edges, [first, last], side="right") - 1
        self._spans = starts < self._ends
        self._open: dict[int, tuple[Array, Sums]] = {}

    def _extents(self) -> tuple[Array, Array]:
        """Each transmission's first and last input."""
        first, last = np.zeros((2, len(self._ids)), np.intp)
        inputs = self._weights.shape[0]
        if self._weights.is_full:
            return first, last + inputs - 1
        sources = np.repeat(np.arange(inputs), np.diff(self._weights.indptr))
        last[self._weights.indices] = sources
        first[self._weights.indices[::-1]] = sources[::-1]
        return first, last

    def run(self) -> Generator[Emission, None, pb.Mixed]:
        mixed = 0
        for number, (block, vectors) in enumerate(self._outputs.blocks(self._edges)):
            yield from self._mix_block(number, block, vectors)
            mixed = block.stop
        # In a trimmed task, the sums that are still open go without their remaining terms.
        for end in sorted(self._open):
            yield from self._close_sums(end, mixed)
        findings = self._outputs.findings(self._stamps[self._first < mixed])
        if self._allowances and self._work.checked:
            findings.errors.CopyFrom(pack_vector(self._allowances.errors()))
        findings.telling_bytes = self._encoder.telling_bytes
        return findings

    def _mix_block(self, number: int, block: slice, vectors: Array) -> Iterator[Emission]:
        rows, weights = self._weights.block(np.arange(block.start, block.stop))
        self._stamps[rows] += (weights != 0) @ self._outputs.digests[block]
        if self._allowances and self._outputs.peaks is not None:
            self._allowances.note(rows, weights, self._outputs.peaks[block])
        finite = self._outputs.are_finite(block)
        spanning = self._spans[rows]
        for end in np.unique(self._ends[rows[spanning]]).tolist():
            members, sums = self._open_sums(end, vectors)
            chosen = spanning & (self._ends[rows] == end)
            places = np.searchsorted(members, rows[chosen])
            sums.add(places, 0, weights[chosen], vectors, finite=finite)
        whole = np.flatnonzero(~spanning)
        if self._outputs.is_narrow and not self._allowances:
            # A multiple of one narrow output would be wide, so the user multiplies it instead.
            is_lone = np.count_nonzero(weights[whole], axis=1) == 1
            lone, whole = whole[is_lone], whole[~is_lone]
            files = np.nonzero(weights[lone])[1]
            scales = weights[lone, files]
            yield from self._emit(
                rows[lone], lambda some, part: Mixes(vectors[files[some], part], scales[some])
            )

        def mixed(some: Array, part: slice) -> Mixes:
            terms = weights[whole[some]], vectors[:, part]
            if self._work.checked:
                return Mixes(self._field.combine(*terms, finite=finite))
            return self._field.combine_uncoded(*terms, finite=finite)

        yield from self._emit(rows[whole], mixed)
        if number in self._open:
            yield from self._close_sums(number, block.stop)

    def _close_sums(self, end: int, mixed: int) -> Iterator[Emission]:
        """Send those of the sums that have a term among the first `mixed` files."""
        members, sums = self._open.pop(end)
        begun, mixes = np.flatnonzero(self._first[members] < mixed), sums.mixes()
        yield from self._emit(members[begun], lambda some, part: mixes.part(begun[some], part))

    def _open_sums(self, end: int, vectors: Array) -> tuple[Array, Sums]:
        if end not in self._open:
            members = np.flatnonzero(self._spans & (self._ends == end))
            terms = self._weights.shape[0]
            sums = self._field.sums(len(members), vectors.shape[1], vectors.dtype, terms)
            self._open[end] = members, sums
        return self._open[end]

    def _emit(self, rows: Array, mixed: Callable[[Array, slice], Mixes]) -> Iterator[Emission]:
        """Cut long transmissions into chunks, and pack short ones for the same audience."""
        length, itemsize = self._outputs.length, self._outputs.dtype.itemsize
        step = max(1, min(length, self._outputs.chunk_length))
        per_packet = max(1, self._chunk_bytes // (step * itemsize + 16))
        by_audience = np.argsort(self._audience_of[rows], kind="stable")
        for first in range(0, len(rows), per_packet * _CHUNKS_AT_ONCE):
            some = by_audience[first : first + per_packet * _CHUNKS_AT_ONCE]
            audiences = self._audience_of[rows[some]]
            edges = [0, *(np.flatnonzero(np.diff(audiences)) + 1).tolist(), len(some)]
            packets = [
                slice(at, min(at + per_packet, stop))
                for start, stop in itertools.pairwise(edges)
                for at in range(start, stop, per_packet)
            ]
            for start in range(0, max(length, 1), step):
                chunks = mixed(some, slice(start, start + step))
                for packet in packets:
                    yield self._emission(rows[some[packet]], start, chunks.part(packet))

    def _emission(self, rows: Array, start: int, chunks: Mixes) -> Emission:
        header = pb.Chunk(
            attempt=self._work.attempt,
            transmissions=pack_vector(self._ids[rows]),
            stamps=pack_vector(self._stamps[rows]),
            dtype=self._outputs.dtype.str,
            length=self._outputs.length,
            start=start,
        )
        audience = self._audiences[self._audience_of[rows[0]]]
        errors = self._allowances.errors(rows) if self._allowances else None
        return Emission(audience, self._encoder.encode(header, chunks, errors))
