import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

from codedcast.fields import REAL, ROUNDING_DEPTH

DTYPES = ["f4", "f8", "c8", "c16"]
PATTERNS = {
    "one": lambda random: np.ones((1, 1)),
    "column": lambda random: random.integers(-2, 3, (9, 1)),
    "full column": lambda random: random.integers(1, 9, (9, 1)),
    "identity": lambda random: np.eye(40),
    "permutation": lambda random: 3 * np.eye(40)[random.permutation(40)],
    "dense": lambda random: random.integers(-9, 9, (7, 12)),
    "long": lambda random: random.integers(1, 9, (3, 600)),
    "sparse": lambda random: random.integers(1, 9, (90, 90)) * (random.random((90, 90)) < 0.02),
    "zero": lambda random: np.zeros((3, 4)),
}


def small_integers(random, shape, dtype):
    """Sums of these are exact in every dtype and order."""
    values = random.integers(-9, 9, shape).astype(dtype)
    return values * (1 + 2j) if values.dtype.kind == "c" else values


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("length", [0, 5, 1500])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_mixes_and_sums_match_direct_computation(pattern, length, dtype):
    random = np.random.default_rng(1)
    weights = PATTERNS[pattern](random).astype(float)
    if dtype == "c16":
        weights = weights * 1j
    count, terms = weights.shape
    vectors = small_integers(random, (terms, length + 2), dtype)[:, 1:-1]
    vectors.flags.writeable = False
    direct = (weights @ vectors).astype(dtype)
    np.testing.assert_array_equal(REAL.combine(weights, vectors), direct, strict=True)

    sums = REAL.sums(2 * count, length + 3, vectors.dtype, 2 * terms)
    expected = np.zeros((2 * count, length + 3), dtype)
    for rows, start in [(np.arange(count), 0), (2 * np.arange(count) + 1, 3)]:
        sums.add(rows, start, weights, vectors)
        expected[rows, start : start + length] += direct
    total = sums.total()
    np.testing.assert_array_equal(total, expected, strict=True)
    assert total.flags.writeable


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("weights", [[[2.0]], [[1.0, 0], [0, 3]], [[1.0, 2], [3, 4]]])
def test_vectors_longer_than_a_tile(weights, dtype):
    weights = np.array(weights)
    vectors = small_integers(np.random.default_rng(2), (len(weights), 100_001), dtype)
    sums = REAL.sums(*vectors.shape, vectors.dtype, 2)
    sums.add(np.arange(len(weights)), 0, weights, vectors)
    np.testing.assert_array_equal(sums.total(), weights @ vectors)
    np.testing.assert_array_equal(REAL.combine(weights, vectors), weights @ vectors)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_zero_weight_takes_no_nan_or_infinity(pattern, dtype):
    random = np.random.default_rng(3)
    weights = PATTERNS[pattern](random).astype(float)
    weights[0, 1::2] = 0
    vectors = small_integers(random, (weights.shape[1], 4), dtype)
    vectors[-1, :3], vectors[0, 2] = [np.nan, np.inf, np.inf], -np.inf
    direct = [
        [sum(w * x for w, x in zip(row, column, strict=True) if w) for column in vectors.T.tolist()]
        for row in weights.tolist()
    ]
    np.testing.assert_array_equal(REAL.combine(weights, vectors), direct)
    np.testing.assert_array_equal(REAL.combine_uncoded(weights, vectors).values, direct)


