"""Evaluate a task's subfunctions block by block, noting what the master needs for its checks."""

import itertools
import time
from collections.abc import Iterator

import numpy as np
import xxhash

from codedcast.errors import InputError
from codedcast.fields import INTEGERS, REAL, Array, Field
from codedcast.tasks.order import Order, files_in
from codedcast.wire import pb
from codedcast.wire.arrays import pack_vector

MOST_OUTPUT_BYTES = 16 << 30
_BLOCK_BYTES = 256 << 20
_LEAST_BLOCK_BYTES = 1 << 20
_MOST_PER_BLOCK = 512
# Each block is added to all open sums. That costs little once it is this many times their size.
_OUTPUTS_PER_SUM = 8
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
        self._order, self._field, self._count = order, field, files_in(order.assign)
        outputs = map(field.vector, order.evaluations())
        started = time.perf_counter()
        first = next(outputs)
        self._seconds = time.perf_counter() - started
        if first.nbytes > MOST_OUTPUT_BYTES:
            raise InputError(f"the output is over the limit of {MOST_OUTPUT_BYTES >> 30} GiB")
        self._outputs = itertools.chain(iter([first]), outputs)
        self.shape, self.length = first.shape, first.size
        self._dtype = np.promote_types(first.dtype, order.assign.mix.dtype or first.dtype)
        self._bytes = max(1, self.length * self._dtype.itemsize)
        self.chunk_length = max(1, order.assign.chunk_bytes // self._dtype.itemsize)
        checked = order.assign.mix.checked
        self.peaks = np.zeros(self._count) if checked else None
        # The chunks of an uncoded transmission must still all come from one run.
        stamped = checked or self.length > self.chunk_length
        # Each begins as its seed, so that two outputs that trade places change a sum of digests.
        self.digests = order.seeds() if stamped else None

    def edges(self, cuts: Array, sums: int) -> list[int]:
        """Where blocks begin and end. One may end early at a cut, so that sending starts."""
        least = max(1, _LEAST_BLOCK_BYTES // self._bytes)
        enough = max(least, _OUTPUTS_PER_SUM * sums)
        most = min(enough, _MOST_PER_BLOCK, max(1, _BLOCK_BYTES // self._bytes))
        edges = [0]
        while edges[-1] < self._count:
            cut = cuts[np.searchsorted(cuts, min(edges[-1] + min(least, most), self._count))]
            edges.append(min(int(cut), edges[-1] + most))
        return edges

    def blocks(self, edges: list[int]) -> Iterator[tuple[slice, Array]]:
        """Each block is overwritten by the next. Copying also frees a function to reuse its own."""
        blocks = list(itertools.pairwise(edges))
        height = max(stop - start for start, stop in blocks)
        buffer = self._order.workspace.array((height, self.length), self._dtype)
        step = max(1, _CACHE_BYTES // self._bytes)
        for start, stop in blocks:
            block = buffer[: stop - start]
            for row in range(0, len(block), step):
                self._fill(block[row : row + step])
                self._inspect(block[row : row + step], start + row)
            self._order.progress.end_calls()
            yield slice(start, stop), self._field.payload(block)

    def _fill(self, rows: Array) -> None:
        shape, dtype, outputs = self.shape, self._dtype, self._outputs
        shaped = rows.reshape(len(rows), *shape)
        started = time.perf_counter()
        for row in range(len(rows)):
            output = next(outputs)
            if output.shape != shape or output.dtype != dtype:
                self._check_form(output)
            shaped[row] = output
            del output  # The next one can then have its memory.
        self._seconds += time.perf_counter() - started

    def _check_form(self, output: Array) -> None:
        if output.shape != self.shape:
            raise InputError(
                f"outputs differ in shape: this one is {output.shape}, and another {self.shape}"
            )
        if not np.can_cast(output.dtype, self._dtype):
            raise MustWidenError(np.promote_types(output.dtype, self._dtype))

    def _inspect(self, rows: Array, start: int) -> None:
        where = slice(start, start + len(rows))
        if self.digests is not None:
            seeds = self.digests[where].tolist()
            self.digests[where] = list(map(xxhash.xxh3_64_intdigest, rows, seeds))
        if self.peaks is not None and self._field in (REAL, INTEGERS):
            self.peaks[where] = peaks_of(rows)

    def are_finite(self, block: slice) -> bool:
        """False if that is not known."""
        return self.peaks is not None and bool(np.isfinite(self.peaks[block]).all())

    def findings(self, stamps: Array) -> pb.Mixed:
        return pb.Mixed(
            dtype=self._dtype.str,
            shape=self.shape,
            peaks=None if self.peaks is None else pack_vector(self.peaks),
            digests=None if self.digests is None else pack_vector(self.digests),
            stamps=pack_vector(stamps),
            seconds_evaluating=self._seconds,
        )
