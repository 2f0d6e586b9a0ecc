import pickle

import galois
import numpy as np
import pytest

from codedcast.errors import InputError
from codedcast.fields import CHECKED_INTEGERS, INTEGERS, REAL, field_of, galois_class, parse_field


@pytest.mark.parametrize(
    ("spec", "name", "order"),
    [
        (None, "real", None),
        (" Real ", "real", None),
        ("INT", "int", 2**61 - 1),
        ("checked int", "checked int", None),
        ("gf( 11 )", "GF(11)", 11),
        ("GF(2)", "GF(2)", 2),
        ("GF(256)", "GF(2^8)", 256),
        ("GF(2 ** 8)", "GF(2^8)", 256),
        ("GF(16^2, 0x11d)", "GF(2^8)", 256),
        ("GF(256, 283)", "GF(2^8, 0x11B)", 256),
        ("GF(65536)", "GF(2^16)", 65536),
        ("GF(2^61-1)", "GF(2305843009213693951)", 2**61 - 1),
        ("GF(343)", "GF(7^3)", 343),
        ("GF(9, 10)", "GF(3^2, 10)", 9),
        ("GF(2^32)", "GF(2^32)", 2**32),
    ],
)
def test_names_are_canonical_and_round_trip(spec, name, order):
    field = parse_field(spec)
    assert (field.name, field.order) == (name, order)
    assert parse_field(name) is parse_field(field) is pickle.loads(pickle.dumps(field)) is field


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("GF(6)", "6 is not a prime or a power"),
        ("GF(1)", "1 is not a prime"),
        ("GF(0)", "0 is not a prime"),
        ("GF(2^0)", "1 is not a prime"),
        ("GF(3825123056546413051)", "not a prime"),  # It fools every base up to 23.
        ("GF(2^64)", "too large"),
        ("GF(7^999999999999)", "too large"),
        ("GF(2^8, 0x101)", "irreducible"),
        ("GF(2^8, 0x13)", "degree 8"),
        ("GF(2^4, 0x11)", "irreducible"),
        ("GF(11, 13)", "takes no polynomial"),
        ("GF(1000003^3)", "no default polynomial"),
        ("GF(-3)", "field must be"),
        pytest.param("GF(" + "9" * 10_000 + ")", "field must be", id="long"),
        ("float", "got 'float'"),
        (11, "got 11"),
        ([], "field must be"),
    ],
)
def test_impossible_fields_are_refused(spec, cause):
    with pytest.raises(InputError, match=cause):
        parse_field(spec)


def accepted(spec):
    try:
        return bool(parse_field(spec))
    except InputError:
        return False


def test_just_the_prime_powers_are_fields():
    orders = [*range(2, 25), *range(2**62 - 200, 2**62)]
    expected = [order for order in orders if galois.is_prime_power(order)]
    assert [order for order in orders if accepted(f"GF({order})")] == expected


def test_just_the_irreducible_polynomials_make_gf256():
    found = [poly for poly in range(256, 512) if accepted(f"GF(256, {poly})")]
    assert found == [int(poly) for poly in galois.irreducible_polys(2, 8)]


@pytest.mark.parametrize("degree", [8, 16])
def test_default_polynomials_are_those_of_galois(degree):
    assert parse_field(f"GF(2^{degree})").polynomial == int(galois.conway_poly(2, degree))


def test_galois_classes_and_arrays_keep_their_field():
    aes = galois.GF(2**8, irreducible_poly=0x11B)
    field = parse_field(aes)
    assert field.name == "GF(2^8, 0x11B)"
    assert field_of(aes([1, 2])) is field
    assert galois_class(field) is aes
    assert galois_class(parse_field("GF(11)")) is galois.GF(11)
    assert field_of(np.arange(3)) is None


@pytest.mark.parametrize("field", [REAL, INTEGERS, CHECKED_INTEGERS])
def test_only_finite_fields_have_a_galois_class(field):
    with pytest.raises(InputError, match="no class"):
        galois_class(field)
