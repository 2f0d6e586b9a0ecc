"""The canonical names of finite fields.

A polynomial is an integer whose digits, in the base of the characteristic, are its coefficients.
"""

import sys
from functools import cache
from typing import Any

# galois's defaults for GF(2^8) and GF(2^16), by order. They are here so as not to import it.
COMPILED_POLYNOMIALS = {2**8: 0x11D, 2**16: 0x1002D}


def field_name(prime: int, degree: int, polynomial: int | None = None) -> str:
    """Name GF(prime^degree), with its polynomial unless that is the default."""
    if degree == 1:
        return f"GF({prime})"
    if polynomial is None or polynomial == default_polynomial(prime, degree):
        return f"GF({prime}^{degree})"
    written = f"0x{polynomial:X}" if prime == 2 else polynomial
    return f"GF({prime}^{degree}, {written})"


@cache
def default_polynomial(prime: int, degree: int) -> int | None:
    """The Conway polynomial, where one is known."""
    if prime**degree in COMPILED_POLYNOMIALS:
        return COMPILED_POLYNOMIALS[prime**degree]
    import galois

    try:
        return int(galois.conway_poly(prime, degree))
    except LookupError:
        return None


def is_galois_class(kind: object) -> bool:
    # Nobody can hold one of its classes unless galois has been imported.
    base = getattr(sys.modules.get("galois"), "FieldArray", None)
    return base is not None and isinstance(kind, type) and issubclass(kind, base)


@cache
def galois_name(kind: Any) -> str:
    return field_name(int(kind.characteristic), int(kind.degree), int(kind.irreducible_poly))
