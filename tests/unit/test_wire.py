import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from codedcast.wire import addresses, arrays, fragments, pb, values
from codedcast.wire.packet import MalformedError, Packet

seeded = settings(derandomize=True, max_examples=100, deadline=None)
leaves = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
)
plain = st.recursive(
    leaves, lambda it: st.lists(it) | st.tuples(it, it) | st.dictionaries(leaves, it), max_leaves=8
)


@seeded
@given(plain)
def test_plain_values_come_back_as_they_went(value):
    assert repr(values.decode(values.encode(value))) == repr(value)


@pytest.mark.parametrize(
    "value",
    [
        np.arange(6).reshape(2, 3).T,
        np.zeros((3, 0)),
        np.array("é"),
        {"w": [np.float32(1)]},
        1j,
        2**99,
    ],
)
def test_numpy_values_come_back_as_they_went(value):
    assert repr(values.decode(values.encode(value))) == repr(value)


def test_any_flipped_bit_or_cut_is_noticed():
    frame = Packet(pb.Cancel(job="a"), b"payload").frame()
    packet = Packet.parse(frame)
    assert (packet.header, bytes(packet.payload)) == (pb.Cancel(job="a"), b"payload")
    for at in range(len(frame)):
        for damaged in frame[:at], frame[:at] + bytes([frame[at] ^ 1]) + frame[at + 1 :]:
            with pytest.raises(MalformedError):
                Packet.parse(damaged)


def test_fragments_join_in_any_order_and_a_gap_loses_only_that_message():
    def parts(fill):
        return list(fragments.split(Packet(pb.Cancel(), fill * (9 << 20)).frame()))

    joiner = fragments.Joiner()
    joined = [joiner.parse("a", part) for part in parts(b"x")[1:] + parts(b"y")[::-1]]
    assert joined[:-1] == [None] * 4
    assert joined[-1].payload == b"y" * (9 << 20)


@pytest.mark.parametrize("density", [0, 0.2, 1])
def test_a_block_of_a_matrix_is_its_dense_transpose(density):
    matrix = sparse.random_array((9, 7), density=density, format="csr", rng=0)
    rows = np.array([5, 0, 8])
    columns, block = arrays.unpack_matrix(arrays.pack_matrix(matrix)).block(rows)
    dense = matrix.toarray()[rows]
    assert columns.tolist() == np.flatnonzero(dense.any(axis=0)).tolist()
    assert np.array_equal(block, dense[:, columns].T)


@seeded
@given(st.text(min_size=1, max_size=12) | st.sampled_from(["a.b", "#", "*", "../x", "%2E"]))
def test_a_name_stays_text_in_an_address(name):
    address = addresses.fresh_address(addresses.USER, name)
    assert (addresses.owner_of(address), address.count(".")) == (name, 2)
    assert not set(address) & set("#*/ ")
