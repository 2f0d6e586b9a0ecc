"""The matrix, field and limits that a plan is made for."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields.base import Array, Field
from codedcast.planning.factors import owners
from codedcast.planning.limits import Limits

_LARGE_WEIGHTS = 30_000


@dataclass(frozen=True, eq=False)
class Problem:
    """Factor D = C·A, with at most M non-zeros in a row of A and Δ in a column of C."""

    matrix: csr_array
    field: Field
    capacity: int
    fanout: int
    transposed: bool = False
    """Whether `matrix` is Dᵀ, so that what the code calls users are really files."""

    @classmethod
    def of(cls, weights: csr_array, field: Field, limits: Limits) -> "Problem":
        """Clamp M to K and Δ to L, and turn the weights into the field's coefficients."""
        users, files = map(int, weights.shape)
        values = field.coefficients(weights.data)
        if values is not weights.data:
            weights = csr_array((values, weights.indices, weights.indptr), weights.shape, copy=True)
            weights.eliminate_zeros()
        capacity, fanout = limits.capacity or files, limits.fanout or users
        return cls(weights, field, min(capacity, files), min(fanout, users))

    @cached_property
    def transpose(self) -> "Problem":
        matrix = self.matrix.T.tocsr()
        return Problem(matrix, self.field, self.fanout, self.capacity, not self.transposed)

    @cached_property
    def row_sizes(self) -> Array:
        return np.asarray(np.diff(self.matrix.indptr), np.int64)

    @cached_property
    def column_sizes(self) -> Array:
        if self.full:
            return np.full(self.matrix.shape[1], self.matrix.shape[0])
        return np.bincount(self.matrix.indices, minlength=self.matrix.shape[1])

    @cached_property
    def users(self) -> Array:
        """The row of each non-zero."""
        return owners(self.row_sizes)

    @property
    def files(self) -> Array:
        """The column of each non-zero."""
        return np.asarray(self.matrix.indices)

    @property
    def full(self) -> bool:
        return bool(self.matrix.nnz == self.matrix.shape[0] * self.matrix.shape[1])

    @cached_property
    def area(self) -> int:
        """The cells in the rows and columns that have any weight."""
        return int(np.count_nonzero(self.row_sizes)) * int(np.count_nonzero(self.column_sizes))

    @property
    def fill(self) -> float:
        return int(self.matrix.nnz) / max(self.area, 1)

    @property
    def large(self) -> bool:
        """Whether searches should give up the last percent of the rate to stay quick."""
        return bool(self.matrix.nnz > _LARGE_WEIGHTS)

    @property
    def uncoded_rates(self) -> dict[str, int]:
        return {
            "unicast": int((-(-self.row_sizes // self.capacity)).sum()),
            "broadcast": int((-(-self.column_sizes // self.fanout)).sum()),
        }

    @cached_property
    def ordinary(self) -> bool:
        """Whether the ratio of any two weights is far from overflow."""
        if self.field.order is not None:
            return True
        sizes = np.abs(self.matrix.data)
        return bool(sizes.min() > 1e-100 and sizes.max() < 1e100)

    def columns(self, files: Array) -> "Problem":
        """The problem of only these files, numbered from 0."""
        matrix = self.transpose.matrix[files].T.tocsr()
        return replace(self, matrix=matrix, capacity=min(self.capacity, len(files)))

    def only(self, kept: Array) -> "Problem":
        """The same problem with only some non-zeros, given as a mask or as ascending numbers."""
        kept = np.flatnonzero(kept) if kept.dtype == bool else kept
        bounds = kept.searchsorted(self.matrix.indptr)
        matrix = csr_array((self.matrix.data[kept], self.files[kept], bounds), self.matrix.shape)
        return replace(self, matrix=matrix)
