"""Plans as a researcher uses them, and as the master reuses them from round to round."""

import json
from pathlib import Path

import galois
import numpy as np
import pytest
from click.testing import CliRunner

import codedcast
from codedcast import InputError, Plan
from codedcast.cli.plan import plan as plan_command
from codedcast.planning.limits import SCHEMES

WEIGHTS = np.array([[1, 2, 3, 4, 5], [2, -1, 0.5, 7, 1], [3, 1, -4, 1, 6]])
FILES = np.random.default_rng(0).standard_normal((5, 7))
C = WEIGHTS[:, :3]
A = np.hstack([np.eye(3), np.linalg.solve(C, WEIGHTS[:, 3:])])


def sums(result):
    return np.array(list(result.values()))


def test_a_plan_saved_by_release_0_2_opens_whole_and_runs(run):
    plan = Plan.load(Path(__file__).parent / "fixtures" / "plan-0.2.0.npz")

    assert (plan.scheme, plan.field, plan.capacity, plan.fanout) == ("nullspace", "real", 3, 3)
    assert (plan.rate, plan.deliveries, plan.evaluations, len(plan.servers)) == (3, 9, 9, 3)
    assert plan.piece_of.tolist() == [0, 0, 0]
    np.testing.assert_allclose((plan.decoding @ plan.encoding).toarray(), WEIGHTS)
    result = run(WEIGHTS, FILES, plan=plan)
    np.testing.assert_allclose(sums(result), WEIGHTS @ FILES)
    assert result.report.transmissions == 3


def test_own_factors_are_saved_drawn_and_run(run, tmp_path):
    plan = Plan.from_factors(C, A, capacity=3, fanout=3)
    plan.save(tmp_path / "own.npz")

    assert len(plan.plot().axes) == 3
    for given in plan, tmp_path / "own.npz", Plan.load(tmp_path / "own.npz"):
        result = run(WEIGHTS, FILES, plan=given)
        np.testing.assert_allclose(sums(result), WEIGHTS @ FILES)
        assert (result.report.scheme, result.report.transmissions) == ("custom", 3)


def test_own_factors_in_exact_fields(run):
    field = galois.GF(11)
    left, right, files = (
        field.Random((4, 3), seed=1),
        field.Random((3, 5), seed=2),
        field.Random((5, 6), seed=3),
    )
    result = run(left @ right, files, plan=Plan.from_factors(left, right))
    assert (sums(result) == np.array(left @ right @ files)).all()

    left, right = np.array([[1, -1, 0], [2, 3, 0]]), np.array([[1, 5, 0], [0, 5, -7], [1, 1, 1]])
    plan = Plan.from_factors(left, right, field="int", capacity=3, server_of=[2, 1, 0])
    assert [server.subfunctions for server in plan.servers] == [(1, 2), (0, 1)]
    files = np.arange(-4, 5).reshape(3, 3)
    assert (sums(run(left @ right, files, plan=plan)) == left @ right @ files).all()


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"capacity": 2}, "row 0 of A computes 3 subfunctions"),
        ({"fanout": 2}, "column 0 of C reaches 3 users"),
        ({"capacity": 3, "server_of": [0, 1, 1]}, "server 1 computes 4 subfunctions"),
        ({"server_of": [0, 1]}, "server_of must"),
        ({"demands": WEIGHTS * [[1], [1.000001], [1]]}, "row 1 of C·A differs"),
        ({"A": A[:2]}, "C has 3 columns and A has 2 rows"),
        ({"A": A * np.nan}, "A is not a valid matrix"),
    ],
)
def test_bad_factors_are_refused_with_their_place(how, cause):
    with pytest.raises(InputError, match=cause):
        Plan.from_factors(**{"C": C, "A": A} | how)


def test_a_job_refuses_factors_of_other_demands(run):
    with pytest.raises(InputError, match="row 2 of C·A differs"):
        run(WEIGHTS * [[1], [1], [2]], FILES, plan=Plan.from_factors(C, A))


@pytest.mark.parametrize("scheme", SCHEMES[1:])
def test_every_construction_runs_by_name(run, scheme):
    result = run(WEIGHTS, FILES, capacity=2, fanout=2, scheme=scheme)
    np.testing.assert_allclose(sums(result), WEIGHTS @ FILES)
    assert result.report.scheme == scheme


def test_a_named_construction_is_the_one_built():
    weights = np.random.default_rng(0).standard_normal((9, 40))
    plans = {name: codedcast.plan(weights, capacity=12, fanout=8, scheme=name) for name in SCHEMES}
    assert (plans["braided"].rate, plans["peeled"].rate) == (20, 21)
    assert plans["covered"].uncoded


def test_a_sweep_takes_a_grid(tmp_path):
    swept = codedcast.sweep(WEIGHTS, [5, 2], range(1, 4, 2), scheme="unicast")
    assert (swept.capacities, swept.fanouts, swept.rates) == ([2, 5], [1, 3], [[9, 9], [3, 3]])
    with pytest.raises(InputError, match="fanouts must be whole numbers"):
        codedcast.sweep(WEIGHTS, fanouts=[0])

    np.save(tmp_path / "w.npy", WEIGHTS)
    words = [str(tmp_path / "w.npy"), "--capacities", "1,3", "--fanout", "3", "--json"]
    assert json.loads(CliRunner().invoke(plan_command, words).output)["rates"] == [[5], [3]]


@pytest.mark.parametrize("field", ["real", "int"])
@pytest.mark.parametrize(
    "how",
    [
        {},
        {"capacity": 40, "fanout": 5, "scheme": "unicast"},
        {"capacity": 6, "fanout": 5, "scheme": "covered"},
        {"capacity": 6, "fanout": 5},
    ],
)
def test_rounds_with_fresh_weights_in_the_same_places(run, field, how):
    random = np.random.default_rng(1)
    files = random.integers(100, size=(90, 4))
    for wanted in np.ones((20, 90), bool), random.random((20, 90)) < 0.7:
        for _ in range(3):
            weights = wanted * random.integers(1, 10**6, wanted.shape)
            result = run(weights, files, field=field, **how)
            np.testing.assert_allclose(sums(result), weights @ files, rtol=1e-11)
            if how:
                assert result.report.rate == codedcast.plan(weights, field=field, **how).rate


def test_a_round_of_low_rank_is_planned_anew(run):
    random = np.random.default_rng(2)
    files, generic = random.standard_normal((80, 3)), random.standard_normal((20, 80))
    low = random.standard_normal((20, 2)) @ generic[:2]
    for weights, rate in (generic, 20), (low, 2), (2 * generic, 20):
        result = run(weights, files, capacity=80)
        np.testing.assert_allclose(sums(result), weights @ files)
        assert result.report.rate == rate