@pytest.mark.parametrize("terms", [2, 128, 129, 512, 513])
@pytest.mark.parametrize(
    ("weight", "value"),
    [(1, 1), (1e10, 5e27), (1e45, 1e-30), (1e-45, 1e30), (1e-42, 1e38), (1e-10, 1e-30)],
)
def test_uncoded_single_precision_keeps_the_promise_at_any_scale(terms, weight, value):
    random = np.random.default_rng(terms)
    weights = weight * random.uniform(1, 2, (3, terms))
    vectors = (value * random.uniform(1, 2, (terms, 40))).astype("f4")
    # The first half of the terms would overflow by itself, and the second cancels it.
    half = terms // 2
    weights[:, half : 2 * half], vectors[half : 2 * half] = -weights[:, :half], vectors[:half]
    weights[:, 0] *= 1.25
    mixed = REAL.combine_uncoded(weights, vectors).values
    allowed = 1e-5 * abs(weights) @ abs(vectors).max(axis=1)
    assert mixed.dtype == "f4" or abs(mixed).max() > 1e18
    assert (abs(mixed - weights @ vectors).max(axis=1) <= allowed).all()


def test_uncoded_single_precision_keeps_the_promise_when_every_term_is_lost():
    vectors = np.full((512, 64), 2.0**-24, "f4")
    vectors[0] = 1
    mixed = REAL.combine_uncoded(np.ones((8, 512)), vectors).values
    error = mixed - vectors.sum(axis=0, dtype=float)
    assert abs(error).max() <= 1e-5


def test_single_precision_is_rounded_once():
    vectors = np.array([[2**30], [1], [-(2**30)]], "f4")
    assert REAL.combine(np.ones((1, 3)), vectors).item() == 1
    assert REAL.combine(np.array([[1 + 2**-30, 0, 1]]), vectors).item() == 1


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("batch", [1, 7, 20_000])
def test_long_sums_stay_within_the_rounding_depth(batch, dtype):
    # A plain running sum would lose every term after the first.
    vectors = np.full((20_000, 2), 2.0**-53, dtype)
    vectors[0] = 1
    sums = REAL.sums(2, 5000, vectors.dtype, len(vectors))
    for first in range(0, len(vectors), batch):
        part = vectors[first : first + batch]
        sums.add(np.array([1]), 4095, np.ones((1, len(part))), part)
    total = sums.total()
    assert np.count_nonzero(total) == 2
    exact = 1 + Fraction(len(vectors) - 1, 2**53)
    allowed = ROUNDING_DEPTH * 2.0**-53 if dtype in ("f8", "c16") else 2.0**-24
    for value in total[1, 4095:4097].real.tolist():
        assert abs(Fraction(value) - exact) <= allowed


def test_long_sums_keep_infinities():
    vectors = np.ones((1000, 5))
    vectors[3, :3], vectors[900, 1], vectors[:, 3] = [np.inf, np.inf, np.nan], -np.inf, -1e308
    sums = REAL.sums(1, 5, vectors.dtype, len(vectors))
    for vector in vectors:
        sums.add(np.arange(1), 0, np.ones((1, 1)), vector[None])
    np.testing.assert_array_equal(sums.total(), [[np.inf, np.nan, np.nan, -np.inf, 1000]])


def test_single_precision_overflows_quietly():
    vectors = np.full((2, 1), 3e38, "f4")
    assert REAL.combine(np.ones((1, 2)), vectors).item() == np.inf
    assert REAL.combine(np.array([[2.0, 0]]), vectors).item() == np.inf


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sums_hold_at_most_twice_their_result(dtype):
    vector = np.ones((1, 2**20), dtype)
    tracemalloc.start()
    try:
        sums = REAL.sums(2, vector.size, vector.dtype, 10_000)
        for _ in range(90):
            sums.add(np.arange(2), 0, np.full((2, 1), 2.0), vector)
        total = sums.total()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (total == 180).all()
    assert peak <= 2 * total.nbytes + 2**21
    assert held <= total.nbytes + 2**16


@pytest.mark.parametrize(("rows", "start"), [([2], 0), ([-1], 0), ([0], 1), ([0], -1), ([0, 1], 0)])
def test_adding_outside_the_sums_is_an_error(rows, start):
    sums = REAL.sums(2, 3, np.dtype(float), 1)
    with pytest.raises(ValueError, match="shape"):
        sums.add(np.array(rows), start, np.ones((1, 1)), np.ones((1, 3)))
