"""Right answers, in Python's own integers and fractions."""

import math
from fractions import Fraction

import numpy as np

TOLERANCES = {32: Fraction(1, 10**5), 64: Fraction(1, 10**12)}


def times_in_gf256(left, right):
    product = 0
    for bit in range(8):
        product ^= left * (right >> bit & 1)
        left = left << 1 ^ 0x11D * (left >> 7)
    return product


def exact_sum(field, terms, size):
    """`terms` are pairs of a weight and an output."""
    total = [0] * size
    for weight, output in terms:
        for at, value in enumerate(output.ravel().tolist()):
            if field == "GF(2^8)":
                total[at] ^= times_in_gf256(weight, value)
            else:
                total[at] += weight * value
    return total if field in ("int", "GF(2^8)") else [it % int(field[3:-1]) for it in total]


def fits_int64(values):
    return all(-(2**63) <= value < 2**63 for value in values)


def is_sum(field, terms, result, tolerance=0):
    if field != "real":
        return result.ravel().tolist() == exact_sum(field, terms, result.size)
    if not all(np.can_cast(output.dtype, result.dtype) for _, output in terms):
        return False
    scale = sum(
        abs(Fraction(weight)) * Fraction(float(np.abs(output[np.isfinite(output)]).max(initial=0)))
        for weight, output in terms
    )
    allowed = max(TOLERANCES[np.finfo(result.dtype).bits], Fraction(tolerance)) * scale
    for part in (np.real, np.imag) if result.dtype.kind == "c" else (np.real,):
        rows = [(weight, part(output).ravel().tolist()) for weight, output in terms]
        for at, found in enumerate(part(result).ravel().tolist()):
            if not _is_close(found, [(weight, row[at]) for weight, row in rows], allowed):
                return False
    return True


def _is_close(found, terms, allowed):
    if wild := sum(weight * value for weight, value in terms if not math.isfinite(value)):
        return math.isnan(found) if math.isnan(wild) else found == wild
    exact = sum(Fraction(weight) * Fraction(value) for weight, value in terms)
    return math.isfinite(found) and abs(Fraction(found) - exact) <= allowed
