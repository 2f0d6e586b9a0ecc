"""Every scheme and field gives what direct computation gives."""

import galois
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import codedcast
from codedcast.tasks import outputs

SCHEMES = "auto", "nullspace", "tessellated", "unicast", "broadcast"
MODULI = {"GF(2)": 2, "GF(11)": 11, "GF(2147483647)": 2**31 - 1, "GF(2^61-1)": 2**61 - 1}


def exact_product(demands, files):
    return np.asarray(demands).astype(object) @ np.asarray(files).astype(object)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 14)),
    limits=st.tuples(st.integers(1, 6), st.integers(1, 6)),
    density=st.sampled_from([0, 0.3, 1]),
    field=st.sampled_from(["real", "int", *MODULI]),
    scheme=st.sampled_from(SCHEMES),
    seed=st.integers(0, 2**32),
)
def test_any_job_is_right_and_sends_its_rate(cluster, shape, limits, density, field, scheme, seed):
    rng = np.random.default_rng(seed)
    low, high = (0, MODULI[field]) if field in MODULI else (-1000, 1000)
    demands = rng.integers(low, high, shape) * (rng.random(shape) < density)
    files = rng.integers(low, high, (shape[1], 5))
    how = {"capacity": limits[0], "fanout": limits[1], "field": field, "scheme": scheme}
    result = cluster.submit(demands, files, **how).result(60)
    expected = exact_product(demands, files)
    if field == "real":
        allowed = 1e-12 * (abs(demands) @ abs(files).max(axis=1))
        assert (abs(np.asarray(result) - expected) <= allowed[:, None]).all()
    else:
        assert np.asarray(result).tolist() == (expected % high if low == 0 else expected).tolist()
    plan = codedcast.plan(demands, **how)
    assert result.report.transmissions == result.report.rate == plan.rate
    if not result.report.retransmissions:
        assert result.report.deliveries == plan.decoding.nnz


@pytest.mark.parametrize(
    "field",
    [galois.GF(2**8), galois.GF(2**8, irreducible_poly=0x11B), galois.GF(2**16), galois.GF(343)],
)
def test_galois_arrays_keep_their_field_also_inside_the_function(run, field):
    demands, files = field.Random((5, 9), seed=1), field.Random((9, 7), seed=2)
    result = run(demands, files, lambda file: file * file, capacity=3, fanout=3)
    assert np.array_equal(result, (demands @ files**2).view(np.ndarray))


@pytest.mark.parametrize(
    ("shape", "density", "how"),
    [
        ((8, 20), 1, {"capacity": 8, "fanout": 8}),
        ((31, 16), 1, {"capacity": 16, "fanout": 16}),
        ((9, 40), 1, {"capacity": 12, "fanout": 8}),
        ((8, 14), 1, {"capacity": 8, "fanout": 8, "servers": 4}),
        ((40, 90), 0.4, {"capacity": 6, "fanout": 6}),
        ((60, 200), 0.02, {"capacity": 4, "fanout": 8}),
    ],
    ids=["woven", "transposed", "peeled", "fixed pool", "blocks", "sparse"],
)
@pytest.mark.parametrize("field", ["real", "GF(65537)"])
def test_each_kind_of_plan_runs_at_its_rate(shape, density, how, field):
    rng = np.random.default_rng(3)
    demands = rng.integers(1, 65537, shape) * (rng.random(shape) < density)
    files = rng.integers(1, 65537, (shape[1], 50))
    result = codedcast.run(sparse.csr_array(demands), files, field=field, **how)
    expected = demands @ files
    assert np.allclose(
        result, expected if field == "real" else expected % 65537, rtol=1e-12, atol=0
    )
    assert result.report.transmissions == codedcast.plan(demands, field=field, **how).rate
    assert result.report.retransmissions == 0
    if "servers" in how:
        assert (result.report.servers, result.report.workers) == (4, 4)


@pytest.mark.parametrize("how", [{}, {"capacity": 5, "fanout": 4}, {"scheme": "broadcast"}])
def test_long_vectors_cross_chunks_and_blocks(run, monkeypatch, how):
    monkeypatch.setattr(outputs, "_BLOCK_BYTES", 5 << 20)
    rng = np.random.default_rng(4)
    demands, files = rng.normal(size=(7, 13)), rng.normal(size=(13, 300_001))
    result = run(demands, files, **how)
    assert abs(np.asarray(result) - demands @ files).max() < 1e-11
    assert result.report.transmitted_bytes == result.report.rate * files[0].nbytes


@pytest.mark.parametrize("shape", [(3, 40), (40, 3)], ids=["sums", "raw outputs"])
def test_a_kept_plan_takes_each_jobs_own_weights_and_zeros(run, shape):
    rng = np.random.default_rng(8)
    files = rng.integers(0, 11, (shape[1], 5000))
    patterns = [1, rng.random(shape) < 0.6, rng.random(shape) < 0.6]
    for wanted in 2 * patterns:
        for field, scale in ("real", 1), ("real", 1j), ("int", -1), ("GF(11)", 1):
            demands = scale * rng.integers(1, 11, shape) * wanted
            result, direct = run(demands, files, field=field), demands @ files
            assert np.array_equal(result, direct % 11 if field == "GF(11)" else direct)
            assert result.report.scheme == ("unicast" if shape[0] == 3 else "broadcast")


def test_each_worker_evaluates_a_subfunction_once_per_job():
    calls = []
    with codedcast.connect(workers=1) as cluster:
        demands = np.random.default_rng(5).normal(size=(9, 12))
        job = cluster.submit(
            demands, range(12), lambda k: calls.append(k) or k, capacity=4, fanout=9
        )
    assert sorted(calls) == list(range(12))
    assert (job.result().report.evaluations, job.result().report.workers) == (12, 1)


def test_a_second_job_on_the_same_library_ships_no_files(run):
    rng = np.random.default_rng(6)
    demands, files = rng.normal(size=(6, 10)), rng.normal(size=(10, 100))
    shipped = [run(demands, files, capacity=3, fanout=3).report.file_bytes for _ in range(2)]
    assert shipped[0] >= files.nbytes
    assert shipped[1] == 0


def test_with_no_limits_the_report_says_what_was_chosen_and_why(run):
    files = np.random.default_rng(7).normal(size=(6, 10))
    first, second = (run(np.ones((2, 6)), files).report for _ in range(2))
    assert "until it has been measured" in first.reason
    assert "should finish first, in about" in second.reason
