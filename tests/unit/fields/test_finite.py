"""Finite fields against schoolbook arithmetic on Python integers, and against galois."""

from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import galois
import numpy as np
import pytest

from codedcast.fields import parse_field
from codedcast.fields.kernels.mixing import Mixer, paths

PRIMES = [2, 3, 251, 257, 65521, 65537, 2**24 - 3, 2**24 + 43]
PRIMES += [2**32 - 5, 2**32 + 15, 2**61 - 1, 2**62 - 57]
# x is not a generator under 0x11B or 0x1002B.
BINARY = ["GF(2^8)", "GF(2^8, 0x11B)", "GF(2^16)", "GF(2^16, 0x1002B)"]
UNCOMMON = ["GF(343)", "GF(2^4)", "GF(2^32)", f"GF({2**63 - 25})"]
FIELDS = [*(f"GF({prime})" for prime in PRIMES), *BINARY, *UNCOMMON]


class Schoolbook:
    """Works on whole arrays of Python integers."""

    def __init__(self, field):
        self.prime, self.degree, self.polynomial = field.prime, field.degree, field.polynomial

    def digits(self, values):
        values = np.asarray(values).astype(object)
        return [values // self.prime**i % self.prime for i in range(self.degree)]

    def number(self, digits):
        return sum(digit % self.prime * self.prime**i for i, digit in enumerate(digits))

    def add(self, left, right):
        if self.prime == 2:
            return np.asarray(left).astype(object) ^ np.asarray(right).astype(object)
        return self.number(map(np.add, self.digits(left), self.digits(right)))

    def multiply(self, left, right):
        product = [0] * (2 * self.degree - 1)
        others = self.digits(right)
        for i, digit in enumerate(self.digits(left)):
            for j, other in enumerate(others):
                product[i + j] = product[i + j] + digit * other
        while len(product) > self.degree:
            top = product.pop()
            for i, digit in enumerate(self.digits(self.polynomial), len(product) - self.degree):
                if digit:
                    product[i] = product[i] - top * digit
        return self.number(product)

    def mix(self, weights, vectors):
        return reduce(self.add, self.multiply(weights.T[:, :, None], vectors[:, None]))


def elements(field, shape, seed=0):
    """Random elements, rich in the extremes."""
    random = np.random.default_rng(seed)
    extremes = random.choice(np.array([0, 1, field.order - 1]), shape)
    return np.where(random.random(shape) < 0.4, extremes, random.integers(0, field.order, shape))


@pytest.fixture(params=FIELDS)
def field(request):
    return parse_field(request.param)


def test_elementwise_algebra(field):
    oracle = Schoolbook(field)
    left, right = elements(field, (30, 1)), elements(field, (20,), seed=1)
    product, total = field.multiply(left, right), field.add(left, right)
    assert product.dtype == total.dtype == np.int64
    assert (product == oracle.multiply(left, right)).all()
    assert (total == oracle.add(left, right)).all()
    assert (field.subtract(total, right) == left).all()
    units = left[left != 0]
    assert (oracle.multiply(units, field.inverse(units)) == 1).all()
    with pytest.raises(ZeroDivisionError):
        field.inverse(np.array([1, 0]))


def test_mixes_and_sums(field):
    oracle = Schoolbook(field)
    weights = elements(field, (3, 18))
    weights[1] = 0
    vectors = field.vector(elements(field, (18, 22), seed=1))[:, ::2]
    expected = oracle.mix(weights, vectors)
    mixed = field.combine(weights, vectors)
    assert mixed.dtype == vectors.dtype
    assert (mixed == expected).all()

    sums = field.sums(5, 13, vectors.dtype, 36)
    for _ in range(2):
        sums.add(np.array([0, 2, 4]), 1, weights, vectors)
    total = sums.total()
    assert (total[::2, 1:-1] == oracle.add(expected, expected)).all()
    assert not total[1::2].any()
    assert not total[:, [0, -1]].any()


@pytest.mark.parametrize("shape", [(0, 2, 3), (2, 0, 3), (2, 3, 0)])
def test_empty_mixes(field, shape):
    rows, terms, length = shape
    mixed = field.combine(np.ones((rows, terms), np.int64), np.ones((terms, length), field.dtype))
    np.testing.assert_array_equal(mixed, np.zeros((rows, length), field.dtype), strict=True)


@pytest.mark.parametrize("shape", [(4, 7), (6, 3), (1, 1), (17, 18)])
def test_row_reduction_finds_the_echelon_form_that_made_the_tiles(field, shape):
    height, width = shape
    random = np.random.default_rng(0)
    forms, tiles, pivots = [], [], []
    for rank in {0, 1, min(shape) // 2, min(shape)}:
        columns = np.sort(random.choice(width, rank, replace=False))
        form = np.zeros(shape, np.int64)
        form[:rank] = elements(field, (rank, width), rank) * (np.arange(width) > columns[:, None])
        form[:rank, columns] = np.eye(rank, dtype=int)
        triangular = np.tril(elements(field, (height, height), rank), -1)
        triangular += np.diag(random.integers(1, field.order, height))
        tiles.append(field.combine(random.permutation(triangular), field.vector(form)))
        forms.append(form)
        pivots.append([*columns, *[-1] * (height - rank)])
    tiles = np.array(tiles, np.int64)
    before = tiles.copy()
    reduced, found = field.row_reduce(tiles)
    np.testing.assert_array_equal(reduced, forms, strict=True)
    np.testing.assert_array_equal(found, pivots, strict=True)
    np.testing.assert_array_equal(tiles, before)


@pytest.mark.parametrize("name", ["GF(251)", "GF(65521)", "GF(4294967291)", "int", *BINARY[1:3]])
def test_every_path_that_this_processor_has(name):
    field = parse_field(name)
    # More than one band of rows, group of vectors and block of bytes, and a ragged end.
    weights, vectors = elements(field, (66, 19)), elements(field, (19, 2603), seed=1)
    weights[0], weights[1], vectors[:, :9] = field.order - 1, 1, field.order - 1
    expected = reduce(field.add, field.multiply(weights.T[:, :, None], vectors[:, None]))
    raw = b"." + vectors.astype(field.dtype).tobytes()
    unaligned = np.frombuffer(raw, field.dtype, offset=1).reshape(vectors.shape)
    long, long_expected = field.vector(np.tile(vectors, 7)), field.add(np.tile(expected[2:4], 7), 1)
    for path in paths(field.order, field.polynomial is not None):
        sums = np.ones((66, 2603), field.dtype)
        mixer = Mixer(field.order, field.polynomial, field.dtype, path)
        mixer.accumulate(sums, np.arange(66), 1, weights, unaligned[:, 1:-1], True)
        assert (sums[:, 1:-1] == expected[:, 1:-1]).all(), path
        assert (sums[:, [0, -1]] == 1).all(), path
        # Long vectors are split at their first cache line, wherever that falls.
        for skip in (0, 1, 5, 31):
            sums = np.ones((2, long.shape[1]), field.dtype)
            mixer.accumulate(sums, np.arange(2), skip, weights[2:4], long[:, skip:], False)
            assert (sums[:, skip:] == long_expected[:, skip:]).all(), path
            assert (sums[:, :skip] == 1).all(), path


def test_every_product_in_gf256_is_that_of_galois():
    values = galois.GF(256).elements
    mixed = parse_field("GF(256)").combine(np.arange(256)[:, None], np.asarray(values)[None])
    np.testing.assert_array_equal(mixed, np.multiply.outer(values, values).view(np.ndarray))


@pytest.mark.parametrize(
    ("rows", "start", "weight"),
    [([2], 0, 1), ([-1], 0, 1), ([0], 1, 1), ([0], -1, 1), ([0, 1], 0, 1), ([0], 0, 256)],
)
def test_kernels_refuse_to_reach_outside_their_arrays(rows, start, weight):
    sums = parse_field("GF(256)").sums(2, 3, np.dtype("u1"), 1)
    with pytest.raises(ValueError, match="shape"):
        sums.add(np.array(rows), start, np.array([[weight]]), np.ones((1, 3), "u1"))
    assert not sums.total().any()


def test_threads_share_a_kernel():
    field = parse_field("GF(65537)")
    weights = [elements(field, (4, 4), seed) for seed in range(32)]
    vectors = field.vector(elements(field, (4, 20_001)))
    with ThreadPoolExecutor(4) as pool:
        mixes = pool.map(lambda own: field.combine(own, vectors), weights)
    for own, mixed in zip(weights, mixes, strict=True):
        np.testing.assert_array_equal(mixed, own @ vectors % 65537)
