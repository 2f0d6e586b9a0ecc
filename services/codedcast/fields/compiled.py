"""The fields that have numba kernels: primes below 2^62, GF(2^8) and GF(2^16)."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from codedcast.fields.base import Array
from codedcast.fields.finite import FiniteField
from codedcast.fields.names import COMPILED_POLYNOMIALS

if TYPE_CHECKING:
    from codedcast.fields.kernels.algebra import Algebra
    from codedcast.fields.kernels.mixing import Mixer

PRIME_LIMIT = 2**62


class CompiledField(FiniteField):
    """A finite field that compiles or loads its kernels when they are first used."""

    def accumulate(
        self, sums: Array, rows: Array, start: int, weights: Array, vectors: Array, fresh: bool
    ) -> None:
        self._mixer.accumulate(sums, rows, start, weights, vectors, fresh)

    def multiply(self, left: Array, right: Array) -> Array:
        left, right = np.broadcast_arrays(_int64(left), _int64(right))
        return self._algebra.multiply(left.flatten(), right.flatten()).reshape(left.shape)

    def add(self, left: Array, right: Array) -> Array:
        if self.prime == 2:
            return _int64(_int64(left) ^ _int64(right))
        return self.subtract(left, self.prime - _int64(right))

    def subtract(self, left: Array, right: Array) -> Array:
        if self.prime == 2:
            return self.add(left, right)
        difference = _int64(_int64(left) - _int64(right))
        difference += (difference >> 63) & self.prime
        return difference

    def inverse(self, values: Array) -> Array:
        values = _int64(values)
        if not values.all():
            raise ZeroDivisionError(f"0 has no inverse in {self.name}")
        return self._algebra.inverse(values.flatten()).reshape(values.shape)

    def row_reduce(self, tiles: Array) -> tuple[Array, Array]:
        reduced = np.array(tiles, np.int64, order="C")
        return reduced, self._algebra.row_reduce(reduced)

    @cached_property
    def _algebra(self) -> "Algebra":
        from codedcast.fields.kernels.algebra import Algebra

        return Algebra(self.order, self.polynomial)

    @cached_property
    def _mixer(self) -> "Mixer":
        from codedcast.fields.kernels.mixing import Mixer

        # GF(2) lies within GF(2^8), whose kernels are faster than those for primes.
        polynomial = COMPILED_POLYNOMIALS[256] if self.order == 2 else self.polynomial
        return Mixer(self.order, polynomial, self.dtype)


def _int64(values: Array) -> Array:
    return np.asarray(values, np.int64)
