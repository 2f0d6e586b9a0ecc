"""What a model needs of its average, beyond the promised error."""

from fractions import Fraction

import numpy as np
import pytest

CODED = {"capacity": 3, "fanout": 3}
PLANS = pytest.mark.parametrize("plan", [CODED, {"scheme": "unicast", "capacity": 3}])
SHARES = np.random.default_rng(0).multinomial(64, np.ones(8) / 8, 6) / 64


@PLANS
@pytest.mark.parametrize("tolerance", [None, 1e-2])
@pytest.mark.parametrize("nested", [True, False])
def test_an_average_of_equal_integers_is_those_integers(run, plan, tolerance, nested):
    counts = np.random.default_rng(1).integers(1, 1000, (6, 8))
    positions = np.arange(-3, 500)
    output = {"ids": positions, "w": np.ones(40, "f4")} if nested else positions
    weights = counts / counts.sum(axis=1, keepdims=True)
    for value in run(weights, [output] * 8, tolerance=tolerance, **plan).values():
        assert (value["ids"] if nested else value).tolist() == positions.tolist()


@pytest.mark.parametrize("dtype", ["i8", "f4", "f8", "c16"])
def test_whole_weights_of_whole_numbers_give_whole_sums(run, dtype):
    random = np.random.default_rng(2)
    weights, files = random.integers(1, 9, (6, 8)), random.integers(-9, 9, (8, 300))
    result = run(weights, files.astype(dtype), **CODED)
    assert result.report.scheme not in ("unicast", "broadcast")
    assert np.array_equal(np.asarray(result), weights @ files)


@pytest.mark.parametrize("dtype", ["i8", "f8"])
def test_whole_sums_stay_whole_among_fractions(run, dtype):
    files = np.random.default_rng(3).integers(0 if dtype == "f8" else -9, 9, (8, 3000))
    result, exact = np.asarray(run(SHARES, files.astype(dtype), **CODED)), SHARES @ files
    assert (whole := exact % 1 == 0).any()
    assert np.array_equal(result[whole], exact[whole])
    np.testing.assert_allclose(result, exact, atol=1e-13)


def test_small_numbers_beside_large_ones_are_not_made_whole(run):
    variances = np.geomspace(1e-9, 1e6, 200, dtype="f4")
    for value in run(SHARES, [variances] * 8, **CODED).values():
        np.testing.assert_allclose(value, variances, rtol=1e-4)


@pytest.mark.parametrize(
    ("number", "field", "kind"),
    [
        (0.5, "real", float),
        (3, "real", float),
        (Fraction(1, 2), "real", float),
        (1j, "real", complex),
        (3, "int", int),
        (np.float32(0.5), "real", np.float32),
    ],
)
def test_a_number_in_a_tree_keeps_its_kind(run, number, field, kind):
    value = run([[1, 1]], [1, 2], lambda _: {"n": number, "w": np.ones(2)}, field=field)[0]
    assert (type(value["n"]), value["n"]) == (kind, 2 * number)


@PLANS
def test_a_tolerance_rounds_only_the_large_leaves(run, plan):
    kernel = np.random.default_rng(4).normal(size=(64, 32))
    state = {"kernel": kernel, "variance": np.geomspace(1e-6, 10, 64), "bias": kernel[:, 0]}
    result = run(SHARES, [state] * 8, tolerance=1e-3, **plan)
    assert result.report.transmitted_bytes < result.report.transmissions * kernel.size * 2
    for value in result.values():
        np.testing.assert_allclose(value["variance"], state["variance"], rtol=1e-9)
        np.testing.assert_allclose(value["bias"], state["bias"], rtol=1e-9)


def test_an_uncoded_sum_of_integers_keeps_a_small_fraction_beside_a_large_number(run):
    result = run([[1, 1e-4]], [np.array([10**10, 0]), np.array([0, 1])])
    assert result[0].tolist() == [1e10, 1e-4]
