from decimal import Decimal
from fractions import Fraction

import galois
import numpy as np
import pytest

from codedcast.errors import InputError
from codedcast.fields import CHECKED_INTEGERS, INTEGERS, REAL, parse_field

GF11, GF256 = parse_field("GF(11)"), parse_field("GF(256)")
MASKED = np.ma.array([1, 2], mask=[False, True])


@pytest.mark.parametrize(
    ("field", "given", "dtype", "values"),
    [
        (REAL, 3, "f8", 3),
        (REAL, [True, False], "f8", [1, 0]),
        (REAL, [], "f8", []),
        (REAL, np.array([1.5], "f2"), "f4", [1.5]),
        (REAL, [np.float16(1.5)], "f4", [1.5]),
        (REAL, np.array([1.5], ">f4"), "f4", [1.5]),
        (REAL, np.array([1j], ">c16"), "c16", [1j]),
        (REAL, np.array([1.5], np.longdouble), "f8", [1.5]),
        (REAL, np.array([2**60, -(2**63)]), "f8", [2**60, -(2**63)]),
        (REAL, [[2**80, Fraction(1, 2)], [Decimal("0.25"), 1]], "f8", [[2**80, 0.5], [0.25, 1]]),
        (REAL, [2**80, 1j], "c16", [2**80, 1j]),
        (REAL, [np.inf, 1], "f8", [np.inf, 1]),
        (REAL, np.ma.array([1.0, 2.0]), "f8", [1, 2]),
        (INTEGERS, [2.0, 2**62 + 1], "i8", [2, 2**62 + 1]),
        (INTEGERS, np.array([2**63 - 1], ">u8"), "i8", [2**63 - 1]),
        (INTEGERS, np.array([-(2.0**63), 3 + 0j]), "i8", [-(2**63), 3]),
        (INTEGERS, np.empty((0, 2), complex), "i8", []),
        (CHECKED_INTEGERS, -5, "i8", -5),
        (GF11, [[0, 10.0]], "u1", [[0, 10]]),
        (GF256, b"\x00\xff", "u1", [0, 255]),
        (parse_field("GF(257)"), b"\x07", "u2", [7]),
        (parse_field("GF(65537)"), True, "u4", 1),
    ],
)
def test_outputs_become_native_arrays(field, given, dtype, values):
    vector = field.vector(given)
    assert type(vector) is np.ndarray
    assert (vector.dtype, vector.tolist()) == (np.dtype(dtype), values)


@pytest.mark.parametrize(
    ("field", "dtype"), [(REAL, "f4"), (REAL, "c16"), (INTEGERS, "i8"), (GF256, "u1")]
)
def test_outputs_are_not_copied(field, dtype):
    strided = np.ones(10, dtype)[::2]
    assert np.shares_memory(field.vector(strided), strided)


@pytest.mark.parametrize(
    ("field", "given", "dtype"),
    [(REAL, np.ones(2, "f4"), "f8"), (REAL, np.ones(2, "c8"), "c16"), (GF11, [1, 1], "i8")],
)
def test_weights_are_wide(field, given, dtype):
    weights = field.weights(given)
    assert (weights.dtype, weights.tolist()) == (np.dtype(dtype), [1, 1])


@pytest.mark.parametrize("bad", [np.nan, -np.inf, complex(1, np.inf)])
def test_real_weights_are_finite(bad):
    with pytest.raises(InputError, match=r"weight must be finite.*(nan|inf)"):
        REAL.weights([1, bad])


@pytest.mark.parametrize("check", ["weights", "vector"])
class TestRefusals:
    @pytest.mark.parametrize("field", [REAL, INTEGERS, GF11])
    @pytest.mark.parametrize(
        ("given", "cause"),
        [
            (None, "numeric, but got None"),
            ([1, None], "numeric, but got None"),
            ("12", "numeric, but got '12'"),
            ([1, "x"], "numeric, but got 'x'"),
            ({"a": 1}, "numeric"),
            (np.array(["2020-01-01"], "M8[D]"), "numeric"),
            ([[1, 2], [3]], "ragged"),
            (MASKED, "masked"),
            ([[MASKED]], "masked"),
            ([1, np.ma.masked], "masked"),
        ],
    )
    def test_what_is_not_an_array_of_numbers(self, check, field, given, cause):
        with pytest.raises(InputError, match=cause):
            getattr(field, check)(given)

    @pytest.mark.parametrize(
        ("field", "given", "cause"),
        [
            (REAL, np.array([0, 2**53 + 1]), 'field="int".*9007199254740993'),
            (REAL, [0.5, 2**53 + 1], 'field="int".*9007199254740993'),
            (REAL, np.array([2**63 - 1]), 'field="int"'),
            (REAL, np.array([2**64 - 1], "u8"), 'field="int"'),
            (REAL, [-1, 2**63 + 1], 'field="int"'),
            pytest.param(REAL, 10**5000, 'field="int"', id="huge"),
            (INTEGERS, [1, 2.5], "got 2.5"),
            (INTEGERS, [Fraction(1, 3)], "Fraction"),
            (INTEGERS, [np.nan], "got nan"),
            (INTEGERS, [2**70, np.inf], "got inf"),
            (INTEGERS, [1j], "got 1j"),
            (INTEGERS, 2**63, "got 9223372036854775808"),
            (INTEGERS, np.array([2.0**63]), "fits int64"),
            (INTEGERS, [-(2**63) - 1], "got -9223372036854775809"),
            (GF11, [3, 11], r"GF\(11\).*0 to 10, but got 11"),
            (GF11, [-1], "got -1"),
            (GF11, np.array([0.5], "f2"), "got 0.5"),
            (GF256, np.array([-1], "i1"), "got -1"),
        ],
    )
    def test_values_outside_the_field(self, check, field, given, cause):
        with pytest.raises(InputError, match=cause):
            getattr(field, check)(given)

    @pytest.mark.parametrize("field", [REAL, INTEGERS, GF256])
    def test_galois_arrays_of_another_field(self, check, field):
        array = galois.GF(11)([1, 2])
        assert getattr(GF11, check)(array).tolist() == [1, 2]
        for given in (array, [array]):
            with pytest.raises(InputError, match=r"galois array over GF\(11\)"):
                getattr(field, check)(given)
