"""Every other finite field, through galois."""

from functools import cached_property
from typing import Any

import numpy as np

from codedcast.fields.base import Array
from codedcast.fields.finite import FiniteField
from codedcast.fields.names import default_polynomial

_TILE = 1 << 16


def build_galois_class(field: FiniteField) -> Any:
    import galois

    if field.polynomial is None:
        return galois.GF(field.prime)
    if field.polynomial == default_polynomial(field.prime, field.degree):
        return galois.GF(field.prime, field.degree)
    return galois.GF(field.prime, field.degree, irreducible_poly=field.polynomial)


class GaloisField(FiniteField):
    """Only galois's elementwise operations are used: its matrix product starts a thread pool."""

    def accumulate(
        self, sums: Array, rows: Array, start: int, weights: Array, vectors: Array, fresh: bool
    ) -> None:
        target = sums[:, start : start + vectors.shape[1]]
        if fresh:
            target[rows] = 0
        for factors, vector in zip(weights.T, vectors, strict=True):
            used = np.flatnonzero(factors)
            if not len(used):
                continue
            width = max(1, _TILE // len(used))
            for left in range(0, len(vector), width):
                tile = np.asarray(rows)[used], slice(left, left + width)
                terms = self.multiply(factors[used, None], vector[tile[1]])
                target[tile] = self.add(target[tile], terms)

    def multiply(self, left: Array, right: Array) -> Array:
        return self._apply(np.multiply, left, right)

    def add(self, left: Array, right: Array) -> Array:
        return self._apply(np.add, left, right)

    def subtract(self, left: Array, right: Array) -> Array:
        return self._apply(np.subtract, left, right)

    def inverse(self, values: Array) -> Array:
        return self._apply(np.reciprocal, values)

    def row_reduce(self, tiles: Array) -> tuple[Array, Array]:
        reduced = np.array(tiles, np.int64, order="C")
        count, height, width = reduced.shape
        pivots = np.full((count, height), -1, np.int64)
        ranks = np.zeros(count, np.int64)
        for column in range(width):
            candidates = (reduced[:, :, column] != 0) & (np.arange(height) >= ranks[:, None])
            live = np.flatnonzero(candidates.any(axis=1))
            if not len(live):
                continue
            rank, found = ranks[live], candidates[live].argmax(axis=1)
            leading = reduced[live, found]
            leading = self.multiply(leading, self.inverse(leading[:, column, None]))
            reduced[live, found] = reduced[live, rank]
            multiples = self.multiply(reduced[live, :, column, None], leading[:, None])
            reduced[live] = self.subtract(reduced[live], multiples)
            reduced[live, rank] = leading
            pivots[live, rank] = column
            ranks[live] += 1
        return reduced, pivots

    @cached_property
    def _class(self) -> Any:
        return build_galois_class(self)

    def _apply(self, operation: np.ufunc, *operands: Array) -> Array:
        arrays = np.broadcast_arrays(*(np.asarray(operand, np.int64) for operand in operands))
        dtype = self._class.dtypes[-1]
        elements = (self._class(array.flatten().astype(dtype), dtype=dtype) for array in arrays)
        return np.asarray(operation(*elements)).astype(np.int64).reshape(arrays[0].shape)
