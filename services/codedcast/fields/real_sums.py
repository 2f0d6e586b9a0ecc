"""Weighted sums of floats, in double precision and within ROUNDING_DEPTH.

A term is rounded within one product of at most _BLOCK vectors, then by at most _ADDITIONS
additions. After those, what has gathered moves into a second array with no error at all.
Terms near the largest float are summed apart at a smaller scale, so that a sum overflows only if
its total does, in whatever order the terms come.
"""

from collections.abc import Callable, Iterator

import numpy as np

from codedcast.fields.base import ROUNDING_DEPTH, Allocate, Array, DType, Mixes, Sums, shape_error

# A complex product rounds twice for each vector.
_BLOCK = 256
_ADDITIONS = ROUNDING_DEPTH - 2 * _BLOCK - 8
_PLAIN_TERMS = ROUNDING_DEPTH - _BLOCK - 8

# Temporaries have about this many elements, so that they stay in the cache.
_TILE = 1 << 15
# Additions are counted for each stretch of a row, since vectors arrive in chunks.
_STRETCH = 1 << 12

# No feasible number of terms below _HUGE can overflow, and _SHRINK brings any float below it.
_HUGE, _SHRINK = 2.0**960, 2.0**-64
_MODEST_WEIGHT = 2.0**20
_ONE = np.ones((1, 1))


def _is_moderate(values: Array) -> bool:
    """Whether no element is NaN, infinite or huge."""
    if values.dtype.kind == "c":
        return _is_moderate(values.real) and _is_moderate(values.imag)
    return float(values.min(initial=0)) > -_HUGE and float(values.max(initial=0)) < _HUGE


@np.errstate(all="ignore")
def mix(weights: Array, vectors: Array, finite: bool) -> Array:
    """`weights @ vectors` as a new array. One dense product needs no running sums."""
    (rows, terms), length = weights.shape, vectors.shape[1]
    most = _BLOCK if vectors.dtype.kind == "c" else 2 * _BLOCK
    if not (weights.size and terms <= most and _is_dense(weights, vectors, finite)):
        sums = RealSums(rows, length, vectors.dtype, terms)
        sums.add(np.arange(rows), 0, weights, vectors, finite=finite)
        return sums.total()
    if vectors.dtype.char in "dD":
        return _product(weights, vectors)
    double = np.promote_types(vectors.dtype, np.float64)
    mixed = np.empty((rows, length), vectors.dtype)
    for band, columns, part in _parts(rows, vectors, double):
        mixed[band, columns] = _product(weights[band], part)
    return mixed


def _product(weights: Array, vectors: Array) -> Array:
    product: Array = weights * vectors if len(vectors) == 1 else weights @ vectors
    return product


