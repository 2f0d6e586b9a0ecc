"""Write a stretch of some mixes as a chunk, in as few bytes as will do, and read it back.

A chunk is cut into segments wherever the leaves of a value differ in width. Each segment says how
it is written, so a receiver needs to know nothing of the value's structure.
"""

import bisect
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import xxhash

from codedcast.fields import REAL, Array, Field, Mixes
from codedcast.wire import pb
from codedcast.wire.arrays import pack_vector, raw_bytes, unpack_vector
from codedcast.wire.grids import GRID, read_grid, write_grid
from codedcast.wire.packet import Buffer, MalformedError, Packet

_BFLOAT16 = "bfloat16"
# A shorter leaf is not rounded, since its grid would take more bytes than it saves.
LEAST_ROUNDED = 32
# Most mixes fit no narrower format, and their first few elements show that.
_SAMPLE = 64


class Width(NamedTuple):
    """How one leaf of a value travels."""

    size: int
    dtype: np.dtype[Any]
    """The dtype of its mixes."""
    own: np.dtype[Any] | None = None
    """The dtype that the function gave it, if that is narrower."""


class _Run(NamedTuple):
    """Neighbouring leaves that are written alike."""

    dtype: np.dtype[Any]
    own: np.dtype[Any] | None
    rounded_leaf: int | None


class ChunkEncoder:
    """Writes the chunks of one task. It knows where the value's leaves lie."""

    def __init__(
        self, field: Field, widths: Iterable[Width], *, rounds: bool = False, dithers: bool = True
    ) -> None:
        """Uncoded mixes need no dither, since they hold nothing of other users."""
        self._field, self._dithers = field, dithers
        self.telling_bytes = 0
        """What sums took beyond their usual width, less what they saved. It shows their size."""
        self._runs: list[_Run] = []
        self._edges = [0]
        for leaf, (size, dtype, own) in enumerate(widths):
            run = _Run(dtype, own, leaf if rounds and size >= LEAST_ROUNDED else None)
            if self._runs and self._runs[-1] == run:
                self._edges[-1] += size
            elif size:
                self._runs.append(run)
                self._edges.append(self._edges[-1] + size)

    def encode(self, header: pb.Chunk, mixes: Mixes, errors: Array | None = None) -> Packet:
        """Fill in the segments of a header that has its `start` and `dtype`.

        `errors` is rows × leaves: how far each mix may be rounded in each leaf.
        """
        parts = []
        for run, columns in self._runs_in(header.start, mixes.values.shape[1]):
            part = mixes.part(slice(None), columns)
            rounded = self._rounded(run, part, errors, header)
            segment, data = rounded or self._unrounded(run, part)
            if not rounded and mixes.scales is None:
                self.telling_bytes += len(data) - part.values.size * run.dtype.itemsize
            segment.length, segment.size = part.values.shape[1], len(data)
            header.segments.append(segment)
            parts.append(data)
        if len(parts) != 1:
            return Packet(header, b"".join(parts))
        if segment.format == header.dtype and mixes.scales is None:
            header.ClearField("segments")
        return Packet(header, parts[0])

    def _runs_in(self, start: int, width: int) -> Iterator[tuple[_Run, slice]]:
        edges = self._edges
        for at in range(bisect.bisect(edges, start) - 1, bisect.bisect_left(edges, start + width)):
            yield self._runs[at], slice(max(edges[at] - start, 0), edges[at + 1] - start)

    def _rounded(
        self, run: _Run, mixes: Mixes, errors: Array | None, header: pb.Chunk
    ) -> tuple[pb.Segment, Buffer] | None:
        if errors is None or run.rounded_leaf is None or mixes.scales is not None:
            return None
        values = mixes.values if run.dtype.kind == "c" else mixes.values.real
        bits = 8 * (run.own or np.finfo(run.dtype).dtype).itemsize
        # The header so far differs for each segment, and no private user ever sees it.
        seed = xxhash.xxh3_64_intdigest(header.SerializeToString()) if self._dithers else None
        grid = write_grid(values, errors[:, run.rounded_leaf], np.finfo(run.dtype).bits, seed)
        if grid and run.own and len(grid[1]) * 8 >= values.size * bits:
            return min(self._unrounded(run, mixes), grid, key=lambda it: len(it[1]))
        return grid

    def _unrounded(self, run: _Run, mixes: Mixes) -> tuple[pb.Segment, Buffer]:
        values = _narrowed(mixes.values, run.dtype)
        name = values.dtype.str
        if run.own and _exactly(self._field.result(values[:, :_SAMPLE]), run.own):
            name, values = _exactly(self._field.result(values), run.own) or (name, values)
        scales = None if mixes.scales is None else pack_vector(mixes.scales)
        return pb.Segment(format=name, scales=scales), raw_bytes(values)


