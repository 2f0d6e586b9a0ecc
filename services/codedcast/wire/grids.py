"""Floats rounded to a grid, in about as few bits as their spread allows.

Each number becomes a count of steps. The counts' low bits are close to uniform, so they are stored
as they are. Their highest eight bits follow a bell curve, which Huffman coding shortens by about
1.3 bits, and by more where a few outliers set the range.

Plain rounding leaves an error only where a mix is not zero, which would show a user what others
have asked for. So both ends draw the same dither, which is added before rounding and taken off
after. The error is then no larger, and independent of the mix.
"""

import math
import zlib

import numpy as np

from codedcast.fields import Array, Mixes
from codedcast.wire import pb
from codedcast.wire.arrays import pack_vector, unpack_vector

GRID = "grid"
_RAW_DEFLATE = -15
# A step is multiplied by users' weights, so it must stay far from underflow and overflow.
_LEAST_STEP, _MOST_STEP = 2.0**-500, 2.0**500


@np.errstate(all="ignore")
def write_grid(
    values: Array, errors: Array, bits: int, seed: int | None
) -> tuple[pb.Segment, bytes] | None:
    """Round each row by at most its error. Gives None if a number would need `bits` or more."""
    is_complex = values.dtype.kind == "c"
    numbers = np.ascontiguousarray(values).view(values.real.dtype) if is_complex else values
    # The two parts of a complex number err at right angles.
    steps = errors * (np.sqrt(2) if is_complex else 2)
    usable = (steps > _LEAST_STEP) & (steps < _MOST_STEP)
    if numbers[~usable].any():
        return None
    steps = np.where(usable, steps, 0)  # A row of zeros needs no step.
    counts = numbers * np.where(usable, 1 / steps, 0)[:, None]
    if seed is not None:
        counts += _dither(seed, counts.shape)
    np.rint(counts, out=counts)
    least, most = counts.min(), counts.max()
    # The comparison also fails for a NaN or an infinity.
    if not max(-least, most) < 2.0 ** (min(bits, 52) - 2):
        return None
    counts -= least
    needed = int(most - least).bit_length()
    low_bits = max(0, needed - 8)
    whole = counts.astype(_unsigned(low_bits)).reshape(-1)
    planes = [np.packbits((whole >> bit).astype(np.uint8) & 1).data for bit in range(low_bits)]
    coder = zlib.compressobj(wbits=_RAW_DEFLATE, memLevel=9, strategy=zlib.Z_HUFFMAN_ONLY)
    high = coder.compress((whole >> low_bits).astype(np.uint8).data)
    segment = pb.Segment(
        format=GRID,
        scales=pack_vector(steps),
        least=int(least),
        low_bits=low_bits,
        complex=is_complex,
        dither=seed,
    )
    return segment, b"".join([*planes, high, coder.flush()])


def read_grid(segment: pb.Segment, data: memoryview, rows: int) -> Mixes:
    """Undo `write_grid`. Raises ValueError or zlib.error if the data do not fit the segment."""
    count = rows * segment.length * (2 if segment.complex else 1)
    plane_bytes, low_bits = -(-count // 8), segment.low_bits
    high = zlib.decompressobj(_RAW_DEFLATE).decompress(data[low_bits * plane_bytes :], count + 1)
    whole = np.frombuffer(high, np.uint8).reshape(count).astype(_unsigned(low_bits))
    for bit in reversed(range(low_bits)):
        plane = np.frombuffer(data, np.uint8, plane_bytes, bit * plane_bytes)
        whole += whole
        whole |= np.unpackbits(plane, count=count)
    counts = np.add(whole, float(segment.least), dtype=np.float64).reshape(rows, -1)
    if segment.HasField("dither"):
        counts -= _dither(segment.dither, counts.shape)
    values = counts.view(np.complex128) if segment.complex else counts
    return Mixes(values, unpack_vector(segment.scales).reshape(rows))


def _dither(seed: int, shape: tuple[int, ...]) -> Array:
    """Uniform within half a step. Only the raw bits are the same in all versions of NumPy."""
    count = math.prod(shape)
    draws = np.random.PCG64(seed).random_raw(-(-count // 2)).view(np.int32)
    return np.asarray(draws[:count].reshape(shape) * 2.0**-32)


def _unsigned(low_bits: int) -> np.dtype[np.generic]:
    return np.min_scalar_type(2 ** min(low_bits + 8, 64) - 1)