def _parts(
    rows: int, vectors: Array, double: DType, chosen: Array | None = None
) -> Iterator[tuple[slice, slice, Array]]:
    """Cut a product into tiles: each one's rows, its columns, and its part of `vectors[chosen]`."""
    terms, length = len(vectors if chosen is None else chosen), vectors.shape[1]
    copied = chosen is not None or vectors.dtype != double
    # BLAS wants many rows at once, but a lone vector is better taken in long runs.
    width = _TILE if terms == 1 else max(512, _TILE // max(rows, terms if copied else 1))
    height = max(1, _TILE // min(width, length or 1))
    for left in range(0, length, width):
        columns = slice(left, left + width)
        part = vectors[slice(None) if chosen is None else chosen, columns]
        part = part.astype(double, copy=False)
        for top in range(0, rows, height):
            yield slice(top, top + height), columns, part


def _is_dense(weights: Array, vectors: Array, finite: bool) -> bool:
    rows, terms = weights.shape
    used = np.count_nonzero(weights)
    if used == weights.size:
        return True
    # BLAS is about 24 times as fast for each weight, and reading a vector costs it 8 weights.
    if used <= rows or 24 * used < terms * (rows + 8):
        return False
    return finite or all(np.isfinite(vectors[tile]).all() for tile in _tiles(*vectors.shape))


def _tiles(rows: int, length: int) -> Iterator[tuple[slice, slice]]:
    width = max(1, min(length, _TILE))
    height = _TILE // width
    for left in range(0, length, width):
        for top in range(0, rows, height):
            yield slice(top, top + height), slice(left, left + width)


def _index(ascending: Array) -> slice | Array:
    """A slice where one will do, since it gives a view and not a copy."""
    first, last = int(ascending[0]), int(ascending[-1])
    return slice(first, last + 1) if last - first + 1 == len(ascending) else ascending


def _add_rows(target: Array, rows: Array, addend: Array) -> None:
    index = _index(rows)
    if isinstance(index, slice):
        view = target[index]
        view += addend
    elif target.shape[1] >= 1024:
        for row, values in zip(rows.tolist(), addend, strict=True):
            view = target[row]
            view += values
    else:
        target[index] += addend


class RealSums(Sums):
    """Running sums of floats.

    Single-precision payloads need only the first array: 2^29 roundings in it equal one of theirs,
    and they are far from overflowing it.
    """

    def __init__(
        self, rows: int, length: int, dtype: DType, terms: int, allocate: Allocate = np.zeros
    ) -> None:
        self._dtype, self._terms, self._allocate = dtype, terms, allocate
        self._recent = allocate((rows, length), np.promote_types(dtype, np.float64))
        self._may_overflow = dtype == self._recent.dtype
        self._huge: RealSums | None = None
        """The sums of the huge terms, times _SHRINK."""
        self._older: Array | None = None
        """What has been carried out of `_recent`, once a sum has had many additions."""
        self._additions: Array | None = None
        """For each stretch of each row, the additions since it was last carried."""
        if terms > _PLAIN_TERMS and dtype == self._recent.dtype:
            self._additions = np.zeros((rows, -(-length // _STRETCH)), np.uint8)

    def add(
        self, rows: Array, start: int, weights: Array, vectors: Array, *, finite: bool = False
    ) -> None:
        if not weights.size or not vectors.size:
            return
        rows = np.asarray(rows)
        if weights.shape != (len(rows), len(vectors)) or not (
            0 <= start <= self._recent.shape[1] - vectors.shape[1]
            and 0 <= rows[0] <= rows[-1] < len(self._recent)
        ):
            raise shape_error(weights, vectors, self._recent, start)
        weights = weights.astype(np.promote_types(weights.dtype, np.float64), copy=False)
        span = slice(start, start + vectors.shape[1])
        with np.errstate(all="ignore"):
            if weights.size == 1 and weights.item() == 1:
                self._add_vector(rows, span, vectors)
            elif _is_dense(weights, vectors, finite):
                for first in range(0, len(vectors), _BLOCK):
                    block = slice(first, first + _BLOCK)
                    self._add_product(rows, span, weights[:, block], vectors[block])
            else:
                self._add_sparse(rows, span, weights, vectors)

    def add_mixes(self, rows: Array, start: int, weights: Array, mixes: Mixes) -> None:
        # A worker gives a scale to any mix that is huge, which saves looking at the elements here.
        guarded = self._may_overflow
        self._may_overflow = guarded and np.abs(weights).max(initial=0) > _MODEST_WEIGHT
        try:
            self.add(rows, start, weights, mixes.values)
        finally:
            self._may_overflow = guarded

    @np.errstate(all="ignore")
    def total(self) -> Array:
        sums, scales = self.mixes()
        if scales is not None:
            sums.view(np.float64)[...] *= scales[:, None]
        return sums if sums.dtype == self._dtype else _narrowed(sums, self._dtype)

    @np.errstate(all="ignore")
    def mixes(self) -> Mixes:
        sums, older = self._recent, self._older
        del self._recent, self._older
        if older is not None:
            sums += older
        if self._huge is None:
            return Mixes(sums)
        huge = self._huge.total()
        scales = np.where(huge.any(axis=1), 1 / _SHRINK, 1.0)
        sums.view(np.float64)[...] /= scales[:, None]
        sums += huge
        return Mixes(sums, scales)

    def _add_vector(self, row: Array, span: slice, vector: Array) -> None:
        """Add one vector as it is, which is how a user adds an uncoded partial sum."""
        self._add_tile(row, span.start, np.multiply, _ONE, vector, vector)
        self._count_addition(row, span)

    def _add_product(
        self, rows: Array, span: slice, weights: Array, vectors: Array, chosen: Array | None = None
    ) -> None:
        """Add one product of at most _BLOCK vectors: the `chosen` ones, or all."""
        for band, columns, part in _parts(len(rows), vectors, self._recent.dtype, chosen):
            self._add_tile(rows[band], span.start + columns.start, _product, weights[band], part)
        self._count_addition(rows, span)

    def _add_tile(
        self,
        rows: Array,
        start: int,
        multiply: Callable[[Array, Array], Array],
        weights: Array,
        part: Array,
        product: Array | None = None,
    ) -> None:
        """Add `multiply(weights, part)`, which is `product` if the caller knows it already."""
        product = multiply(weights, part) if product is None else product
        if self._may_overflow and not _is_moderate(product):
            shrunk = multiply(weights * _SHRINK, part)
            huge = np.isfinite(shrunk) & ~(np.abs(product) < _HUGE)
            if huge.any():
                self._add_huge(rows, start, np.where(huge, shrunk, 0))
                product = np.where(huge, 0, product)
        _add_rows(self._recent[:, start : start + product.shape[1]], rows, product)

    def _add_huge(self, rows: Array, start: int, shrunk: Array) -> None:
        if self._huge is None:
            height, length = self._recent.shape
            self._huge = RealSums(height, length, self._dtype, self._terms, self._allocate)
            self._huge._may_overflow = False
        span, each = slice(start, start + shrunk.shape[1]), np.arange(len(rows))
        self._huge._add_layer(rows, span, np.ones(len(rows)), shrunk, each)

    def _add_sparse(self, rows: Array, span: slice, weights: Array, vectors: Array) -> None:
        """Touch only the non-zero weights, by row or by layer, whichever takes fewer steps."""
        row, column = np.divmod(np.flatnonzero(weights != 0), weights.shape[1])
        values = weights[row, column]
        if not len(row):
            return
        if (row[1:] != row[:-1]).all():
            self._add_layer(rows[row], span, values, vectors, column)
            return
        counts = np.bincount(row)
        firsts = np.cumsum(counts) - counts
        if counts.max() < np.count_nonzero(counts) and vectors.shape[1] < 1024:
            for layer in range(counts.max()):
                terms = firsts[counts > layer] + layer
                self._add_layer(rows[row[terms]], span, values[terms], vectors, column[terms])
            return
        for own, (begin, end) in enumerate(zip(firsts, firsts + counts, strict=True)):
            for first in range(begin, end, _BLOCK):
                block = slice(first, min(first + _BLOCK, end))
                self._add_product(
                    rows[own : own + 1], span, values[None, block], vectors, column[block]
                )

    def _add_layer(
        self, rows: Array, span: slice, factors: Array, vectors: Array, chosen: Array
    ) -> None:
        """Add to each of the rows a multiple of one chosen vector."""
        scaled = (factors != 1).any()
        in_order = (chosen[1:] > chosen[:-1]).all()
        for band, columns in _tiles(len(rows), vectors.shape[1]):
            sources = chosen[band]
            part = vectors[_index(sources) if in_order or len(sources) == 1 else sources, columns]
            start, known = span.start + columns.start, None if scaled else part
            self._add_tile(rows[band], start, np.multiply, factors[band, None], part, known)
        self._count_addition(rows, span)

    def _count_addition(self, rows: Array, span: slice) -> None:
        if self._additions is None:
            return
        first, end = span.start // _STRETCH, -(-span.stop // _STRETCH)
        counts, index = self._additions[:, first:end], _index(rows)
        counts[index] += 1
        if counts[index].max() >= _ADDITIONS:
            due = rows[counts[index].max(axis=1) >= _ADDITIONS]
            counts[due] = 0
            self._carry(due, slice(first * _STRETCH, end * _STRETCH))

    def _carry(self, rows: Array, span: slice) -> None:
        """Knuth's two-sum: the rounded sum moves to the second array, and its exact error stays."""
        if self._older is None:
            self._older = self._allocate(self._recent.shape, self._recent.dtype)
        older = self._older[:, span].view(np.float64)
        recent = self._recent[:, span].view(np.float64)
        for band, columns in _tiles(len(rows), recent.shape[1]):
            tile = _index(rows[band]), columns
            old, new = older[tile], recent[tile]
            rounded = old + new
            share = rounded - old
            error = (old - (rounded - share)) + (new - share)
            error[~np.isfinite(error)] = 0
            older[tile], recent[tile] = rounded, error


def _narrowed(sums: Array, dtype: DType) -> Array:
    """Round into the first half of the same memory, and give back the other half."""
    shape, size = sums.shape, sums.size
    wide = sums.reshape(-1)
    narrow = wide.view(dtype)[:size]
    for first in range(0, size, _TILE):
        narrow[first : first + _TILE] = wide[first : first + _TILE].astype(dtype)
    del wide, narrow
    if sums.flags.owndata:
        sums.resize(-(-size // 2), refcheck=False)
    return sums.reshape(-1).view(dtype)[:size].reshape(shape)
