"""Real and complex floats."""

import numbers
from typing import Any, NoReturn

import numpy as np

from codedcast.fields.base import Allocate, Array, DType, Field, Mixes, Sums
from codedcast.fields.checks import EXACT_IN_FLOAT, OUTPUT, WEIGHT, numeric_array, refuse
from codedcast.fields.real_sums import RealSums, mix
from codedcast.fields.single import mix_in_single

_PAYLOAD_DTYPES = frozenset(map(np.dtype, ("float32", "float64", "complex64", "complex128")))


class RealField(Field):
    """Payloads have single or double precision. Weights always have double."""

    name = "real"
    order = None

    def weights(self, values: object) -> Array:
        array = self._floats(values, WEIGHT)
        finite = np.isfinite(array)
        if not finite.all():
            refuse(WEIGHT, "be finite", array[~finite][0])
        return array.astype(np.promote_types(array.dtype, np.float64), copy=False)

    def vector(self, output: object) -> Array:
        if type(output) is np.ndarray and output.dtype in _PAYLOAD_DTYPES:
            return output
        if type(output) is float or type(output) is np.float64:
            return np.array(output)
        return self._floats(output, OUTPUT)

    def combine(self, weights: Array, vectors: Array, *, finite: bool = False) -> Array:
        return mix(weights, vectors, finite)

    def combine_uncoded(self, weights: Array, vectors: Array, *, finite: bool = False) -> Mixes:
        if vectors.dtype == np.float32 and (mixed := mix_in_single(weights, vectors)) is not None:
            return Mixes(mixed)
        mixed = mix(weights, vectors, finite)
        with np.errstate(all="ignore"):
            # If the squares are finite, no element is near overflowing. That takes only one pass.
            if np.isfinite(np.vecdot(mixed, mixed)).all():
                return Mixes(mixed)
        sums = self.sums(len(weights), vectors.shape[1], vectors.dtype, len(vectors))
        sums.add(np.arange(len(weights)), 0, weights, vectors, finite=finite)
        return sums.mixes()

    def sums(
        self, rows: int, length: int, dtype: DType, terms: int, allocate: Allocate = np.zeros
    ) -> Sums:
        return RealSums(rows, length, np.dtype(dtype), terms, allocate)

    def _floats(self, values: object, role: str) -> Array:
        array = numeric_array(values, role, self.name)
        kind = array.dtype.kind
        if kind == "O":
            return np.array([_float(item, role) for item in array.flat]).reshape(array.shape)
        if kind in "biu":
            _check_exact(array, role)
            return array.astype(np.float64)
        single, double = ("float32", "float64") if kind == "f" else ("complex64", "complex128")
        fits_single = array.itemsize <= np.dtype(single).itemsize
        with np.errstate(over="ignore"):
            return array.astype(single if fits_single else double, copy=False)


def _check_exact(integers: Array, role: str) -> None:
    if integers.itemsize < 8 or integers.size == 0:
        return
    if integers.min() >= -EXACT_IN_FLOAT and integers.max() <= EXACT_IN_FLOAT:
        return
    rounded = integers.astype(np.float64)
    # The largest integers round up to a float that can't be cast back.
    castable = np.minimum(rounded, np.nextafter(float(np.iinfo(integers.dtype).max), 0))
    inexact = castable.astype(integers.dtype) != integers
    if inexact.any():
        _refuse_inexact(role, integers[inexact][0])


def _float(item: Any, role: str) -> float | complex:
    try:
        value = complex(item) if np.iscomplexobj(item) else float(item)
    except OverflowError:
        _refuse_inexact(role, item)
    if isinstance(item, numbers.Integral) and value != int(item):
        _refuse_inexact(role, item)
    return value


def _refuse_inexact(role: str, value: object) -> NoReturn:
    refuse(role, 'fit float64 exactly (use field="int" for exact integers)', value)


REAL = RealField()
