"""The bits that a mix travels in: more where it would overflow, and fewer where that will do."""

import ml_dtypes
import numpy as np
import pytest

import codedcast

SHAPE = {"capacity": 8, "fanout": 8}
UNCODED = [{"scheme": "unicast", "capacity": it} for it in (1, 2, 8)] + [{"scheme": "broadcast"}]


def gaussian(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def bits_sent(result, length):
    return 8 * result.report.transmitted_bytes / result.report.transmissions / length


def assert_within(tolerance, got, weights, files):
    files = np.asarray(files).astype(complex)
    allowed = tolerance * abs(weights) @ abs(files).max(axis=1)
    assert (abs(np.asarray(got) - weights @ files).max(axis=1) <= allowed).all()


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("plan", [*UNCODED, {}, {"capacity": 3, "fanout": 2}])
def test_terms_that_cancel_do_not_overflow(run, dtype, plan):
    weights = np.array([[2, -2, 1, 0, 0], [1, 1, 1, -1, -1], [0, 0, 0, 0, 1e-3]])
    files = np.tile(np.array([0.9 * np.finfo(dtype).max, 1], dtype), (5, 1))
    result = run(weights, files, **plan)
    assert result[0].dtype == dtype
    np.testing.assert_allclose(np.asarray(result), [files[0], files[0], files[0] / 1000], 1e-5)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_long_partial_sums_that_cancel_do_not_overflow(run, dtype):
    weights, huge = [[1] * 701 + [-1] * 700], np.finfo(dtype).max / 2
    result = run(weights, np.full((1401, 1), huge), scheme="unicast", capacity=701)
    assert result[0] == pytest.approx(huge, rel=1e-5)


def test_a_total_that_overflows_is_infinite_for_that_user_alone(run):
    result = run([[1, 1], [1, 0]], [[1e308], [1e308]], capacity=1)
    assert np.asarray(result).tolist() == [[np.inf], [1e308]]


def test_an_integer_overflow_fails_only_its_user(run):
    with pytest.raises(codedcast.Error, match="int64") as caught:
        run([[1, 1], [1, 0], [1, -1]], [2**62, 2**62], field="int", keep_going=True)
    assert dict(caught.value.results) == {1: 2**62, 2: 0}


@pytest.mark.parametrize("plan", [{"scheme": "broadcast"}, {"scheme": "unicast", "capacity": 1}])
@pytest.mark.parametrize(
    ("dtype", "field"),
    [
        *((it, "real") for it in ("f2", ml_dtypes.bfloat16, "i1", "u1", "i2", "i4", bool)),
        *((it, "int") for it in ("i1", "u2", "i4")),
        ("u1", "GF(65537)"),
    ],
)
def test_uncoded_outputs_travel_in_their_own_width(run, plan, dtype, field):
    weights = np.array([[3, 50, 7], [1, 2, 9]]) * (0.37 if field == "real" else 1)
    files = np.random.default_rng(1).integers(-(2**31), 2**31, (3, 500))
    files = (files / 2**20 if np.dtype(dtype).kind in "fV" else files).astype(dtype)
    result = run(weights, range(3), files.__getitem__, field=field, **plan)
    assert bits_sent(result, 500) == 8 * files.itemsize
    assert_within(1e-6 if field == "real" else 0, result, weights, files)


def test_each_leaf_travels_in_its_own_width(run):
    def state(k):
        return {"weights": gaussian(1000, seed=k).astype("f4"), "batches": k}

    result = run(gaussian(8, 15), range(15), state, **SHAPE)
    assert result.report.transmitted_bytes == result.report.transmissions * (4000 + 8)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("tolerance", "bits"), [(1e-2, 8), (1e-3, 12)])
def test_a_tolerance_saves_bits(run, tolerance, bits, seed):
    weights, files = gaussian(8, 15, seed=seed), gaussian(15, 20_000).astype("f4")
    result = run(weights, files, tolerance=tolerance, **SHAPE)
    assert (result.report.transmissions, result.report.retransmissions) == (8, 0)
    assert bits_sent(result, 20_000) <= bits
    assert result[0].dtype == "f4"
    assert_within(tolerance, result, weights, files)


@pytest.mark.parametrize("plan", [*UNCODED, SHAPE, {"capacity": 3, "fanout": 2}])
@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_a_tolerance_holds_for_files_of_any_size(run, plan, dtype):
    weights = gaussian(8, 15) * (gaussian(8, 15, seed=1) > -1)
    files = gaussian(15, 300) * 10 ** gaussian(15, 1) * (1 + 2j if dtype == "c16" else 1)
    files[3] = 0
    files = files.astype(dtype)
    for tolerance in 0.3, 1e-4:
        result = run(weights, files, tolerance=tolerance, **plan)
        assert_within(tolerance, result, weights, files)
        sent = result.report.transmissions + result.report.retransmissions
        assert result.report.transmitted_bytes < 0.9 * sent * files[0].nbytes


@pytest.mark.parametrize("plan", [SHAPE, {"scheme": "unicast"}])
def test_a_tolerance_holds_for_each_leaf_by_its_own_size(run, plan):
    sizes = {"large": 1e9, "small": 1e-9, "zero": 0}
    files = [{it: size * gaussian(500, seed=k) for it, size in sizes.items()} for k in range(15)]
    result = run(gaussian(8, 15), files, tolerance=1e-3, **plan)
    assert bits_sent(result, 1500) < 12
    for leaf in sizes:
        got = [value[leaf] for value in result.values()]
        assert_within(1e-3, got, gaussian(8, 15), [file[leaf] for file in files])


@pytest.mark.parametrize("plan", [SHAPE, *UNCODED])
def test_a_nan_under_a_tolerance_reaches_only_those_who_asked(run, plan):
    weights, files = gaussian(8, 15), gaussian(15, 100)
    weights[0, 2], files[2, 5] = 0, np.nan
    result = np.asarray(run(weights, files, tolerance=1e-2, **plan))
    assert np.argwhere(np.isnan(result)).tolist() == [[user, 5] for user in range(1, 8)]
    assert_within(1e-2, result[:1], weights[:1], np.nan_to_num(files))


def test_a_tolerance_below_the_usual_promise_changes_nothing(run):
    weights, files = gaussian(8, 15), gaussian(15, 100).astype("f4")
    result = run(weights, files, tolerance=1e-9, **SHAPE)
    assert (bits_sent(result, 100), result.report.retransmissions) == (32, 0)


@pytest.mark.parametrize("field", ["int", "GF(7)"])
def test_exact_fields_refuse_a_tolerance(run, field):
    with pytest.raises(codedcast.InputError, match=r"tolerance.*exact"):
        run([[1]], [[1]], field=field, tolerance=1e-3)
