"""Encode and decode one multicast of the shuffle."""

import functools
from collections.abc import Callable, Iterable

import numpy as np

from codedcast.fields import Array, ExactField, parse_field
from codedcast.planning.shuffle import Multicast, Segment
from codedcast.wire.packet import Buffer

Reader = Callable[[Segment], Iterable[Array]]
"""Gives the bytes of a segment that this node holds, in stretches."""


@functools.cache
def _field(symbol_bytes: int) -> ExactField:
    field = parse_field(f"GF(2^{8 * symbol_bytes})")
    assert isinstance(field, ExactField)
    return field


@functools.lru_cache(1024)
def _vandermonde(symbol_bytes: int, rows: int, columns: int) -> Array:
    """The weights of a multicast's rows. Any u columns of the first u rows are independent."""
    matrix = np.ones((rows, columns), np.int64)
    for row in range(1, rows):
        matrix[row] = _field(symbol_bytes).multiply(matrix[row - 1], np.arange(1, columns + 1))
    return matrix


@functools.lru_cache(1024)
def _inverse(symbol_bytes: int, columns: tuple[int, ...]) -> Array:
    size = len(columns)
    square = _vandermonde(symbol_bytes, size, max(columns) + 1)[:, columns]
    reduced, _ = _field(symbol_bytes).row_reduce(np.hstack([square, np.eye(size, dtype=int)])[None])
    return np.ascontiguousarray(reduced[0, :, size:])


def _combine(weights: Array, rows: Array, symbol_bytes: int) -> Array:
    symbols = np.ascontiguousarray(rows).view(f"<u{symbol_bytes}")
    return _field(symbol_bytes).combine(weights, symbols).view(np.uint8)


def _mix_held(multicast: Multicast, held: list[int], height: int, read: Reader) -> Array:
    """The share of the first `height` rows that comes from the segments `held`."""
    # The first row is a plain XOR. That is all that one replica needs, and loads no kernel.
    padded = np.zeros((len(held) if height > 1 else 1, multicast.rows[0]), np.uint8)
    for place, column in enumerate(held):
        row, start = padded[place % len(padded)], 0
        for stretch in read(multicast.segments[column]):
            part = row[start : start + len(stretch)]
            part ^= stretch
            start += len(stretch)
    if height == 1:
        return padded
    weights = _vandermonde(multicast.symbol_bytes, height, len(multicast.segments))
    return _combine(weights[:, held], padded, multicast.symbol_bytes)


def encode(multicast: Multicast, read: Reader) -> Buffer:
    """The multicast's rows, end to end."""
    everything = list(range(len(multicast.segments)))
    mixed = _mix_held(multicast, everything, len(multicast.rows), read)
    rows = [row[:length] for row, length in zip(mixed, multicast.rows, strict=True)]
    return (rows[0] if len(rows) == 1 else np.concatenate(rows)).data


def decode(multicast: Multicast, node: int, blob: Buffer, read: Reader) -> dict[Segment, Array]:
    """The segments that `node` lacks, found by subtracting those it holds and solving."""
    segments, unit = multicast.segments, multicast.symbol_bytes
    held = [at for at, it in enumerate(segments) if node in it.bundle.holders]
    lacking = sorted(set(range(len(segments))) - set(held), key=lambda at: -segments[at].size)
    heard = np.frombuffer(blob, np.uint8)
    if len(segments) == 1:
        return {segments[0]: heard}
    rows = _mix_held(multicast, held, len(lacking), read)
    start = 0
    for row, length in zip(rows, multicast.rows, strict=False):
        row[:length] ^= heard[start : start + length]
        start += length
    # Where u segments have not yet ended, the first u rows determine them. Row i becomes segment i.
    start = 0
    for count in range(len(lacking), 1, -1):
        stop = -(-segments[lacking[count - 1]].size // unit) * unit
        if stop > start:
            inverse = _inverse(unit, tuple(lacking[:count]))
            rows[:count, start:stop] = _combine(inverse, rows[:count, start:stop], unit)
        start = stop
    return {segments[at]: row[: segments[at].size] for at, row in zip(lacking, rows, strict=True)}
