"""Users' values as bytes, with no pickle: arrays, bytes, and plain containers of them."""

import ast
import functools
import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgpack
import numpy as np

from codedcast.errors import InputError
from codedcast.fields import Array, field_of, galois_class, parse_field
from codedcast.wire.arrays import raw_bytes, zeroed
from codedcast.wire.packet import Buffer

_BYTES, _ARRAY, _PLAIN = b"b", b"a", b"p"
_FORM_SIZE = struct.Struct("<I")
_ALIGNMENT = 16
_HUGE_BYTES = 4 << 20
_NESTED_ARRAY, _TUPLE, _BIG_INTEGER, _COMPLEX, _SCALAR = range(5)


def flatten(value: object) -> tuple[str, Buffer]:
    """Split bytes or an array into a form and raw bytes. Equal forms may differ in length."""
    if isinstance(value, bytes | bytearray | memoryview):
        return "", bytes(value)
    if not isinstance(value, np.ndarray | np.generic) or isinstance(value, np.ma.MaskedArray):
        raise InputError(f"expected bytes or a plain array, not {type(value).__name__}")
    field = field_of(value)
    array = np.asarray(value)
    shape = (-1, *array.shape[1:]) if array.ndim and array.nbytes else array.shape
    return _form(array.dtype, shape, field.name if field else ""), raw_bytes(array)


def restore(form: str, data: Buffer) -> bytes | Array:
    """Undo `flatten`. An array shares `data` if that is writable, and is a copy otherwise."""
    if not form:
        return bytes(data)
    dtype, shape, field = _parse_form(form)
    array = np.frombuffer(data, dtype).reshape(shape) if len(data) else np.empty(shape, dtype)
    array = np.require(array, requirements=["WRITEABLE", "ALIGNED"])
    return array.view(galois_class(parse_field(field))) if field else array


@functools.lru_cache(1024)
def _form(dtype: np.dtype[Any], shape: tuple[int, ...], field: str) -> str:
    if dtype.hasobject:
        raise InputError("an array of Python objects can't be sent; give it a numeric dtype")
    return repr((np.lib.format.dtype_to_descr(dtype), shape, field))


@functools.lru_cache(1024)
def _parse_form(form: str) -> tuple[np.dtype[Any], tuple[int, ...], str]:
    description, shape, field = ast.literal_eval(form)
    return np.lib.format.descr_to_dtype(description), shape, field


def encode(value: object) -> Buffer:
    """A blob that `decode` turns back into an equal value."""
    if isinstance(value, np.ndarray):
        form, data = flatten(value)
        head = _ARRAY + _FORM_SIZE.pack(len(form.encode())) + form.encode()
        return _joined(head + bytes(-len(head) % _ALIGNMENT), data)
    if isinstance(value, bytes | bytearray | memoryview):
        return _joined(_BYTES, bytes(value))
    return _PLAIN + pack_plain(value)


def _joined(head: bytes, data: Buffer) -> Buffer:
    if len(data) < _HUGE_BYTES:
        return head + data
    blob = zeroed(len(head) + len(data))
    blob[: len(head)], blob[len(head) :] = head, data
    return blob.toreadonly()


def decode(blob: Buffer) -> Any:
    kind = blob[:1]
    if kind == _PLAIN:
        return unpack_plain(blob[1:])
    view = memoryview(blob)
    if kind == _BYTES:
        return bytes(view[1:])
    start = 1 + _FORM_SIZE.size
    end = start + _FORM_SIZE.unpack_from(view, 1)[0]
    return restore(str(view[start:end], "utf-8"), view[math.ceil(end / _ALIGNMENT) * _ALIGNMENT :])


def encode_packed(packed: Sequence[bytes]) -> bytes:
    """`encode` of a list, from `pack_each` of its items."""
    return b"".join([_PLAIN, msgpack.Packer().pack_array_header(len(packed)), *packed])


def pack_plain(value: object) -> bytes:
    (packed,) = pack_each([value])
    return packed


def pack_each(values: Iterable[object]) -> Iterator[bytes]:
    packer = msgpack.Packer(default=_extend, strict_types=True, unicode_errors="surrogatepass")
    try:
        yield from map(packer.pack, values)
    except InputError:
        raise
    except (ValueError, BufferError, RecursionError) as error:
        raise InputError(f"a value can't be sent: {error}") from error


def unpack_plain(data: Buffer) -> Any:
    return msgpack.unpackb(
        data, ext_hook=_unextend, strict_map_key=False, unicode_errors="surrogatepass"
    )


def _extend(value: object) -> object:
    match value:
        case np.ndarray():
            return msgpack.ExtType(_NESTED_ARRAY, bytes(encode(value)))
        case np.str_():
            return value.item()
        case np.bytes_():
            return bytes(memoryview(value))
        case np.generic():
            return msgpack.ExtType(_SCALAR, encode(np.asarray(value)))
        case tuple() if type(value) is tuple:
            return msgpack.ExtType(_TUPLE, pack_plain(list(value)))
        case int():
            return msgpack.ExtType(_BIG_INTEGER, hex(value).encode())
        case complex():
            return msgpack.ExtType(_COMPLEX, pack_plain([value.real, value.imag]))
        case dict():
            return dict(value)
    raise InputError(
        f"a {type(value).__name__} can't be sent to workers: use arrays, bytes, text, numbers, "
        "and lists, tuples and dicts of them"
    )


def _unextend(code: int, data: bytes) -> object:
    if code == _TUPLE:
        return tuple(unpack_plain(data))
    if code == _BIG_INTEGER:
        return int(data, 16)
    if code == _COMPLEX:
        return complex(*unpack_plain(data))
    return decode(data)[()] if code == _SCALAR else decode(data)
