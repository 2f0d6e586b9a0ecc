"""What all finite fields share: checking elements, and mixing through one `accumulate`."""

from abc import abstractmethod

import numpy as np

from codedcast.fields.base import Allocate, Array, DType, ExactField, Sums
from codedcast.fields.checks import OUTPUT, WEIGHT, numeric_array, whole_numbers
from codedcast.fields.names import field_name


class FiniteField(ExactField):
    """GF(prime^degree). `polynomial` is None for a prime field."""

    def __init__(self, prime: int, degree: int = 1, polynomial: int | None = None) -> None:
        self.name = field_name(prime, degree, polynomial)
        self.order = prime**degree
        self.prime, self.degree, self.polynomial = prime, degree, polynomial
        self.dtype = np.min_scalar_type(self.order - 1) if self.order <= 2**32 else np.dtype("i8")

    @abstractmethod
    def accumulate(
        self, sums: Array, rows: Array, start: int, weights: Array, vectors: Array, fresh: bool
    ) -> None:
        """Add `weights @ vectors` to `rows` of `sums` from `start` on; overwrite if `fresh`."""

    def weights(self, values: object) -> Array:
        return self._elements(values, WEIGHT).astype(np.int64, copy=False)

    def vector(self, output: object) -> Array:
        if isinstance(output, bytes | bytearray):
            output = np.frombuffer(output, np.uint8)
        return self._elements(output, OUTPUT).astype(self.dtype, copy=False)

    def combine(self, weights: Array, vectors: Array, *, finite: bool = False) -> Array:
        mixed = np.empty((len(weights), vectors.shape[1]), self.dtype)
        self.accumulate(mixed, np.arange(len(weights)), 0, weights, vectors, True)
        return mixed

    def sums(
        self, rows: int, length: int, dtype: DType, terms: int, allocate: Allocate = np.zeros
    ) -> Sums:
        return FiniteSums(self, allocate((rows, length), self.dtype))

    def _elements(self, values: object, role: str) -> Array:
        largest = self.order - 1
        requirement = f"be in {self.name}, whose elements are the integers 0 to {largest}"
        return whole_numbers(numeric_array(values, role, self.name), role, 0, largest, requirement)


class FiniteSums(Sums):
    """Running sums in a finite field, where nothing rounds or overflows."""

    def __init__(self, field: FiniteField, zeros: Array) -> None:
        self._field, self._sums = field, zeros

    def add(
        self, rows: Array, start: int, weights: Array, vectors: Array, *, finite: bool = False
    ) -> None:
        self._field.accumulate(self._sums, rows, start, weights, vectors, False)

    def total(self) -> Array:
        return self._sums
