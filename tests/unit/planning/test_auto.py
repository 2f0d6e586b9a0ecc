import csv
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy.io import mmread
from scipy.linalg import block_diag
from scipy.sparse import random_array

from codedcast.errors import InputError, JobCancelledError
from codedcast.fields import REAL
from codedcast.planning.cancellation import cancelled_by
from codedcast.planning.limits import SCHEMES, Limits
from codedcast.planning.planner import make_plan
from codedcast.planning.schemes import weaving
from codedcast.planning.schemes.peeling import Shape, peeling_table
from codedcast.planning.validation import checked_plan
from tests.unit.planning.oracle import BIG_PRIME, growth, planned, random_dense, shuffled

DATA = Path(__file__).parents[4] / "shared" / "data"


@pytest.mark.parametrize("field", ["real", BIG_PRIME])
@pytest.mark.parametrize(
    ("files", "users", "capacity", "fanout", "rate", "bound"),
    [
        (10, 6, 3, 3, 12, 12),
        (20, 8, 8, 8, 11, 11),
        (16, 31, 16, 16, 16, 16),
        (32, 17, 16, 16, 19, 18),
        (40, 9, 12, 8, 21, 19),
        (50, 20, 6, 4, 113, 112),
        (64, 32, 8, 8, 138, 137),
    ],
)
def test_dense_demands_come_close_to_the_converse(
    field, files, users, capacity, fanout, rate, bound
):
    for seed in range(3):
        weights = random_dense(users, files, field, seed)
        plan = planned(weights, capacity, fanout, field=field)
        assert bound <= plan.rate <= rate
        if field == "real":
            assert plan.converse == bound
            assert growth(plan, weights) < 16


@pytest.mark.parametrize("shape", [(5, 700), (700, 5), (130, 150), (128, 149)])
def test_blocks_beyond_the_peeling_table_stay_close(shape):
    plan = planned(random_dense(*shape), 3, 3)
    assert plan.rate <= plan.converse * 1.01


