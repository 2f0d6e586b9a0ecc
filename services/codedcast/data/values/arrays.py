"""An array as its raw bytes and a form, which is text that gives its dtype, shape and class."""

import ast
import functools
import struct
from typing import Any

import numpy as np

from codedcast.data.retrying import retry_parser_race
from codedcast.data.values.kinds import library, refuse
from codedcast.fields import Array, field_of, galois_class, parse_field

ARRAY_TAG = b"a"

_FORM_SIZE = struct.Struct("<I")
_ALIGNMENT = 16
# A memory map is an ordinary array whose memory happens to be a file.
_CLASS_NAMES = {np.ndarray: "", np.memmap: "", np.matrix: "matrix", np.recarray: "recarray"}
_SCALAR = "scalar"


def form_of(value: object) -> str | None:
    """None unless raw bytes can hold the value. Arrays that differ only in length share a form."""
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.hasobject:
        return None
    kind = _CLASS_NAMES.get(type(value))
    if kind is None and (field := field_of(value)):
        kind = field.name
    if type(value) is value.dtype.type and not isinstance(value, np.record):
        kind = _SCALAR
    if kind is None:
        return None
    shape = (-1, *value.shape[1:]) if value.ndim and value.nbytes else value.shape
    return _form(value.dtype, shape, kind)


def from_form(form: str, data: bytes | memoryview) -> Any:
    """The array shares `data` if that is writable, and is a copy otherwise."""
    dtype, shape, kind = _parse_form(form)
    array = np.frombuffer(data, dtype).reshape(shape) if len(data) else np.zeros(shape, dtype)
    array = np.require(array, requirements=["WRITEABLE", "ALIGNED"])
    if not kind:
        return array
    if kind == _SCALAR:
        return array[()]
    known = kind in _CLASS_NAMES.values()
    return array.view(getattr(np, kind) if known else galois_class(parse_field(kind)))


def header(form: str) -> bytes:
    """What comes before an array's bytes in a blob. It is padded so that they are aligned."""
    head = ARRAY_TAG + _FORM_SIZE.pack(len(form.encode())) + form.encode()
    return head + bytes(-len(head) % _ALIGNMENT)


def from_blob(blob: bytes | memoryview) -> Array:
    """The array that a header and its bytes hold."""
    view = memoryview(blob)
    start = len(ARRAY_TAG) + _FORM_SIZE.size
    end = start + _FORM_SIZE.unpack_from(view, len(ARRAY_TAG))[0]
    array: Array = from_form(str(view[start:end], "utf-8"), view[end + -end % _ALIGNMENT :])
    return array


@functools.lru_cache(1024)
def _form(dtype: np.dtype[Any], shape: tuple[int, ...], kind: str) -> str:
    # NumPy would describe bfloat16 and its relatives as so many bytes with no meaning.
    if dtype.type.__module__ == "ml_dtypes":
        return repr((f"ml_dtypes.{dtype.name}", shape, kind))
    description = np.lib.format.dtype_to_descr(dtype)
    if np.lib.format.descr_to_dtype(description) != dtype:
        refuse(f"an array of {dtype}", "convert it to one of NumPy's own dtypes")
    return repr((description, shape, kind))


@functools.lru_cache(1024)
@retry_parser_race
def _parse_form(form: str) -> tuple[np.dtype[Any], tuple[int, ...], str]:
    description, shape, kind = ast.literal_eval(form)
    if isinstance(description, str) and description.startswith("ml_dtypes."):
        library("ml_dtypes")  # The import teaches NumPy these names.
        return np.dtype(description.removeprefix("ml_dtypes.")), shape, kind
    return np.lib.format.descr_to_dtype(description), shape, kind
