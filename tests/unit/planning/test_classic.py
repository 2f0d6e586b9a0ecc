import galois
import numpy as np
import pytest
from scipy.sparse import csr_array

from codedcast.errors import InputError
from codedcast.fields import CHECKED_INTEGERS
from codedcast.planning.bounds import converse
from codedcast.planning.limits import SCHEMES, Limits, check_scheme
from codedcast.planning.planner import make_plan
from tests.unit.planning.oracle import EXAMPLE_1, planned, random_dense


def test_example_1_sends_the_papers_mixes():
    plan = planned(EXAMPLE_1, 3, 3, field="GF(11)", scheme="nullspace")
    equations_13_to_15 = np.array([[2, 0, 0, -9, -16], [0, -1, 0, -8, -14], [0, 0, 2, -5, -10]])

    mixes = plan.encoding.toarray()[:3]
    assert not mixes[:, 5:].any()
    assert np.array_equal(mixes[:, :5] * [[2], [-1], [2]] % 11, equations_13_to_15 % 11)
    assert plan.alternatives == {"broadcast": 20, "nullspace": 12, "tessellated": 17, "unicast": 24}
    assert not plan.uncoded
    assert repr(plan).startswith("<Plan nullspace over GF(11): 6 users, 10 subfunctions, 12 trans")


@pytest.mark.parametrize("density", [0.2, 1])
def test_tessellated_sends_the_ranks_of_its_tiles(density):
    random = np.random.default_rng(1)
    weights = random.integers(3, size=(11, 14)) * (random.random((11, 14)) < density)
    tiles = [weights[i : i + 4, j : j + 3] for i in range(0, 11, 4) for j in range(0, 14, 3)]

    exact = sum(np.linalg.matrix_rank(galois.GF(3, compile="python-calculate")(t)) for t in tiles)
    assert planned(weights, 3, 4, field="GF(3)", scheme="tessellated").rate == exact
    real = sum(map(np.linalg.matrix_rank, tiles))
    assert planned(weights, 3, 4, scheme="tessellated").rate == real


def test_uncoded_schemes_need_no_algebra():
    weights = csr_array(np.array([[2**62, -3, 0], [5, 0, 7]]))
    sums = make_plan(weights, CHECKED_INTEGERS, Limits(), "unicast")
    raw = make_plan(weights, CHECKED_INTEGERS, Limits(), "broadcast")

    assert np.array_equal(sums.decoding.toarray(), np.eye(2))
    assert np.array_equal(raw.encoding.toarray(), np.eye(3))
    assert (sums.encoding != weights).nnz == (raw.decoding != weights).nnz == 0


@pytest.mark.parametrize("scheme", SCHEMES)
def test_zero_demands_send_nothing(scheme):
    plan = planned(np.zeros((3, 4)), 2, 2, servers=1, scheme=scheme)
    assert (plan.rate, plan.lower_bound, plan.servers, plan.evaluations) == (0, 0, (), 0)


def test_public_counts_are_plain_integers():
    plan = planned(random_dense(5, 9), np.int64(3), np.int32(2))
    counts = [plan.rate, plan.lower_bound, plan.converse, plan.capacity, plan.fanout]
    counts += [plan.deliveries, plan.evaluations, *plan.alternatives.values()]
    assert {type(count) for count in [*counts, *plan.servers[0].users]} == {int}


@pytest.mark.parametrize("scheme", ["unicast", "broadcast", "tessellated"])
@pytest.mark.parametrize("size", [8, 64])
def test_transmissions_that_fit_one_server_share_it(scheme, size):
    plan = planned(random_dense(size, size), 4, 4, scheme=scheme)
    assert len(plan.servers) == (size // 4) ** 2
    starts = [server.subfunctions[0] for server in plan.servers]
    assert starts == sorted(starts)


def test_the_lower_bound_uses_rank_and_counts():
    assert planned(random_dense(5, 9), scheme="broadcast").lower_bound == 5
    assert planned(np.ones((5, 9)), scheme="broadcast").lower_bound == 1
    assert planned(np.ones((5, 9)), 2, 2, scheme="broadcast").lower_bound == 14


def test_the_finite_converse_is_equation_16():
    # 32 · 64 / (16 + log C(32, 8) + log C(64, 8) − log(q − 1)), with logs to the base q = 256.
    assert converse(32, 64, 8, 8, 256) == 94
    assert converse(32, 64, 8, 8, None) == 137


@pytest.mark.parametrize("value", [0, -1, 2.5, "3", True])
@pytest.mark.parametrize("name", ["capacity", "fanout", "servers"])
def test_bad_limits_are_named(name, value):
    with pytest.raises(InputError, match=name):
        Limits(**{name: value})


def test_an_unknown_scheme_lists_the_known():
    with pytest.raises(InputError, match=r"tessellated.*'best'"):
        check_scheme("best")
