"""The ways in which a coded answer could go wrong silently."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import codedcast

CODED = {"capacity": 3, "fanout": 4, "scheme": "nullspace"}
TOLERANCES = {np.float32: 1e-5, np.float64: 1e-12}


def assert_within_promise(result, demands, files):
    for user, weights in enumerate(demands):
        own = [
            (Fraction(w), file.astype(float)) for w, file in zip(weights, files, strict=True) if w
        ]
        allowed = TOLERANCES[files.dtype.type] * sum(abs(w) * abs(file).max() for w, file in own)
        for at, value in enumerate(result[user].tolist()):
            assert abs(Fraction(value) - sum(w * Fraction(file[at]) for w, file in own)) <= allowed


@pytest.fixture
def demands():
    weights = np.random.default_rng(0).normal(size=(4, 6))
    weights[0, 4] = weights[1, 0] = 0
    return weights


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("scale", [1, 1e-30, 1e4, 1e15, 1e37])
@pytest.mark.parametrize("file", [0, 4])
def test_an_output_of_another_size_does_not_swamp_those_who_did_not_ask_for_it(
    run, demands, dtype, scale, file
):
    files = np.random.default_rng(1).normal(size=(6, 8)).astype(dtype)
    files[file] *= scale
    result = run(demands, files, **CODED)
    assert result[0].dtype == dtype
    assert_within_promise(result, demands, files)
    assert scale != 1 or result.report.retransmissions == 0


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("how", [CODED, {"scheme": "broadcast"}, {"scheme": "unicast"}, {}])
def test_a_nan_or_infinity_reaches_only_those_who_asked_for_it(run, demands, poison, how):
    files = np.random.default_rng(2).normal(size=(6, 8))
    files[4, 2] = poison
    result = run(demands, files, **how)
    for user, weights in enumerate(demands):
        direct = sum(w * file for w, file in zip(weights, files, strict=True) if w)
        np.testing.assert_allclose(result[user], direct, rtol=0, atol=1e-12)
    assert np.isfinite(result[0]).all()


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("how", [{}, {"scheme": "broadcast"}, {"capacity": 1, "fanout": 1}])
def test_long_sums_keep_the_promise(run, dtype, how):
    count, term = 100_000, dtype(0.1)
    result = run(np.ones((1, count)), range(count), lambda _: term, **how)
    assert (
        abs(float(result[0]) - math.fsum([float(term)] * count)) <= TOLERANCES[dtype] * count / 10
    )


def test_a_random_subfunction_gives_sums_of_single_evaluations():
    counter = itertools.count(1)
    drawn = [[] for _ in range(6)]

    def draw(file):
        drawn[file].append(1000 + 37 * next(counter) ** 3)
        return np.eye(6, dtype=int)[file] * drawn[file][-1]

    demands = np.random.default_rng(3).integers(1, 100, (4, 6))
    with codedcast.connect(workers=4) as cluster:
        result = cluster.submit(demands, range(6), draw, field="int", **CODED).result()
    assert result.report.retransmissions > 0
    for user, file in np.ndindex(demands.shape):
        assert result[user][file] in [demands[user, file] * value for value in drawn[file]]


@pytest.mark.parametrize(
    ("weights", "files"),
    [
        ([2**31, 1], [2**31, -5]),
        ([2**62, -(2**62), 1], [2**62, 2**62, 7]),
        ([2**61 - 1, 1], [3, 4]),
        ([1, 1], [2**62, 2**62 - 1]),
        ([-1, -1], [2**62, 2**62]),
    ],
)
def test_large_integers_are_exact(run, weights, files):
    demands = [weights, [1] + [0] * (len(files) - 1)]
    result = run(demands, files, field="int", capacity=2, fanout=2)
    assert [int(it) for it in result.values()] == [sum(map(int.__mul__, weights, files)), files[0]]


@pytest.mark.parametrize("files", [[2**62, 2**62], [-(2**63), -1]])
def test_an_integer_result_that_does_not_fit_is_an_error(run, files):
    with pytest.raises(codedcast.InputError, match="int64"):
        run([[1, 1]], files, field="int")


@pytest.mark.parametrize("wide", [0, 3, 5])
@pytest.mark.parametrize("other", [np.float64, np.complex64])
def test_outputs_of_mixed_dtypes_are_widened(run, demands, wide, other):
    files = [np.full(3, k + 0.1, other if k == wide else np.float32) for k in range(6)]
    result = run(demands, files, **CODED)
    assert {it.dtype for it in result.values()} == {np.dtype(other)}
    tolerance = 1e-12 if other is np.float64 else 1e-5
    assert abs(np.asarray(result) - demands @ np.array(files)).max() < 10 * tolerance


def test_a_function_may_reuse_its_output_or_change_its_file():
    buffer = np.zeros(3)

    def careless(file):
        file += 1
        buffer[:] = file
        return buffer

    files = np.arange(12.0).reshape(4, 3)
    with codedcast.connect(workers=1) as cluster:
        for _ in range(2):
            assert cluster.submit(np.eye(4), files, careless).result()[3].tolist() == [10, 11, 12]
    assert files[3, 0] == 9
