"""Evaluate a task's subfunctions block by block, noting what the master needs for its checks."""

import itertools
import time
from collections.abc import Iterator

import numpy as np
import xxhash

from codedcast.errors import InputError
from codedcast.fields import INTEGERS, REAL, Array, Field
from codedcast.wire import pb
from codedcast.wire.arrays import pack_vector
from codedcast.worker.order import Order

MOST_OUTPUT_BYTES = 16 << 30
_BLOCK_BYTES = 128 << 20
_LEAST_BLOCK_BYTES = 1 << 20
_MOST_PER_BLOCK = 512
_CACHE_BYTES = 1 << 19  # Outputs are inspected while they are still in the processor's cache.


class MustWidenError(Exception):
    """An output needs a wider dtype than those before it."""

    def __init__(self, dtype: np.dtype[np.generic]) -> None:
        self.dtype = dtype


def peaks_of(outputs: Array) -> Array:
    """max|f| of each row: NaN if it holds one."""
    if outputs.dtype.kind == "c":
        with np.errstate(over="ignore"):
            return np.asarray(np.abs(outputs).max(axis=1, initial=0))
    highest, lowest = outputs.max(axis=1, initial=0), outputs.min(axis=1, initial=0)
    return np.asarray(np.maximum(highest, -lowest.astype(np.float64)))


class Outputs:
    def __init__(self, order: Order, field: Field) -> None:
        self._order, self._field = order, field
        # Seeded by the file, so that two outputs that trade places change a sum of digests.
        self._seeds = list(map(xxhash.xxh3_64_intdigest, order.assign.inputs))
        count = len(self._seeds)
        self.peaks = np.zeros(count)
        self.digests = np.zeros(count, np.uint64)
        started = time.perf_counter()
        first = field.vector(order.evaluate(0))
        self._seconds = time.perf_counter() - started
        if first.nbytes > MOST_OUTPUT_BYTES:
            raise InputError(f"the output is over the limit of {MOST_OUTPUT_BYTES >> 30} GiB")
        self._first: Array | None = first
        self.shape, self.length = first.shape, first.size
        self._dtype = np.promote_types(first.dtype, order.assign.mix.dtype or first.dtype)
        self._bytes = max(1, self.length * self._dtype.itemsize)

    def edges(self, cuts: Array) -> list[int]:
        """Where blocks begin and end. One may end early at a cut, so that sending starts."""
        count = len(self._seeds)
        most = min(_MOST_PER_BLOCK, max(1, _BLOCK_BYTES // self._bytes))
        least = min(most, max(1, _LEAST_BLOCK_BYTES // self._bytes))
        edges = [0]
        while edges[-1] < count:
            cut = cuts[np.searchsorted(cuts, min(edges[-1] + least, count))]
            edges.append(min(int(cut), edges[-1] + most))
        return edges

    def blocks(self, edges: list[int]) -> Iterator[tuple[range, Array]]:
        """Each block is overwritten by the next. Copying also frees a function to reuse its own."""
        blocks = list(itertools.starmap(range, itertools.pairwise(edges)))
        buffer = np.empty((max(map(len, blocks)), self.length), self._dtype)
        step = max(1, _CACHE_BYTES // self._bytes)
        for block in blocks:
            for row in range(0, len(block), step):
                positions = block[row : row + step]
                self._fill(buffer[row : row + len(positions)], positions)
            self._order.progress.end_calls()
            yield block, self._field.payload(buffer[: len(block)])

    def _fill(self, rows: Array, positions: range) -> None:
        shaped = rows.reshape(len(rows), *self.shape)
        started = time.perf_counter()
        for row, position in enumerate(positions):
            shaped[row] = self._output(position)
        self._seconds += time.perf_counter() - started
        self._inspect(rows, positions)

    def _inspect(self, rows: Array, positions: range) -> None:
        where = slice(positions.start, positions.stop)
        self.digests[where] = list(map(xxhash.xxh3_64_intdigest, rows, self._seeds[where]))
        if self._field in (REAL, INTEGERS):
            self.peaks[where] = peaks_of(rows)

    def _output(self, position: int) -> Array:
        if self._first is not None:
            output, self._first = self._first, None
            return output
        output = self._field.vector(self._order.evaluate(position))
        if output.shape != self.shape:
            raise InputError(
                f"outputs differ in shape: this one is {output.shape}, and another {self.shape}"
            )
        if output.dtype != self._dtype and not np.can_cast(output.dtype, self._dtype):
            raise MustWidenError(np.promote_types(output.dtype, self._dtype))
        return output

    def findings(self, stamps: Array) -> pb.Mixed:
        return pb.Mixed(
            dtype=self._dtype.str,
            shape=self.shape,
            peaks=pack_vector(self.peaks),
            digests=pack_vector(self.digests),
            stamps=pack_vector(stamps),
            seconds_evaluating=self._seconds,
        )
