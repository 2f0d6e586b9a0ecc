"""Mix payloads strip by strip, with the best instructions that the processor has."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, types
from numba.extending import intrinsic

from codedcast.fields.base import Array, shape_error
from codedcast.fields.kernels.algebra import binary_product, shifted
from codedcast.fields.kernels.jit import Kernel, inline, kernel
from codedcast.fields.kernels.processor import copy_memory, cpu_features
from codedcast.fields.kernels.strips import I8, STRIPS, Doubles, Operands

# A band of rows takes a group of vectors a block at a time, so the blocks stay in the cache.
_BAND = 64
_GROUP = 16
_BLOCK_BYTES = 2048


class Path(NamedTuple):
    """A way to mix, and the bytes in each of its vector registers."""

    method: str
    width: int


def paths(order: int, binary: bool) -> list[Path]:
    """Every way to mix in this field that the processor can run, fastest first."""
    features = cpu_features()
    needs = {64: "+avx512bw", 32: "+avx2"}
    widths = [*(width for width, feature in needs.items() if feature in features), 16]
    methods = ["horner" if binary else "limbs"]
    if binary and order <= 256:
        needed = {"affine": "+gfni", "shuffle": "+ssse3"}
        methods[:0] = (method for method, feature in needed.items() if feature in features)
    if not binary and order <= Doubles.LARGEST_ORDER:
        methods.insert(0, "doubles")
    return [Path(method, width) for method in methods for width in widths]


class Mixer:
    """The compiled kernel and tables that mix one field's payloads. The field owns it.

    `polynomial` is None in a prime field.
    """

    def __init__(
        self, order: int, polynomial: int | None, dtype: np.dtype[Any], path: Path | None = None
    ) -> None:
        method, width = path or paths(order, polynomial is not None)[0]
        table = _byte_table(polynomial) if polynomial and order <= 256 else np.empty(0, np.uint8)
        self._dtype = dtype
        self._field = (order, polynomial or order, table)
        self._mix = _compile(method, width, dtype)

    def accumulate(
        self, sums: Array, rows: Array, start: int, weights: Array, vectors: Array, fresh: bool
    ) -> None:
        if vectors.dtype != self._dtype or vectors.strides[1] != vectors.itemsize:
            vectors = np.ascontiguousarray(vectors, self._dtype)
        rows, weights = np.asarray(rows, np.int64), np.asarray(weights, np.int64)
        if not self._mix(sums, rows, start, weights, vectors, fresh, *self._field):
            raise shape_error(weights, vectors, sums, start)


def _byte_table(polynomial: int) -> Array:
    """For each weight: its products with the low and the high nibbles, then its GFNI matrix."""
    weights, nibbles, bits = np.arange(256)[:, None], np.arange(16), np.arange(8)
    halves = binary_product(weights, np.concatenate([nibbles, nibbles << 4]), polynomial)
    images = binary_product(weights, 1 << bits, polynomial)
    # Byte 7 − i of a matrix marks the input bits that flip output bit i.
    matrices = (((images[:, None, :] >> bits[::-1, None]) & 1) << bits).sum(axis=2)
    return np.hstack([halves, matrices]).astype(np.uint8).ravel()


def _typed_strip(context: Any, method: Any, width: Any, itemsize: Any, operands: Any) -> Any:
    strip = STRIPS[method.literal_value](width.literal_value, itemsize.literal_value)

    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = (builder.extract_value(arguments[-1], i) for i in range(len(operands)))
        strip.emit(builder, Operands(*values))

    return types.void(method, width, itemsize, operands), generate


_mix_strip: Kernel = intrinsic(prefer_literal=True)(_typed_strip)


def _typed_copy(context: Any, target: Any, source: Any, size: Any) -> Any:
    def generate(_: Any, builder: Any, signature: Any, arguments: Any) -> None:
        to, origin = (builder.inttoptr(address, I8.as_pointer()) for address in arguments[:2])
        copy_memory(builder, to, origin, arguments[2], 1)

    return types.void(types.int64, types.int64, types.int64), generate


_copy_bytes: Kernel = intrinsic(_typed_copy)


@cache
def _compile(method: str, width: int, dtype: np.dtype[Any]) -> Kernel:
    itemsize = dtype.itemsize
    strip = STRIPS[method](width, itemsize).size

    def mix(
        sums: Array,
        rows: Array,
        start: int,
        weights: Array,
        vectors: Array,
        fresh: bool,
        order: int,
        modulus: int,
        table: Array,
    ) -> bool:
        """Give False, before touching memory that is not ours, if the arguments do not fit."""
        count, length = vectors.shape
        if weights.shape[0] != len(rows) or weights.shape[1] != count:
            return False
        if start < 0 or start > sums.shape[1] - length:
            return False
        size = length * itemsize
        # Loads that straddle cache lines cost double, so long vectors first step to a line's start.
        head = -_address(vectors) % 64 // itemsize * itemsize if size > 8 * _BLOCK_BYTES else 0
        whole = size - (size - head) % strip
        band = min(len(rows), _BAND)
        terms = np.empty((band, _GROUP, 3), np.int64)
        used = np.empty(band, np.int64)
        # Pieces shorter than a strip are mixed in here: a row for each vector, one for the sum.
        padding = np.zeros((_GROUP + 1, strip), np.uint8)
        for top in range(0, len(rows), _BAND):
            height = min(_BAND, len(rows) - top)
            for first in range(0, max(count, 1), _GROUP):
                group = min(_GROUP, count - first)
                clear = int(fresh and first == 0)
                for i in range(height):
                    if not 0 <= rows[top + i] < len(sums):
                        return False
                    used[i] = 0
                    for j in range(group):
                        weight = weights[top + i, first + j]
                        if weight == 0:
                            continue
                        if not 0 < weight < order:
                            return False
                        terms[i, used[i], 0] = j
                        terms[i, used[i], 1] = weight
                        terms[i, used[i], 2] = shifted(weight, order) if itemsize == 8 else 0
                        used[i] += 1
                left = 0
                while left < size:
                    if left < head:
                        block = min(head - left, strip)
                    else:
                        block = min(_BLOCK_BYTES, whole - left) or size - left
                    padded = block < strip
                    stride = vectors.strides[0]
                    source = _address(vectors) + first * stride + left
                    if padded:
                        for j in range(group):
                            _copy_bytes(_address(padding) + j * strip, source + j * stride, block)
                        source, stride = _address(padding), strip
                    for i in range(height):
                        if not (used[i] or clear):
                            continue
                        home = _address(sums) + rows[top + i] * sums.strides[0]
                        home += start * itemsize + left
                        target = _address(padding) + _GROUP * strip if padded else home
                        if padded:
                            _copy_bytes(target, home, block)
                        own = _address(terms) + i * terms.strides[0]
                        for at in range(0, block, strip):
                            places = (target + at, source + at, stride, own)
                            rest = (used[i], clear, modulus, _address(table))
                            _mix_strip(method, width, itemsize, places + rest)
                        if padded:
                            _copy_bytes(home, target, block)
                    left += block
        return True

    element, index = from_dtype(dtype), types.int64
    signature = types.boolean(
        element[:, ::1],
        types.Array(index, 1, "A", readonly=True),
        index,
        types.Array(index, 2, "A", readonly=True),
        types.Array(element, 2, "A", readonly=True),
        types.boolean,
        index,
        index,
        types.uint8[::1],
    )
    return kernel(mix, signature, f"{method}_{width}_{dtype.name}")


@inline
def _address(array: Array) -> Any:
    return np.int64(array.ctypes.data)
