"""Transmissions under construction: the columns of C and the rows of A, piece by piece."""

import copy
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, get_index_dtype

from codedcast.fields.base import Array

UNCODED = -1
"""The piece of a lone sum or raw subfunction, which is in no tile or strip."""


def ceil_div(top: int, bottom: int) -> int:
    return -(-top // bottom)


def offsets(sizes: Array) -> Array:
    """Where consecutive runs of these sizes start, and where the last one ends."""
    bounds = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=bounds[1:])
    return bounds


def owners(sizes: Array) -> Array:
    """For each element of consecutive runs of these sizes, the run that it is in."""
    return np.repeat(np.arange(len(sizes)), sizes)


def places(sizes: Array) -> Array:
    """For each element of consecutive runs of these sizes, its place in its run."""
    bounds = offsets(sizes)
    return np.asarray(np.arange(bounds[-1]) - np.repeat(bounds[:-1], sizes))


def occurrences(labels: Array) -> Array:
    """For each label, how many equal ones come before it."""
    before = np.empty(len(labels), np.int64)
    before[np.argsort(labels, kind="stable")] = places(np.bincount(labels))
    return before


def groups(labels: Array) -> list[Array]:
    """The ascending places of each distinct label."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def with_values(matrix: csr_array, values: Array) -> csr_array:
    """A matrix with the same zeros. A copy skips SciPy's checks, which a tiny job would notice."""
    twin = copy.copy(matrix)
    twin.data = values
    return twin


class Lines(NamedTuple):
    """Rows of Cᵀ or of A while they are built. `matrix` turns them into SciPy's type.

    A construction makes hundreds of these for parts of D, whose full width it does not know.
    """

    sizes: Array
    indices: Array
    values: Array

    @classmethod
    def of_rows(cls, matrix: csr_array) -> "Lines":
        return cls(np.diff(matrix.indptr), matrix.indices, matrix.data)

    @classmethod
    def of_dense(cls, values: Array, indices: Array) -> "Lines":
        """The non-zeros of each row of `values`, at the `indices` of the same shape."""
        kept = values != 0
        if kept.all():
            return cls(np.full(len(values), values.shape[1]), indices.ravel(), values.ravel())
        at = np.flatnonzero(kept)
        sizes = np.diff(at.searchsorted(np.arange(len(values) + 1) * values.shape[1]))
        return cls(sizes, indices.take(at), values.take(at))

    @classmethod
    def units(cls, indices: Array, like: Array) -> "Lines":
        return cls(np.ones(len(indices), np.int64), indices, np.ones(len(indices), like.dtype))

    def select(self, kept: Array) -> "Lines":
        entries = np.repeat(kept, self.sizes)
        return Lines(self.sizes[kept], self.indices[entries], self.values[entries])

    def matrix(self, width: int) -> csr_array:
        shape = (len(self.sizes), width)
        kind = get_index_dtype(maxval=max(*shape, len(self.values)))
        indices, bounds = self.indices.astype(kind, copy=False), offsets(self.sizes).astype(kind)
        return csr_array((self.values, indices, bounds), shape=shape)


class Factors(NamedTuple):
    """Some transmissions. Those of all the pieces of D, side by side, are C and A."""

    heard: Lines
    """Each one's column of C."""

    mixed: Lines
    """Each one's row of A."""

    piece: Array
    """Equal for the transmissions of one tile or woven strip."""

    @property
    def rate(self) -> int:
        return len(self.piece)

    def transpose(self) -> "Factors":
        """Dᵀ = Aᵀ·Cᵀ: a plan for the transpose, with capacity and fanout swapped."""
        return Factors(self.mixed, self.heard, self.piece)

    def of_files(self, files: Array) -> "Factors":
        """The factors of a part of D that had only these files, with their numbers in D."""
        return self._replace(mixed=self.mixed._replace(indices=files[self.mixed.indices]))

    def select(self, kept: Array) -> "Factors":
        return Factors(self.heard.select(kept), self.mixed.select(kept), self.piece[kept])


def join(parts: Iterable[Factors], same_pieces: bool = False) -> Factors:
    """The factors of a sum of matrices, from those of its terms."""
    filled = [part for part in parts if part.rate]
    if len(filled) == 1:
        return filled[0]
    if not filled:
        nothing = np.zeros(0, np.int64)
        return Factors(Lines(nothing, nothing, nothing), Lines(nothing, nothing, nothing), nothing)
    pieces, first = [], 0
    for part in filled:
        pieces.append(np.where(part.piece == UNCODED, UNCODED, part.piece + first))
        first += 0 if same_pieces else int(part.piece.max()) + 1
    return Factors(
        Lines(*map(np.concatenate, zip(*(part.heard for part in filled), strict=True))),
        Lines(*map(np.concatenate, zip(*(part.mixed for part in filled), strict=True))),
        np.concatenate(pieces),
    )
