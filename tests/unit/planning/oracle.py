"""Checks of a plan that use none of the planner's own arithmetic."""

from fractions import Fraction
from functools import cache

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields import parse_field
from codedcast.planning.limits import Limits
from codedcast.planning.planner import make_plan
from tests.support.oracles import times_in_gf256

EXAMPLE_1 = np.array(
    [
        [1, 1, 1, 1, 1, 1, 1, 1, 1, 1],
        [1, 2, 3, 4, 5, 6, 2, 8, 9, 10],
        [1, 4, 9, 5, 3, 3, 5, 8, 4, 1],
        [1, 3, 4, 9, 4, 1, 2, 6, 3, 10],
        [1, 5, 6, 3, 9, 2, 4, 4, 5, 1],
        [1, 6, 7, 1, 9, 5, 10, 1, 10, 10],
    ]
)
BIG_PRIME = "GF(2147483647)"


def demands(weights, field="real"):
    return csr_array(parse_field(field).weights(weights))


def planned(weights, capacity=None, fanout=None, servers=None, field="real", scheme="auto"):
    """Plan, and hold the plan to its product and its limits."""
    limits = Limits(capacity, fanout, servers)
    plan = make_plan(demands(weights, field), parse_field(field), limits, scheme)
    assert_valid(plan, weights, limits)
    return plan


def random_dense(users, files, field="real", seed=0):
    random = np.random.default_rng(seed)
    if field == "real":
        return random.standard_normal((users, files))
    return random.integers(1, parse_field(field).order, (users, files))


def shuffled(weights, seed=0):
    random = np.random.default_rng(seed)
    return random.permutation(random.permutation(weights), axis=1)


def theorem_1(users, files, capacity, fanout):
    capacity, fanout = min(capacity or files, files), min(fanout or users, users)
    return fanout * -(-users // fanout) * -(-files // (fanout + capacity - 1))


def growth(plan, weights):
    totals = np.abs(weights).sum(axis=1)
    paths = abs(plan.decoding) @ abs(plan.encoding).sum(axis=1)
    return (paths[totals > 0] / totals[totals > 0]).max(initial=0)


_gf256_product = cache(times_in_gf256)


def _paths(plan):
    """Every (user, file, c, a), where c · a is a term of that entry of C·A."""
    heard, mixed = plan.decoding.T.tolil(), plan.encoding.tolil()
    for row in range(plan.rate):
        for user, weight in zip(heard.rows[row], heard.data[row], strict=True):
            for file, share in zip(mixed.rows[row], mixed.data[row], strict=True):
                yield user, file, weight, share


def assert_product(plan, weights):
    order = parse_field(plan.field).order
    if order is None and (np.iscomplexobj(weights) or weights.size > 200):
        error = np.abs(plan.decoding @ plan.encoding - weights).sum(axis=1)
        assert (error <= 1e-13 * np.abs(weights).sum(axis=1)).all()
        return
    number = Fraction if order is None else int
    residual = [[number(weight) for weight in row] for row in weights.tolist()]
    for user, file, weight, share in _paths(plan):
        if order == 256:
            residual[user][file] ^= _gf256_product(weight, share)
        else:
            residual[user][file] -= number(weight) * number(share)
    for errors, row in zip(residual, weights.tolist(), strict=True):
        if order is None:
            assert sum(map(abs, errors)) <= sum(abs(Fraction(each)) for each in row) / 10**13
        else:
            assert not any(error % order for error in errors)


def assert_valid(plan, weights, limits):
    users, files = weights.shape
    assert plan.decoding.shape == (users, plan.rate)
    assert plan.encoding.shape == (plan.rate, files)
    for factor in plan.decoding, plan.encoding:
        assert factor.has_canonical_format
        assert factor.data.all()
    assert_product(plan, weights)

    heard, mixed = plan.decoding.T.tolil().rows, plan.encoding.tolil().rows
    assert all(heard)
    assert all(mixed)
    sent = sorted(row for server in plan.servers for row in server.transmissions)
    assert sent == list(range(plan.rate))
    assert len(plan.servers) <= (limits.servers or plan.rate)
    for number, server in enumerate(plan.servers):
        rows = list(server.transmissions)
        assert set(plan.server_of[rows]) == {number}
        assert list(server.subfunctions) == sorted(set().union(*mixed[rows]))
        assert list(server.users) == sorted(set().union(*heard[rows]))
        assert len(server.subfunctions) <= plan.capacity <= (limits.capacity or files)
        assert len(server.users) <= plan.fanout <= (limits.fanout or users)
    assert plan.evaluations == sum(len(server.subfunctions) for server in plan.servers)
    assert plan.deliveries == sum(map(len, heard))
