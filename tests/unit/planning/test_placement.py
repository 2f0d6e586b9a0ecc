from itertools import combinations, product

import numpy as np
import pytest

from codedcast.errors import InputError
from codedcast.fields import parse_field
from codedcast.planning.limits import Limits
from codedcast.planning.placement import plan_on_placement
from tests.unit.planning.oracle import BIG_PRIME, assert_valid, demands, growth, random_dense


def cycle(workers, copies, files=None):
    return (np.arange(files or workers) - np.arange(workers)[:, None]) % workers < copies


def placed(weights, holds, *limits, field="real", **how):
    limits = Limits(*limits)
    plan, workers = plan_on_placement(
        demands(weights, field), parse_field(field), limits, holds, **how
    )
    assert_valid(plan, weights, limits)
    for server, worker in zip(plan.servers, workers, strict=True):
        assert holds[worker, list(server.subfunctions)].all()
    return plan


def best_uncoded(wanted, holds):
    """Try every set of raw files, and for each user every set of workers."""
    teams = [
        (size, holds[list(team)].any(axis=0))
        for size in range(len(holds) + 1)
        for team in combinations(range(len(holds)), size)
    ]
    return min(
        sum(raw)
        + sum(next(size for size, held in teams if (held | raw | ~row).all()) for row in wanted)
        for raw in product([False, True], repeat=holds.shape[1])
    )


@pytest.mark.parametrize("field", ["real", "int", BIG_PRIME, "GF(2^8)"])
@pytest.mark.parametrize(
    ("users", "holds", "coded", "uncoded"),
    [
        (3, cycle(5, 3), 3, 5),
        (3, cycle(5, 3, 10), 5, 6),
        (4, cycle(3, 2, 60), 6, 8),
        (3, np.kron(np.eye(2), cycle(5, 3)) > 0, 6, 10),
        (3, cycle(4, 1, 40), 12, 12),
    ],
)
def test_copies_are_used_to_code(field, users, holds, coded, uncoded):
    weights = random_dense(users, holds.shape[1], field)
    assert placed(weights, holds, field=field).rate == coded
    plain = placed(weights, holds, field=field, coded=False)
    assert (plain.rate, plain.uncoded, plain.scheme) == (uncoded, True, "covered")


def test_limits_hold_across_workers():
    assert placed(random_dense(6, 5), cycle(5, 3), 3, 3).rate == 6
    assert placed(random_dense(3, 5), cycle(5, 4), 3).rate == 3
    assert placed(random_dense(3, 5), cycle(5, 3), None, None, 2).rate <= 6
    with pytest.raises(InputError, match="needs 2 servers"):
        placed(random_dense(3, 5), cycle(5, 3), None, None, 1)


@pytest.mark.parametrize("seed", range(40))
def test_no_uncoded_plan_sends_less(seed):
    random = np.random.default_rng(seed)
    users, files, workers = random.integers(1, [6, 8, 6])
    field = ["real", "GF(2)", "GF(11)", "real"][seed % 4]
    weights = random_dense(users, files, field, seed)
    weights *= random.random(weights.shape) < random.choice([0.5, 1])
    holds = random.random((workers, files)) < random.choice([0.3, 0.7])
    holds[random.integers(workers, size=files), np.arange(files)] = True

    least, plan = best_uncoded(weights != 0, holds), placed(weights, holds, field=field)
    assert plan.rate <= placed(weights, holds, field=field, coded=False).rate == least
    assert field != "real" or growth(plan, weights) <= 48
    placed(weights, holds, *random.integers(1, 5, 2), field=field)
    assert placed(weights, holds, 2, field=field, scheme="unicast").scheme == "unicast"


def test_many_files():
    weights, holds = random_dense(4, 100_000), cycle(7, 3, 100_000)
    assert placed(weights, holds).rate <= 12


def test_a_wanted_file_needs_a_holder():
    holds = np.array([[True, False, False]])
    assert placed(np.array([[2.0, 0, 0]]), holds).rate == 1
    with pytest.raises(InputError, match="no worker holds file 2"):
        placed(np.array([[2.0, 0, 1]]), holds)


def test_the_alternatives_are_what_the_other_schemes_send_on_the_same_placement():
    weights, holds = np.random.default_rng(0).normal(size=(3, 12)), cycle(4, 1, 12)
    alternatives = placed(weights, holds).alternatives
    assert alternatives["unicast"] == 3 * 4
    assert alternatives == {it: placed(weights, holds, scheme=it).rate for it in alternatives}
