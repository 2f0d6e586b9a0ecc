"""Whichever workers send a stripe, users decode what a plain loop gives."""

import itertools

import galois
import numpy as np
import pytest

from codedcast.fields import parse_field
from codedcast.planning.checks import CodeBound
from codedcast.planning.subsets import Subsets
from codedcast.planning.windows import codes_of
from tests.unit.planning.oracle import planned, random_dense

# Users, files, capacity and fanout: one tile, tiles with several mixes for each server, several
# tiles, and shapes that leave a raw file, a woven strip or a user over.
SHAPES = [
    (8, 15, 8, 8),
    (9, 12, 4, 9),
    (8, 14, 8, 8),
    (5, 7, 6, 5),
    (6, 10, 3, 3),
    (8, 16, 8, 8),
    (4, 17, 4, 4),
    (9, 15, 8, 8),
]
LENGTH = 6


def random_subset(subsets, random):
    """From the workers that happen to be ready first."""
    order = random.permutation(len(subsets.code.mixes))
    return subsets.choose(dict(zip(order.tolist(), itertools.count(), strict=False)))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("field", ["GF(2)", "GF(11)", "GF(65537)", "GF(2^8)"])
def test_random_subsets_decode_exactly(field, shape):
    random, elements = (
        np.random.default_rng(1),
        galois.GF(parse_field(field).order, compile="python-calculate"),
    )
    weights = random.integers(0, elements.order, shape[:2])
    outputs = elements(random.integers(0, elements.order, (shape[1], LENGTH)))
    codes = codes_of(planned(weights, *shape[2:], field=field))
    sent = [elements(code.mixes) @ outputs[code.files] for code in codes]
    expected = elements(weights) @ outputs
    for _ in range(4):
        results = elements.Zeros((shape[0], LENGTH))
        for code, mixes in zip(codes, sent, strict=True):
            subsets = Subsets(code)
            subset = random_subset(subsets, random)
            results[code.users] += elements(subsets.decoding(subset)) @ mixes[sorted(subset)]
        assert np.array_equal(results, expected)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(
    ("dtype", "tolerance", "promised"),
    [("f8", 0, 1e-12), ("f4", 0, 1e-5), ("c16", 0, 1e-12), ("f8", 1e-3, 1e-3)],
)
def test_random_subsets_keep_the_promised_error(dtype, tolerance, promised, shape):
    random, dtype = np.random.default_rng(2), np.dtype(dtype)
    weights = random_dense(*shape[:2]) + (
        1j * random_dense(*shape[:2], seed=1) if dtype.kind == "c" else 0
    )
    sizes = 10 ** random.uniform(-1, 1, (shape[1], 1))
    outputs = (sizes * random.standard_normal((shape[1], LENGTH))).astype(dtype)
    peaks = np.abs(outputs).max(axis=1, keepdims=True).astype(float)
    judges = [
        Subsets(code, rounded=bool(tolerance)) for code in codes_of(planned(weights, *shape[2:]))
    ]
    for it in judges:
        bound = CodeBound(it.code.demands, peaks[it.code.files], [dtype], tolerance, len(judges))
        assert not len(it.watch(bound.slack))
    exact = weights.astype(np.clongdouble) @ outputs.astype(np.clongdouble)
    for _ in range(25):
        results = np.zeros(exact.shape, complex)
        for it in judges:
            subset = random_subset(it, random)
            mixes = (it.code.mixes[sorted(subset)] @ outputs[it.code.files]).astype(dtype)
            if tolerance:
                # Some element meets each user's worst case, or nearly.
                errors = np.array([error for _, error in sorted(it.errors(subset).items())])
                signs = np.sign(
                    it.decoding(subset)[random.integers(len(it.code.users), size=LENGTH)]
                )
                mixes = mixes + errors * signs.T
            results[it.code.users] += it.decoding(subset) @ mixes
        assert (np.abs(results - exact) <= promised * np.abs(weights) @ peaks).all()


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_role_keeps_to_capacity_and_fanout(shape):
    plan = planned(random_dense(*shape[:2]), *shape[2:])
    codes = codes_of(plan)
    assert sum(code.rank for code in codes) == plan.rate
    for code in codes:
        for role in code.roles:
            assert code.mixes[list(role.mixes)].any(axis=0).sum() <= shape[2]
            assert code.listeners[list(role.mixes)].any(axis=0).sum() <= shape[3]


def test_any_enough_windows_decode_a_tile_of_ordinary_weights():
    field = "GF(2147483647)"
    (code,) = codes_of(planned(random_dense(4, 8, field), 5, 4, field=field))
    assert len(code.roles) == 8
    assert all(map(code.is_independent, map(frozenset, itertools.combinations(range(8), 4))))


def test_a_subset_that_magnifies_rounding_too_much_is_not_used():
    (code,) = codes_of(planned(weights := random_dense(8, 15), 8, 8))
    subsets = Subsets(code)
    subsets.watch(CodeBound(code.demands, np.ones((15, 1)), [np.dtype("f4")], 0, 1).slack)
    verdicts = set()
    for members in itertools.islice(itertools.combinations(range(15), 8), 0, None, 40):
        mixes = code.mixes[list(members)]
        paths = np.abs(weights @ np.linalg.pinv(mixes)) @ np.abs(mixes).sum(axis=1)
        growth = (paths / np.abs(weights).sum(axis=1)).max()
        passes = subsets.passes(frozenset(members))
        assert passes == (growth < 83) or 80 < growth < 86
        verdicts.add(passes)
    assert verdicts == {True, False}
