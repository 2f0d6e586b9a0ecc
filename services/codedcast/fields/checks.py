"""Turn what users give into arrays of numbers, or say what is wrong with it."""

import numbers
import reprlib
from decimal import Decimal
from typing import Any, NoReturn

import numpy as np

from codedcast.errors import InputError
from codedcast.fields.base import Array
from codedcast.fields.names import galois_name, is_galois_class

WEIGHT = "a weight"
OUTPUT = "an output"

# Every integer up to this size is a float64.
EXACT_IN_FLOAT = 2**53


def refuse(role: str, requirement: str, value: object) -> NoReturn:
    if isinstance(value, np.generic):
        value = value.item()
    huge = isinstance(value, int) and value.bit_length() > 128
    shown = "an integer of more than 128 bits" if huge else reprlib.repr(value)
    raise InputError(f"{role} must {requirement}, but got {shown}")


def numeric_array(values: Any, role: str, field: str) -> Array:
    """Give a plain array of numbers, with dtype object where no other would keep their values."""
    if type(values) is np.ndarray and values.dtype.kind in "biu":
        return values
    if is_galois_class(type(values)):
        _check_galois_field(values, role, field)
    elif isinstance(values, list | tuple):
        return _from_sequence(values, role, field)
    elif hasattr(values, "mask") and np.ma.is_masked(values):
        raise InputError(f"{role} must have no masked entries; fill them first")
    return _converted(values, role)


def _check_galois_field(values: Any, role: str, field: str) -> None:
    own = galois_name(values.__class__)
    if own != field:
        raise InputError(f"{role} is a galois array over {own}, but the job's field is {field}")


def _from_sequence(values: list[Any] | tuple[Any, ...], role: str, field: str) -> Array:
    kinds = set(map(type, values))
    if any(issubclass(kind, list | tuple | np.ndarray) for kind in kinds):
        _check_nested(values, role, field)
    array = _converted(values, role)
    # NumPy rounds large integers that share a list with floats, or with the other sign.
    may_be_rounded = kinds != {float} and array.dtype.char in "dD"
    if may_be_rounded and (np.abs(array.real) >= EXACT_IN_FLOAT).any():
        exact = np.array(values, dtype=object)
        if any(isinstance(item, numbers.Integral) for item in exact.flat):
            return exact
    return array


def _check_nested(values: list[Any] | tuple[Any, ...], role: str, field: str) -> None:
    """Look for the masks and galois fields that stacking arrays would drop."""
    for item in values:
        if isinstance(item, np.ndarray):
            numeric_array(item, role, field)
        elif isinstance(item, list | tuple) and not set(map(type, item)) <= {int, float}:
            _check_nested(item, role, field)


def widened(array: Array) -> Array:
    """Single precision holds bfloat16 and the other small types of machine learning exactly."""
    if array.dtype.type.__module__ != "ml_dtypes":
        return array
    return array.astype(np.complex64 if "complex" in array.dtype.name else np.float32)


def _converted(values: object, role: str) -> Array:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{role} must be a rectangular array, not ragged: {error}") from error
    if array.dtype.type.__module__ == "ml_dtypes":
        return widened(array)
    if array.dtype.kind == "O":
        for item in array.flat:
            if not isinstance(item, numbers.Complex | Decimal | np.bool_):
                refuse(role, "be numeric", item)
    elif array.dtype.kind not in "biufc":
        text = (item for item in np.array(values, dtype=object).flat if isinstance(item, str))
        hint = " (a function can parse a file's bytes)" if isinstance(values, bytes) else ""
        refuse(role, f"be numeric{hint}", next(text, values))
    return array


def whole_numbers(array: Array, role: str, low: int, high: int, requirement: str) -> Array:
    """Check that all values are integers from `low` to `high`. The dtype is left to the caller."""
    if array.size == 0:
        return np.empty(array.shape, np.int64)
    kind = array.dtype.kind
    if kind == "O":
        whole = [_whole_number(item, role, requirement) for item in array.flat]
        array = np.array(whole, dtype=object).reshape(array.shape)
    elif kind in "fc":
        with np.errstate(invalid="ignore"):
            bad = ~np.isfinite(array) | (np.floor(array.real) != array)
        if bad.any():
            refuse(role, requirement, array[bad][0])
        array = array.real
    limits = np.iinfo(array.dtype) if kind in "iu" else None
    if (limits is None or limits.min < low) and int(array.min()) < low:
        refuse(role, requirement, array.min())
    if (limits is None or limits.max > high) and int(array.max()) > high:
        refuse(role, requirement, array.max())
    return array


def _whole_number(item: Any, role: str, requirement: str) -> int:
    try:
        whole = int(item.real)
    except (ValueError, OverflowError):
        refuse(role, requirement, item)
    if whole != item:
        refuse(role, requirement, item)
    return whole
