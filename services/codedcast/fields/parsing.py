"""Find a field by its name or its galois class, and the galois class of a field."""

import copyreg
import re
import reprlib
from functools import cache, lru_cache
from typing import Any

from codedcast.errors import InputError
from codedcast.fields.base import Field
from codedcast.fields.compiled import PRIME_LIMIT, CompiledField
from codedcast.fields.finite import FiniteField
from codedcast.fields.integers import CHECKED_INTEGERS, INTEGERS
from codedcast.fields.names import (
    COMPILED_POLYNOMIALS,
    default_polynomial,
    galois_name,
    is_galois_class,
)
from codedcast.fields.real import REAL
from codedcast.fields.uncommon import GaloisField, build_galois_class

_NAMED: dict[str, Field] = {"real": REAL, "int": INTEGERS, "checkedint": CHECKED_INTEGERS}
_FINITE = re.compile(
    r"gf\((\d{1,200})(?:\^(\d{1,200}))?(-1)?(?:,(0x[\da-f]{1,40}|[1-9]\d{0,40}))?\)", re.ASCII
)
# With these bases the Miller-Rabin test makes no mistake below 2^64.
_BASES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37)


def parse_field(spec: object) -> Field:
    """Take None, a name such as "real", "int" or "GF(2^8)", a galois class or a Field."""
    if spec is None:
        return REAL
    if isinstance(spec, str):
        return _parse_name(spec)
    if isinstance(spec, Field):
        return spec
    if is_galois_class(spec):
        return _parse_name(galois_name(spec))
    raise _unknown(spec)


def _by_name(field: Field) -> tuple[Any, ...]:
    return parse_field, (field.name,)


# Fields are compared by identity, so a copy or a pickle of a plan must find the same one again.
for _kind in CompiledField, GaloisField, *map(type, _NAMED.values()):
    copyreg.pickle(_kind, _by_name)


def field_of(value: object) -> Field | None:
    """The field of a galois array. None for anything else."""
    return parse_field(type(value)) if is_galois_class(type(value)) else None


def galois_class(field: Field) -> Any:
    if not isinstance(field, FiniteField) or field is INTEGERS:
        raise InputError(f"galois has no class for the field {field.name!r}")
    return build_galois_class(field)


def _unknown(spec: object) -> InputError:
    return InputError(
        'field must be "real", "int", a name like "GF(11)" or "GF(2^8)", or a galois field class, '
        f"but got {reprlib.repr(spec)}"
    )


@lru_cache(maxsize=256)
def _parse_name(spec: str) -> Field:
    text = "".join(spec.lower().replace("**", "^").split())
    if text in _NAMED:
        return _NAMED[text]
    match = _FINITE.fullmatch(text)
    if match is None:
        raise _unknown(spec)
    shown = reprlib.repr(spec)
    order = int(match[1]) ** min(int(match[2] or 1), 64) - bool(match[3])
    if order >= 2**63:
        raise InputError(f"field {shown} is too large: it must have fewer than 2^63 elements")
    prime, degree = _prime_power(order, shown)
    if degree == 1:
        if match[4]:
            raise InputError(f"field {shown} is a prime field, which takes no polynomial")
        return _finite_field(prime, 1, None)
    polynomial = int(match[4], 0) if match[4] else default_polynomial(prime, degree)
    if polynomial is None:
        raise InputError(f"field {shown} has no default polynomial; give a galois field class")
    if match[4] and not _defines_field(polynomial, prime, degree):
        raise InputError(f"field {shown} needs a monic irreducible polynomial of degree {degree}")
    return _finite_field(prime, degree, polynomial)


@cache
def _finite_field(prime: int, degree: int, polynomial: int | None) -> Field:
    compiled = prime < PRIME_LIMIT if degree == 1 else prime**degree in COMPILED_POLYNOMIALS
    return (CompiledField if compiled else GaloisField)(prime, degree, polynomial)


def _prime_power(order: int, shown: str) -> tuple[int, int]:
    for degree in range(1, order.bit_length()):
        root = order if degree == 1 else round(order ** (1 / degree))
        if root**degree == order and _is_prime(root):
            return root, degree
    raise InputError(f"there is no field {shown}: {order} is not a prime or a power of one")


def _is_prime(number: int) -> bool:
    """galois has this test too, but the common fields must not wait a second for its import."""
    if any(number % base == 0 for base in _BASES):
        return number in _BASES
    twos = ((number - 1) & (1 - number)).bit_length() - 1
    odd = (number - 1) >> twos
    return all(
        pow(base, odd, number) == 1
        or any(pow(base, odd << step, number) == number - 1 for step in range(twos))
        for base in _BASES
    )


def _defines_field(polynomial: int, prime: int, degree: int) -> bool:
    if polynomial // prime**degree != 1:
        return False
    if prime == 2 and 2**degree in COMPILED_POLYNOMIALS:
        # Trial division spares these fields the import of galois.
        divisors = range(2, 2 << degree // 2)
        return all(_binary_remainder(polynomial, divisor) for divisor in divisors)
    import galois

    coefficients = [polynomial // prime**power % prime for power in range(degree, -1, -1)]
    return bool(galois.Poly(coefficients, field=galois.GF(prime)).is_irreducible())


def _binary_remainder(dividend: int, divisor: int) -> int:
    while (shift := dividend.bit_length() - divisor.bit_length()) >= 0:
        dividend ^= divisor << shift
    return dividend
