"""Many tiny files travel in bundles, and nothing but the speed may show it."""

import collections

import galois
import numpy as np
import pytest

import codedcast
from codedcast.api.files import in_bundles
from codedcast.wire import values

COUNT = 700
NUMBERS = np.arange(COUNT)
LIBRARIES = {
    "range": range(COUNT),
    "deque": collections.deque(range(COUNT)),
    "scalars": NUMBERS.astype("f4"),
    "rows": np.arange(6.0 * COUNT).reshape(COUNT, 2, 3),
    "strided, big-endian": np.arange(3 * COUNT, dtype=">i4").reshape(3, COUNT).T,
    "text": NUMBERS.astype(str),
    "objects": np.array([{"seed": it} for it in range(COUNT)]),
    "galois": galois.GF(701)(NUMBERS[:, None]),
    "bytes": [np.bytes_(b"%d\0" % it) if it % 2 else bytearray(it % 9) for it in range(COUNT)],
    "mixed": [(it, np.array(it), 2**70, None, np.ones(it % 3))[it % 5] for it in range(COUNT)],
}


@pytest.mark.parametrize("kind", LIBRARIES)
def test_a_function_gets_the_same_file_as_without_bundles(run, kind):
    files, seen = LIBRARIES[kind], []
    assert in_bundles(files)

    def note(file):
        seen.append(repr(file))
        return 1.0

    assert run(np.ones((1, COUNT)), files, note, field="real")[0] == COUNT
    assert sorted(seen) == sorted(repr(values.decode(values.encode(it))) for it in files)


@pytest.mark.parametrize("how", [{}, {"capacity": 9, "fanout": 4}, {"scheme": "broadcast"}])
@pytest.mark.parametrize("density", [0.02, 1])
def test_each_weight_meets_its_own_file(run, how, density):
    rng = np.random.default_rng(1)
    demands = rng.integers(1, 99, (6, COUNT)) * (rng.random((6, COUNT)) < density)
    files = rng.integers(-99, 99, (COUNT, 3))
    result = run(demands, files, field="int", **how)
    assert np.array_equal(result, demands @ files)
    assert not result.report.retransmissions


def test_a_function_that_changes_its_file_spoils_no_later_job(run):
    def doubled(file):
        file *= 2
        return file

    files = np.random.default_rng(2).normal(size=(COUNT, 4))
    first, second = (run(np.ones((1, COUNT)), files, doubled) for _ in range(2))
    assert np.allclose([first[0], second[0]], 2 * files.sum(axis=0))
    assert first.report.file_bytes >= files.nbytes


def test_errors_name_the_file_and_not_its_bundle(run):
    files = {f"f{it}": it - 555 for it in range(COUNT)}
    with pytest.raises(codedcast.JobError, match="file 'f555'"):
        run(np.ones((1, COUNT)), files, lambda file: 1 / file)
    with pytest.raises(codedcast.InputError, match="file 'f600': a set"):
        run(np.ones((1, COUNT)), files | {"f600": set()}, float)


def test_a_large_file_among_tiny_ones_goes_only_where_it_is_needed(run):
    files, demands = [b"tiny"] * COUNT, np.ones((1, COUNT))
    files[300], demands[0, 300] = bytes(1 << 20), 0
    result = run(demands, files, len)
    assert result[0] == 4 * (COUNT - 1)
    assert result.report.file_bytes < 1 << 20