@pytest.mark.parametrize("field", ["real", BIG_PRIME, "GF(2^8)"])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_braid_beats_peeling(field, transposed):
    weights = random_dense(9, 20, field)
    plan = (
        planned(weights.T, 8, 4, field=field) if transposed else planned(weights, 4, 8, field=field)
    )
    peeled = peeling_table(9, 20, Shape(4, 8, 8)).rate[9, 20]
    assert plan.scheme == "braided"
    assert plan.rate < peeled
    if field == "real":
        assert growth(plan, weights.T if transposed else weights) <= 10
    else:
        assert plan.rate == -(-9 * 20 // (8 + 4 - 1))


def read_table(name):
    if name.endswith(".mtx"):
        return mmread(DATA / name, spmatrix=False).toarray()
    with (DATA / name).open() as file:
        header, *rows = csv.reader(file)
    if len(header) > 3:
        return np.array([row[1:] for row in rows], float)
    first, second, values = zip(*rows, strict=True)
    down, across = (np.unique(labels, return_inverse=True)[1] for labels in (first, second))
    weights = np.zeros((down.max() + 1, across.max() + 1))
    weights[down, across] = np.array(values, float)
    return weights.T if header[0] == "fips" else weights


@pytest.mark.skipif(not DATA.is_dir(), reason="the real demand matrices are not at hand")
@pytest.mark.parametrize(
    ("name", "rates"),
    [
        ("ibge_use_2021_68.csv", (412, 452, 439)),
        ("flusight_trained_mean_weights.csv", (56, 63, 57)),
        ("delphi_fips_hrr_table.csv", (768, 980, 1384)),
        ("lp_afiro.mtx", (28, 29, 35)),
    ],
)
def test_real_demands_in_any_order(name, rates):
    weights = read_table(name)
    for limits, rate in zip([(8, 4), (6, 6), (4, 8)], rates, strict=True):
        plan = planned(weights, *limits)
        assert plan.rate <= rate
        assert growth(plan, weights) < 10
        assert planned(shuffled(weights), *limits).rate <= 1.06 * plan.rate


def test_shuffled_blocks_are_planned_apart():
    blocks = block_diag(*(random_dense(8, 15, seed=seed) for seed in range(5)))
    assert planned(shuffled(blocks), 8, 8).rate == 5 * 8


def test_blocks_are_found_among_stray_weights():
    blocks = block_diag(*(random_dense(8, 15, seed=seed) for seed in range(5)))
    blocks[[0, 8, 16, 24], [20, 35, 50, 65]] = 1
    assert planned(shuffled(blocks), 8, 8).rate <= 5 * 8 + 4


def test_a_thin_part_beside_a_large_dense_one_is_sent_too():
    plan = planned(block_diag(random_dense(320, 330), np.ones((1, 3))), 8, 8)
    assert plan.rate == 320 * 330 // 15 + 1


def test_low_rank_narrows_the_tiles():
    weights = random_dense(16, 3) @ random_dense(3, 40, seed=1)
    assert planned(weights, 8, 8).rate == 2 * 3 * 40 // 10


@pytest.mark.parametrize("density", [0.3, 1])
def test_repeated_users_cost_nothing_more(density):
    wanted = np.random.default_rng(0).random((6, 60)) < density
    distinct = random_dense(6, 60) * wanted
    weights = shuffled(np.repeat(distinct, 8, axis=0) * random_dense(48, 1, seed=2))
    sums = sum(-(-count // 4) for count in wanted.sum(axis=1))
    assert planned(weights, 4, 8).rate <= sums
    assert planned(weights.T, 8, 4).rate <= sums


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("shape", [(17, 32), (40, 120)])
def test_lines_of_very_different_scale_lose_nothing(scheme, shape):
    random = np.random.default_rng(0)
    rows, columns = (
        1e12 ** random.integers(2, size=(shape[0], 1)),
        1e12 ** random.integers(2, size=shape[1]),
    )
    plain = random_dense(*shape)
    plan = planned(plain * rows * columns, 16, 16, scheme=scheme)

    error = (plan.decoding @ plan.encoding).toarray() / rows / columns - plain
    assert np.abs(error).max() < 1e-10
    assert plan.rate == planned(plain, 16, 16, scheme=scheme).rate


def test_a_large_tile_keeps_a_tiny_column():
    weights = random_dense(100, 3) @ random_dense(3, 120, seed=1)
    assert planned(weights).rate == 3
    weights[:, 7] = 1e-20 * random_dense(100, 1, seed=2).ravel()
    plan = planned(weights)
    assert plan.rate == 4
    assert np.allclose((plan.decoding @ plan.encoding).toarray()[:, 7], weights[:, 7], 1e-9, 0)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_weights_at_the_ends_of_float64(scheme):
    exponents = np.random.default_rng(0).integers(-320, 300, (9, 20))
    plan = planned(random_dense(9, 20) * 10.0**exponents, 4, 4, scheme=scheme)
    assert np.isfinite(plan.encoding.data).all()


def test_smooth_demands_get_well_conditioned_pivots():
    weights = np.exp(-8 * (np.linspace(0, 1, 12)[:, None] - np.linspace(0, 1, 23)) ** 2)
    assert growth(planned(weights, 12, 12, scheme="nullspace"), weights) < 5


def test_a_refused_weave_falls_back_to_tiles(monkeypatch):
    weights = random_dense(8, 20)
    monkeypatch.setattr(weaving, "WORST_GROWTH", 1.0)
    assert planned(weights, 8, 8).rate == 13


def test_a_sparse_matrix_is_never_made_dense():
    matrix = random_array((6000, 3000), density=4e-4, format="csr", rng=0)
    tracemalloc.start()
    plans = [make_plan(matrix, REAL, Limits(), scheme) for scheme in SCHEMES]
    assert plans[0].lower_bound <= plans[0].rate
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 6000 * 3000 * 8 / 3
    for plan in plans:
        checked_plan(plan, matrix, REAL)


@pytest.mark.parametrize(("files", "servers", "used"), [(15, None, 8), (14, 4, 4), (12, 2, 2)])
def test_eight_users_in_eight_transmissions(files, servers, used):
    plan = planned(random_dense(8, files), 8, 8, servers)
    assert (plan.rate, len(plan.servers)) == (8, used)


@pytest.mark.parametrize("sends", [1, 2, 3, 6])
@pytest.mark.parametrize("transposed", [False, True])
def test_each_server_sends_t_transmissions(sends, transposed):
    users, capacity, fanout = 12, 7, 6
    weights = random_dense(users, 3 * (fanout + capacity - sends))
    rate = weights.size // (fanout + capacity - sends)
    if transposed:
        weights, capacity, fanout = weights.T, fanout, capacity
    assert planned(weights, capacity, fanout, rate // sends).rate <= rate


def test_more_servers_buy_a_lower_rate_on_sparse_demands():
    weights = random_dense(40, 60) * (np.random.default_rng(3).random((40, 60)) < 0.5)
    rates = [planned(weights, 8, 4, servers).rate for servers in (80, 100, 120, None)]
    assert rates == sorted(set(rates), reverse=True)


@pytest.mark.parametrize(("scheme", "needed"), [("auto", 8), ("nullspace", 12)])
def test_too_few_servers_are_told_how_many(scheme, needed):
    with pytest.raises(InputError, match=f"needs {needed} servers, but servers is 7"):
        planned(random_dense(6, 10), 3, 3, 7, scheme=scheme)


@pytest.mark.parametrize(("capacity", "fanout", "released"), [(8, 8, 3447), (4, 16, 2367)])
def test_a_large_half_dense_matrix_keeps_the_rate_of_the_slow_search(capacity, fanout, released):
    weights = random_dense(120, 600) * (random_dense(120, 600, seed=1) > 0)
    assert planned(weights, capacity, fanout).rate <= 1.02 * released


def test_planning_stops_once_it_is_cancelled():
    stop, weights = threading.Event(), random_dense(6, 10)
    with cancelled_by(stop):
        assert planned(weights, 3, 3).rate == 12
        stop.set()
        with pytest.raises(JobCancelledError):
            planned(weights, 3, 3)
    assert planned(weights, 3, 3).rate == 12
