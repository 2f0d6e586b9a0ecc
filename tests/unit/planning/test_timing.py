import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from codedcast.fields import CHECKED_INTEGERS, REAL, parse_field
from codedcast.planning.limits import Limits
from codedcast.planning.timing import Choice, Costs, Grid, build, choose
from codedcast.storage.plans import plan_from_bytes, plan_to_bytes
from tests.unit.planning.oracle import assert_valid, demands, random_dense

MIB = 1 << 20
NARROW = 2.5e6


def fastest(weights, costs):
    matrix = demands(weights)
    plan = build(matrix, REAL, choose(Grid(matrix), costs))
    assert_valid(plan, weights, Limits(servers=costs.workers))
    return plan


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    field=st.sampled_from(["real", "int", "GF(2)"]),
    shape=st.tuples(st.integers(1, 12), st.integers(1, 20)),
    density=st.sampled_from([0, 0.2, 0.7, 1]),
    scheme=st.sampled_from(["unicast", "broadcast", "nullspace"]),
    cuts=st.tuples(st.integers(1, 4), st.integers(1, 4), st.integers(1, 4)),
)
def test_every_choice_builds_a_valid_plan(field, shape, density, scheme, cuts):
    random = np.random.default_rng(shape)
    weights = random.integers(1, 2 if field == "GF(2)" else 9, shape)
    weights *= random.random(shape) < density
    down, across, sharing = cuts
    choice = Choice(scheme, 1 if scheme == "broadcast" else down, across, sharing)
    plan = build(demands(weights, field), parse_field(field), choice)

    assert_valid(plan, weights, Limits(servers=choice.servers))
    assert plan_from_bytes(plan_to_bytes(plan)).reason == plan.reason


def test_an_unmeasured_function_is_evaluated_once_across_all_workers():
    plan = fastest(random_dense(8, 64), Costs(8))
    assert (len(plan.servers), plan.evaluations, plan.uncoded) == (8, 64, True)
    assert "assuming a costly function" in plan.reason
    assert plan.alternatives.keys() == {"unicast", "broadcast"}


def test_a_tiny_job_uses_one_worker():
    assert len(fastest(random_dense(6, 10), Costs(8, 1e-6, 64)).servers) == 1


def test_narrow_uplinks_publish_one_vector_each():
    plan = fastest(random_dense(8, 15), Costs(8, 1e-4, 4 * MIB, NARROW))
    assert (plan.rate, len(plan.servers)) == (8, 8)
    assert "publishing the largest part" in plan.reason


def test_narrow_uplinks_and_a_costly_function_are_coded():
    plan = fastest(random_dense(8, 15), Costs(8, 0.1, 4 * MIB, NARROW))
    assert (plan.scheme, plan.rate, plan.capacity) == ("nullspace", 8, 8)


def test_many_users_of_one_client_get_raw_outputs():
    costs = Costs(4, 0.01, MIB, copies_per_user=False)
    assert fastest(random_dense(200, 8), costs).rate == 8


def test_sparse_demands_keep_each_users_files_together():
    weights = np.arange(8)[:, None] == np.random.default_rng(0).permutation(64) % 8
    plan = fastest(weights.astype(float), Costs(4, 0.01, MIB))
    assert (plan.rate, plan.evaluations, len(plan.servers)) == (8, 64, 4)


def test_choices_are_equal_whatever_their_reasons():
    matrix = demands(random_dense(8, 64))
    first, second = (choose(Grid(matrix), Costs(4, seconds, 1024)) for seconds in (1.0, 2.0))
    assert first.reason != second.reason
    assert len({first, second}) == 1


def test_a_field_with_no_algebra_is_never_coded():
    weights = demands(np.arange(1, 41).reshape(4, 10), "int")
    plan = build(weights, CHECKED_INTEGERS, Choice("nullspace", 1, 1, 4))
    assert (plan.scheme, len(plan.servers)) == ("unicast", 4)
    assert (plan.encoding != weights).nnz == 0
