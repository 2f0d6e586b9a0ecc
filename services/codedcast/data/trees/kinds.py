"""Which types an output may hold. Each keeps its type, or is refused."""

import array
import dataclasses
import importlib.util
from collections import OrderedDict, defaultdict
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from codedcast.data.trees import labelled
from codedcast.data.trees.members import ARRAY, Kind, Leaves, Member
from codedcast.data.values.kinds import library, type_name
from codedcast.data.values.packing import pack_plain, unpack_plain
from codedcast.data.values.tensors import from_numpy, tensor_library, to_numpy
from codedcast.errors import InputError
from codedcast.fields import Array, field_of

_MAPPINGS = frozenset({dict, OrderedDict, defaultdict})
_SEQUENCES = frozenset({list, tuple})
_PYTHON_NUMBERS = frozenset({bool, int, float, complex, Decimal, Fraction})
_NUMBERS = _PYTHON_NUMBERS | frozenset(np.sctypeDict.values())
_PLAIN = _NUMBERS | {np.ndarray, np.memmap, range, array.array}
# A finite field takes bytes, and every field says itself what is wrong with text.
_FOR_THE_FIELD = frozenset({bytes, bytearray, memoryview, str})
_STACK, _EMPTY = "list of arrays", "nothing"
_PYTHON_NUMBER = b"number"


def _stacked_shape(value: Any) -> tuple[int, ...] | None:
    """The shape of the array that NumPy would make of it, if that would lose nothing."""
    if type(value) not in _SEQUENCES:
        plain = type(value) in _PLAIN or isinstance(value, np.generic) or field_of(value)
        return np.shape(value) if plain else None
    if _NUMBERS.issuperset(map(type, value)):
        return (len(value),)
    first = _stacked_shape(value[0])
    even = first is not None and all(_stacked_shape(item) == first for item in value[1:])
    return (len(value), *first) if first is not None and even else None


def is_plain(value: object) -> bool:
    """Whether it is a number, a NumPy array, or a list or tuple that stacks into one."""
    return type(value) in _PLAIN or _stacked_shape(value) is not None


def is_member(value: Any) -> bool:
    """Whether a path ends here."""
    if type(value) in _MAPPINGS:
        return not value
    return type(value) not in _SEQUENCES or is_plain(value)


def kind_of(value: Any, *, nested: bool) -> str:
    if is_plain(value):
        # Inside a tree, a list of layers comes back as one array, but each has its own size.
        layers = nested and type(value) in _SEQUENCES and len(value) > 1
        return _STACK if layers and all(getattr(it, "ndim", 0) for it in value) else ARRAY
    if nested and (value is None or type(value) in _MAPPINGS):
        return _EMPTY
    name = tensor_library(value) or type_name(value)
    if name in KINDS:
        return name
    if type(value) in _FOR_THE_FIELD or not (advice := _advice(value)):
        return ARRAY
    raise InputError(f"an output can't be a {type(value).__name__}: {advice}")


def _advice(value: Any) -> str:
    """What to return instead, if making an array of the value could change what its sum means."""
    if type(value) in _MAPPINGS:
        return "it is empty, so there is nothing to sum"
    if isinstance(value, Mapping) or hasattr(value, "_asdict") or dataclasses.is_dataclass(value):
        return "its type would be lost; return a plain dict, with the same keys for every file"
    if hasattr(value, "toarray"):
        return "sums are dense, so return its toarray()"
    if hasattr(value, "state_dict"):
        return "return its state_dict()"
    if hasattr(value, "__add__") or hasattr(type(value), "columns"):
        return "its own + and its labels would be lost; return np.asarray() of it if that will do"
    return ""


def _split_empty(value: Any, member: Member, _: object) -> list[Any]:
    member.layout, member.dimensions = pack_plain(value), "None" if value is None else "{}"
    return []


def _split_array(value: Any, member: Member, _: object) -> list[Any]:
    if type(value) in _PYTHON_NUMBERS:
        member.layout = _PYTHON_NUMBER
    return [value]


def _join_array(member: Member, leaves: Leaves) -> Any:
    if member.layout == _PYTHON_NUMBER:
        return leaves[0].item()
    return leaves[0] if leaves[0].ndim else leaves[0][()]


def _split_tensor(value: Any, member: Member, _: object) -> list[Any]:
    leaf = to_numpy(value)
    member.layout = pack_plain(leaf.real.itemsize < 8)
    return [leaf]


def _join_tensor(member: Member, leaves: Leaves) -> Any:
    """A receiver that does not have the library gets the NumPy array."""
    leaf: Array = leaves[0][...] if isinstance(leaves, list) else np.asarray(leaves)[0, ...]
    if not importlib.util.find_spec(member.kind):
        return leaf
    if member.kind == "jax":
        # Unless told otherwise, JAX has no 64-bit numbers, and it sums int32 into float32.
        allowed = library("jax").dtypes.canonicalize_dtype(leaf.dtype)
        narrow = leaf.astype(allowed, copy=False)
        was_narrow = leaf.dtype.kind in "fc" and unpack_plain(member.layout)
        if not (allowed == leaf.dtype or was_narrow or np.array_equal(narrow, leaf)):
            return leaf
        leaf = narrow
    return from_numpy(leaf, member.kind)


def _whole(value: Any, *_: object) -> list[Any]:
    return [value]


KINDS = labelled.KINDS | {
    ARRAY: Kind(_split_array, _join_array),
    _STACK: Kind(lambda value, *_: list(value), lambda _, leaves: np.asarray(leaves)),
    _EMPTY: Kind(_split_empty, lambda member, _: unpack_plain(member.layout)),
    "numpy.matrix": Kind(_whole, lambda _, leaves: leaves[0].view(np.matrix)),
    "numpy.MaskedArray": Kind(_whole, lambda _, leaves: np.ma.asarray(leaves[0])),
    "torch": Kind(_split_tensor, _join_tensor),
    "jax": Kind(_split_tensor, _join_tensor),
}
