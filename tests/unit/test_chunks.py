"""A chunk gives back its mixes, exactly or within the error that it was allowed."""

import numpy as np
import pytest

from codedcast.fields import REAL, Mixes
from codedcast.wire import pb
from codedcast.wire.arrays import pack_vector
from codedcast.wire.chunks import ChunkEncoder, Width, decode, width_of
from codedcast.wire.packet import MalformedError, Packet

SIZES = 100, 0, 3, 250


def encoded(values, start=0, errors=None, own=None):
    widths = [Width(size, values.dtype, own) for size in SIZES]
    ids = pack_vector(np.arange(len(values)))
    header = pb.Chunk(transmissions=ids, dtype=values.dtype.str, start=start)
    return ChunkEncoder(REAL, widths, rounds=errors is not None).encode(
        header, Mixes(values), errors
    )


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("seed", range(25))
def test_rounding_stays_within_each_error(dtype, seed):
    random = np.random.default_rng(seed)
    start, stop = np.sort(random.choice(sum(SIZES) + 1, 2, replace=False))
    parts = random.standard_t(2, (2, 3, stop - start)) + random.choice([0, 1000])
    values = (parts[0] + 1j * parts[1] if "c" in dtype else parts[0]).astype(dtype)
    errors = 10 ** random.uniform(-12, 1) * random.uniform(0, 2, (3, len(SIZES)))
    packet = encoded(values, start, errors)
    allowed = np.repeat(errors, SIZES, axis=1)[:, start:stop] + 1e-15 * abs(values)
    assert (abs(decode(packet, REAL) - values) <= allowed).all()
    assert width_of(packet, 3) == stop - start


@pytest.mark.parametrize("own", ["f2", "i1", "V2"])
@pytest.mark.parametrize("odd", [0.1, 1e30, 300.5, np.nan, -np.inf])
def test_a_narrow_format_is_used_only_if_it_holds_every_element(own, odd):
    values = np.arange(100, dtype="f4")[None] - 50
    assert len(encoded(values, own=np.dtype(own)).payload) == 100 * np.dtype(own).itemsize
    values[0, -1] = odd
    np.testing.assert_array_equal(decode(encoded(values, own=np.dtype(own)), REAL), values)


@pytest.mark.parametrize("kept", [0, 10, -10])
def test_a_chunk_that_is_cut_short_is_malformed(kept):
    packet = encoded(np.linspace(0, 1, 100)[None], errors=np.full((1, 4), 1e-4))
    with pytest.raises(MalformedError):
        decode(Packet(packet.header, packet.payload[:kept]), REAL)
