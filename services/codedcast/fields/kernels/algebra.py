"""Products, inverses and elimination on int64 elements.

Each kernel takes the field's order and two tables. They hold logarithms and powers in a binary
field, and are empty in a prime field.
"""

from functools import cache
from typing import Any

import numpy as np

from codedcast.fields.base import Array
from codedcast.fields.kernels.jit import Kernel, inline, kernel


class Algebra:
    """The tables that one field's planning kernels need. The field owns it."""

    def __init__(self, order: int, polynomial: int | None) -> None:
        empty = np.empty(0, np.int32)
        tables = (empty, empty) if polynomial is None else _tables(order, polynomial)
        self._field = (order, *tables)

    def multiply(self, left: Array, right: Array) -> Array:
        """Multiply `left` in place."""
        _compiled(_multiply_all, "i8[::1], i8[::1]")(left, right, *self._field)
        return left

    def inverse(self, values: Array) -> Array:
        """Invert in place."""
        _compiled(_invert_all, "i8[::1]")(values, *self._field)
        return values

    def row_reduce(self, tiles: Array) -> Array:
        """Reduce in place, and give the pivots."""
        pivots = np.full(tiles.shape[:2], -1, np.int64)
        _compiled(_row_reduce, "i8[:, :, ::1], i8[:, ::1]")(tiles, pivots, *self._field)
        return pivots


@cache
def _compiled(function: Kernel, arrays: str) -> Kernel:
    return kernel(function, f"void({arrays}, i8, i4[::1], i4[::1])")


def binary_product(left: Array, right: Array | int, polynomial: int) -> Array:
    """Multiply by shifts, which is quick enough for building tables."""
    degree = polynomial.bit_length() - 1
    product: Array = left * (right & 1)
    for bit in range(1, degree):
        left = (left << 1) ^ (left >> (degree - 1)) * polynomial
        product ^= left * ((right >> bit) & 1)
    return product


def _tables(order: int, polynomial: int) -> tuple[Array, Array]:
    """The logarithm of zero is so large that any sum with it lands among zeros."""
    for generator in range(2, order):
        cycle = np.array([1, generator], np.int32)
        while len(cycle) < order:
            step = binary_product(cycle[-1:], generator, polynomial)
            cycle = np.concatenate([cycle, binary_product(cycle, step, polynomial)])
        if np.count_nonzero(cycle == 1) == 2:
            break
    logs = np.full(order, 2 * order, np.int32)
    logs[cycle[:-1]] = np.arange(order - 1)
    return logs, np.concatenate([cycle[:-1], cycle, np.zeros(2 * order + 2, np.int32)])


@inline
def _remainder(wrapped: Any, quotient: float, prime: int) -> Any:
    """Reduce a number known modulo 2^64, given its quotient by the prime to within a half."""
    rest = np.int64(wrapped - np.uint64(np.int64(quotient + 0.5)) * np.uint64(prime))
    return rest + ((rest >> 63) & prime)


@inline
def shifted(value: int, prime: int) -> Any:
    """value · 2^32 modulo the prime."""
    return _remainder(np.uint64(value) << np.uint64(32), value * (2.0**32 / prime), prime)


@inline
def _prime_product(factor: int, shifted_factor: int, value: int, prime: int) -> Any:
    low, high = value & 0xFFFFFFFF, value >> 32
    wrapped = np.uint64(factor) * np.uint64(low) + np.uint64(shifted_factor) * np.uint64(high)
    quotient = (float(factor) * low + float(shifted_factor) * high) * (1.0 / prime)
    return _remainder(wrapped, quotient, prime)


@inline
def _product(left: int, right: int, order: int, logs: Array, powers: Array) -> Any:
    if len(logs):
        return np.int64(powers[logs[left] + logs[right]])
    return _prime_product(left, shifted(left, order), right, order)


@inline
def _inverse(value: int, order: int, logs: Array, powers: Array) -> Any:
    if len(logs):
        return np.int64(powers[order - 1 - logs[value]])
    larger, smaller, before, current = np.uint64(order), np.uint64(value), 0, 1
    while smaller > np.uint64(1):
        quotient = larger // smaller
        larger, smaller = smaller, larger - quotient * smaller
        before, current = current, before - int(np.int64(quotient)) * current
    return current + ((current >> 63) & order)


def _multiply_all(left: Array, right: Array, order: int, logs: Array, powers: Array) -> None:
    for i in range(len(left)):
        left[i] = _product(left[i], right[i], order, logs, powers)


def _invert_all(values: Array, order: int, logs: Array, powers: Array) -> None:
    for i in range(len(values)):
        values[i] = _inverse(values[i], order, logs, powers)


def _row_reduce(tiles: Array, pivots: Array, order: int, logs: Array, powers: Array) -> None:
    count, height, width = tiles.shape
    # A tile is held by columns, so that the inner loops have one length and vectorise well.
    columns = np.empty((width, height), np.int64)
    factors = np.empty(height, np.int64)
    for t in range(count):
        for j in range(width):
            for i in range(height):
                columns[j, i] = tiles[t, i, j]
        rank = 0
        for pivot in range(width):
            found = rank
            while found < height and columns[pivot, found] == 0:
                found += 1
            if found == height:
                continue
            scale = _inverse(columns[pivot, found], order, logs, powers)
            for i in range(height):
                factors[i] = columns[pivot, i]
            factors[found] = factors[rank]
            for j in range(pivot, width):
                leading = _product(scale, columns[j, found], order, logs, powers)
                columns[j, found] = columns[j, rank]
                if len(logs):
                    for i in range(height):
                        columns[j, i] ^= powers[logs[leading] + logs[factors[i]]]
                elif leading:
                    high = shifted(leading, order)
                    for i in range(height):
                        rest = columns[j, i] - _prime_product(leading, high, factors[i], order)
                        columns[j, i] = rest + ((rest >> 63) & order)
                columns[j, rank] = leading
            pivots[t, rank] = pivot
            rank += 1
        for i in range(height):
            for j in range(width):
                tiles[t, i, j] = columns[j, i]
