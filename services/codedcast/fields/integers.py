"""Exact integers: coded modulo 2^61 − 1, or summed uncoded with a check for overflow."""

import numpy as np

from codedcast.fields.base import Allocate, Array, DType, Field, Sums
from codedcast.fields.checks import OUTPUT, WEIGHT, numeric_array, whole_numbers
from codedcast.fields.compiled import CompiledField


class _SignedInput(Field):
    """Takes weights and outputs that fit int64."""

    def weights(self, values: object) -> Array:
        return self._signed(values, WEIGHT)

    def vector(self, output: object) -> Array:
        return self._signed(output, OUTPUT)

    def _signed(self, values: object, role: str) -> Array:
        array = numeric_array(values, role, self.name)
        whole = whole_numbers(array, role, -(2**63), 2**63 - 1, "be an integer that fits int64")
        return whole.astype(np.int64, copy=False)


class Integers(_SignedInput, CompiledField):
    """Integers as residues. A result is right if its true size is below 2^60."""

    order: int

    def __init__(self) -> None:
        super().__init__(2**61 - 1)
        self.name = "int"

    def coefficients(self, weights: Array) -> Array:
        return _residues(weights, self.order)

    def payload(self, vectors: Array) -> Array:
        return _residues(vectors, self.order)

    def result(self, total: Array) -> Array:
        # Bit 60 is set in the residues of negative numbers, and in no others.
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
_CHECK_FIELDS = (INTEGERS, CompiledField(2**62 - 57))


class CheckedIntegers(_SignedInput):
    """For users whose sums may reach 2^60. They get each vector as it is."""

    name = "checked int"
    order = None

    def combine(self, weights: Array, vectors: Array, *, finite: bool = False) -> Array:
        mixed = np.zeros((len(weights), vectors.shape[1]), np.int64)
        _add_wrapping(mixed, np.arange(len(weights)), weights, vectors)
        return mixed

    def sums(
        self, rows: int, length: int, dtype: DType, terms: int, allocate: Allocate = np.zeros
    ) -> Sums:
        return CheckedSums(rows, length, allocate)


def _add_wrapping(sums: Array, rows: Array, weights: Array, vectors: Array) -> None:
    for row, column in zip(*np.nonzero(weights), strict=True):
        sums[rows[row]] += weights[row, column] * vectors[column]


class CheckedSums(Sums):
    """Sums modulo 2^64 and modulo two primes.

    If the first, read as signed, agrees with the others, it differs from the true sum by a
    multiple of about 2^187. A term is at most 2^126, so no feasible sum gets that far.
    """

    def __init__(self, rows: int, length: int, allocate: Allocate) -> None:
        self._wrapped = allocate((rows, length), np.dtype(np.int64))
        self._residue_sums = [
            (field.order, field.sums(rows, length, field.dtype, 0, allocate))
            for field in _CHECK_FIELDS
        ]

    def add(
        self, rows: Array, start: int, weights: Array, vectors: Array, *, finite: bool = False
    ) -> None:
        _add_wrapping(self._wrapped[:, start : start + vectors.shape[1]], rows, weights, vectors)
        for prime, sums in self._residue_sums:
            sums.add(rows, start, _residues(weights, prime), _residues(vectors, prime))

    def overflows(self) -> dict[int, int]:
        wrong = np.zeros(self._wrapped.shape, bool)
        for prime, sums in self._residue_sums:
            wrong |= _residues(self._wrapped, prime) != sums.total()
        return {row: int(wrong[row].argmax()) for row in np.flatnonzero(wrong.any(axis=1)).tolist()}

    def total(self) -> Array:
        return self._wrapped


CHECKED_INTEGERS = CheckedIntegers()
