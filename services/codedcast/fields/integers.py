"""Exact integers: coded modulo 2^61 − 1, or summed uncoded with a check for overflow."""

from typing import Any

import numpy as np

from codedcast.errors import InputError
from codedcast.fields.base import Array, Field, Sums
from codedcast.fields.checks import OUTPUT, WEIGHT, numeric_array, whole_numbers
from codedcast.fields.compiled import CompiledField


class _SignedInput(Field):
    def weights(self, values: object) -> Array:
        return self._signed(values, WEIGHT)

    def vector(self, output: object) -> Array:
        return self._signed(output, OUTPUT)

    def _signed(self, values: object, role: str) -> Array:
        array = numeric_array(values, role, self.name)
        whole = whole_numbers(array, role, -(2**63), 2**63 - 1, "be an integer that fits int64")
        return whole.astype(np.int64, copy=False)


class Integers(_SignedInput, CompiledField):
    """Right wherever the true result is smaller than 2^60."""

    order: int

    def __init__(self) -> None:
        super().__init__(2**61 - 1)
        self.name = "int"

    def coefficients(self, weights: Array) -> Array:
        return _residues(weights, self.order)

    def payload(self, vectors: Array) -> Array:
        return _residues(vectors, self.order)

    def result(self, total: Array) -> Array:
        # Bit 60 is set in just the residues of negative numbers.
        signed = np.asarray(total >> 60)
        signed *= -self.order
        signed += total
        return signed


def _residues(values: Array, prime: int) -> Array:
    # NumPy has vector instructions for dividing by a scalar, but not for the remainder.
    residues = np.asarray(values // prime)
    residues *= -prime
    residues += values
    return residues


INTEGERS = Integers()
_WITNESSES = (INTEGERS, CompiledField(2**62 - 57))


class CheckedIntegers(_SignedInput):
    """For users whose sums may reach 2^60. They get each vector as it is."""

    name = "checked int"
    order = None

    def combine(self, weights: Array, vectors: Array, *, finite: bool = False) -> Array:
        mixed = np.zeros((len(weights), vectors.shape[1]), np.int64)
        _add_wrapping(mixed, np.arange(len(weights)), weights, vectors)
        return mixed

    def sums(self, rows: int, length: int, dtype: np.dtype[Any], terms: int) -> Sums:
        return CheckedSums(rows, length)


def _add_wrapping(sums: Array, rows: Array, weights: Array, vectors: Array) -> None:
    for row, column in zip(*np.nonzero(weights), strict=True):
        sums[rows[row]] += weights[row, column] * vectors[column]


class CheckedSums(Sums):
    """Sums modulo 2^64 and modulo two primes.

    If the first, read as signed, agrees with the others, it differs from the true sum by a
    multiple of about 2^187. A term is at most 2^126, so no feasible sum gets that far.
    """

    def __init__(self, rows: int, length: int) -> None:
        self._wrapped = np.zeros((rows, length), np.int64)
        self._witnesses = [
            (field.order, field.sums(rows, length, field.dtype, 0)) for field in _WITNESSES
        ]

    def add(
        self, rows: Array, start: int, weights: Array, vectors: Array, *, finite: bool = False
    ) -> None:
        _add_wrapping(self._wrapped[:, start : start + vectors.shape[1]], rows, weights, vectors)
        for prime, sums in self._witnesses:
            sums.add(rows, start, _residues(weights, prime), _residues(vectors, prime))

    def total(self) -> Array:
        for prime, sums in self._witnesses:
            wrong = _residues(self._wrapped, prime) != sums.total()
            if wrong.any():
                element = wrong.any(axis=0).argmax()
                raise InputError(
                    f"element {element} of a result does not fit int64; "
                    'scale the weights down, or use field="real"'
                )
        return self._wrapped


CHECKED_INTEGERS = CheckedIntegers()
