"""Evaluate a task's subfunctions block by block, noting what the master needs for its checks."""

import itertools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import xxhash

from codedcast.data.trees import Flattener, Forms, MismatchError, Structure, is_plain
from codedcast.errors import InputError
from codedcast.fields import INTEGERS, REAL, Array, Field
from codedcast.tasks.context import TaskContext, files_in
from codedcast.tasks.rounding import rounded_leaves
from codedcast.wire import pb
from codedcast.wire.arrays import pack_vector
from codedcast.wire.chunks import ChunkEncoder, Width

MOST_OUTPUT_BYTES = 16 << 30
_BLOCK_BYTES = 256 << 20
_LEAST_BLOCK_BYTES = 1 << 20
_MOST_PER_BLOCK = 512
# Each block is added to all open sums. That costs little once it is this many times their size.
_OUTPUTS_PER_SUM = 8
_TRIMMED = object()
_CACHE_BYTES = 1 << 19  # Outputs are inspected while they are still in the processor's cache.


@np.errstate(over="ignore")
def peaks_of(rows: Array, starts: Array) -> Array:
    """max|f| of each row in each stretch that begins at one of `starts`. NaN if it holds one."""
    if rows.dtype.kind == "c":
        return np.maximum.reduceat(np.abs(rows), starts, axis=1)
    highest, lowest = (it.reduceat(rows, starts, axis=1) for it in (np.maximum, np.minimum))
    return np.asarray(np.maximum(highest, -lowest.astype(np.float64)))


class Outputs:
    """A task's outputs as flat rows, with their structure, peaks and digests.

    The task's mixer owns it. Making it evaluates the first file, which sets the rows' form.
    """

    def __init__(self, context: TaskContext, field: Field) -> None:
        work = context.assign.mix
        self._context, self._field, self._count = context, field, files_in(context.assign)
        self._outputs = context.evaluations()
        started = time.perf_counter()
        first = next(self._outputs)
        self._seconds = time.perf_counter() - started
        self._flattener = flat = Flattener(first, field, work.dtype)
        self.shape, self.length, self.dtype = flat.shape, flat.length, flat.dtype
        self.leaf_dtypes = flat.structure.dtypes
        self._bytes = max(1, self.length * self.dtype.itemsize)
        if self._bytes > MOST_OUTPUT_BYTES:
            raise InputError(f"the output is over the limit of {MOST_OUTPUT_BYTES >> 30} GiB")
        context.progress.claims.note_output(self._bytes)
        self.chunk_length = max(1, context.assign.chunk_bytes // self.dtype.itemsize)
        self.is_narrow = any(own is not None for own in flat.own_dtypes)
        """Whether the function gives some leaf in fewer bytes than it is mixed in."""
        # Only floats are promised an error, so the other fields measure an output as a whole.
        sizes = np.array(flat.structure.sizes if field is REAL else [self.length], np.intp)
        self._measured = np.flatnonzero(sizes)
        self._starts = (np.cumsum(sizes) - sizes)[self._measured]
        self.peaks = np.zeros((self._count, len(sizes))) if work.checked or work.tolerance else None
        """Files × leaves."""
        # Each begins as its seed, so that two outputs that trade places change a sum of digests.
        self.digests = context.seeds()
        self._forms = Forms() if work.private else None
        self._form_of = np.zeros(self._count, np.uint32)
        if self._forms:
            if flat.structure.is_plain:  # Number 0 is that of the arrays that are copied at once.
                self._forms.number(Structure.unpack(b"", self.shape, self.dtype.str))
            self._form_of[0] = self._forms.number(flat.first)

    def rounded_leaves(self) -> Array:
        return rounded_leaves(self._flattener.structure, self._flattener.integral)

    def encoder(self) -> ChunkEncoder:
        flat = self._flattener
        widths = map(Width, flat.structure.sizes, flat.dtypes, flat.own_dtypes)
        work = self._context.assign.mix
        return ChunkEncoder(self._field, widths, rounds=bool(work.tolerance), dithers=work.checked)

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
        """Each block is overwritten by the next. Copying also frees a function to reuse its own.

        If the task is trimmed the blocks end early, and the last one may be short.
        """
        blocks = list(itertools.pairwise(edges))
        height = max(stop - start for start, stop in blocks)
        buffer = self._context.workspace.array((height, self.length), self.dtype)
        step = max(1, _CACHE_BYTES // self._bytes)
        for start, stop in blocks:
            block = buffer[: stop - start]
            for row in range(0, len(block), step):
                if start + row < self._count:
                    self._fill(block[row : row + step], start + row)
                    self._inspect(block[: self._count - start][row : row + step], start + row)
            self._context.progress.end_calls()
            if start >= self._count:
                return
            block = block[: self._count - start]
            yield slice(start, start + len(block)), self._field.payload(block)

    def _fill(self, rows: Array, start: int) -> None:
        flat, shape, dtype, outputs = self._flattener, self.shape, self.dtype, self._outputs
        shaped = rows.reshape(len(rows), *shape)
        plain, check = flat.structure.is_plain, self._field.vector
        started = time.perf_counter()
        if not start:
            flat.write_first(rows[0])
        for row in range(0 if start else 1, len(rows)):
            output: Any = next(outputs, _TRIMMED)
            if output is _TRIMMED:
                self._count = start + row
                break
            # Most jobs have plain arrays that are all alike, and a tiny file can afford no more.
            array = check(output) if plain and is_plain(output) else None
            if array is not None and array.shape == shape and array.dtype == dtype:
                shaped[row] = array
            else:
                try:
                    self._write(output, rows[row], start + row)
                except MismatchError as error:
                    error.position = start + row
                    raise
            del output, array  # The next one can then have their memory.
        self._seconds += time.perf_counter() - started

    def _write(self, output: object, row: Array, file: int) -> None:
        if self._forms:
            self._form_of[file] = self._forms.number(self._flattener.write_described(output, row))
        else:
            self._flattener.write(output, row)

    def _inspect(self, rows: Array, start: int) -> None:
        where = slice(start, start + len(rows))
        seeds = self.digests[where].tolist()
        self.digests[where] = list(map(xxhash.xxh3_64_intdigest, rows, seeds))
        if self.peaks is not None and self._field in (REAL, INTEGERS) and self.length:
            self.peaks[where, self._measured] = peaks_of(rows, self._starts)

    def are_finite(self, block: slice) -> bool:
        """False if that is not known."""
        return self.peaks is not None and bool(np.isfinite(self.peaks[block]).all())

    def findings(self, stamps: Array) -> pb.Mixed:
        peaks = self.peaks if self._context.assign.mix.checked else None
        return pb.Mixed(
            dtype=self.dtype.str,
            shape=self.shape,
            structure=self._flattener.structure.pack(),
            peaks=None if peaks is None else pack_vector(peaks[: self._count]),
            digests=pack_vector(self.digests[: self._count]),
            files=self._count,
            stamps=pack_vector(stamps),
            seconds_evaluating=self._seconds,
            integral=pack_vector(self._flattener.integral) if self._field is REAL else None,
            forms=self._forms.pack() if self._forms else None,
            form_of=pack_vector(self._form_of[: self._count]) if self._forms else None,
        )