def _narrowed(values: Array, dtype: np.dtype[Any]) -> Array:
    """Round to `dtype`, unless that would overflow: other terms may yet cancel these."""
    if values.dtype == dtype:
        return values
    values = values if dtype.kind == "c" else values.real
    try:
        with np.errstate(over="raise", under="ignore", invalid="ignore"):
            return values.astype(dtype)
    except FloatingPointError:
        return values


@np.errstate(all="ignore")
def _exactly(values: Array, own: np.dtype[Any]) -> tuple[str, Array] | None:
    """The values in a narrower format, like that of the outputs, if it holds them exactly."""
    if values.dtype.kind == "c":
        return None
    if own.kind in "biu":
        least, most = values.min(), values.max()
        if not -(2**31) <= least <= most < 2**32:
            return None
        own = np.min_scalar_type(int(most) if least >= 0 else min(int(least), -int(most) - 1))
    elif own != np.float16:
        # A bfloat16 is the upper half of a float32, and the 8-bit floats all fit in one.
        halves = (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
        exact = np.array_equal(_from_bfloat16(halves), values, equal_nan=True)
        return (_BFLOAT16, halves) if exact else None
    narrow = values.astype(own)
    exact = own.itemsize < values.itemsize and np.array_equal(narrow, values, equal_nan=True)
    return (own.str, narrow) if exact else None


def _from_bfloat16(halves: Array) -> Array:
    return np.left_shift(halves, 16, dtype=np.uint32).view(np.float32)


def width_of(packet: Packet, rows: int) -> int:
    """How many elements of each of its `rows` mixes a chunk holds."""
    chunk: pb.Chunk = packet.header
    if chunk.segments:
        return sum(segment.length for segment in chunk.segments)
    return len(packet.payload) // rows // np.dtype(chunk.dtype).itemsize


def read_segments(packet: Packet, field: Field, rows: int) -> list[Mixes]:
    """The segments of a chunk of `rows` mixes, in order, as payloads of the field."""
    chunk: pb.Chunk = packet.header
    try:
        if not chunk.segments:
            values = np.frombuffer(packet.payload, chunk.dtype)
            return [Mixes(values.reshape(rows, len(values) // rows))]
        segments, rest = [], memoryview(packet.payload)
        for segment in chunk.segments:
            segments.append(_read(segment, rest[: segment.size], field, rows, chunk.dtype))
            rest = rest[segment.size :]
    except (TypeError, ValueError, zlib.error) as error:
        raise MalformedError("a chunk can't be read") from error
    return segments


def _read(segment: pb.Segment, data: memoryview, field: Field, rows: int, dtype: str) -> Mixes:
    if segment.format == GRID:
        return read_grid(segment, data, rows)
    if segment.format == _BFLOAT16:
        values = _from_bfloat16(np.frombuffer(data, np.uint16))
    else:
        values = np.frombuffer(data, segment.format)
    if field is REAL:
        values = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
    elif values.dtype != dtype:
        values = field.payload(values.astype(dtype))
    scales = unpack_vector(segment.scales).reshape(rows) if segment.HasField("scales") else None
    return Mixes(values.reshape(rows, segment.length), scales)


def decode(packet: Packet, field: Field) -> Array:
    """A chunk as one array, with a row for each transmission and the scales applied."""
    segments = read_segments(packet, field, len(unpack_vector(packet.header.transmissions)))
    parts = [part if scales is None else field.scaled(part, scales) for part, scales in segments]
    return parts[0] if len(parts) == 1 else np.hstack(parts)
