"""Nested values as MessagePack. A type that MessagePack lacks travels as an extension."""

import dataclasses
import enum
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, NoReturn

import msgpack
import numpy as np

from codedcast.data.values import arrays, calendars, generators, labelled, standard, tensors
from codedcast.data.values.kinds import refuse, type_name
from codedcast.errors import InputError

_CODECS = standard.CODECS | tensors.CODECS | labelled.CODECS | generators.CODECS | calendars.CODECS

# A master stores packed files, so these codes keep their meaning.
_ARRAY, _TUPLE, _BIG_INTEGER, _COMPLEX, _SCALAR, _BY_CODEC = range(6)

# MessagePack writes these as bytes, without asking `_extend`.
_BUFFERS = frozenset({bytearray, memoryview})
_BYTES_MARKS = 0xC4, 0xC5, 0xC6

_MOST_BYTES = 2**32 - 1
"""MessagePack gives the length of an extension, of bytes and of a text in 32 bits."""


def pack_plain(value: object) -> bytes:
    """Bytes from which `unpack_plain` makes an equal value of the same type."""
    (packed,) = pack_each([value])
    return packed


def pack_each(values: Iterable[object]) -> Iterator[bytes]:
    """`pack_plain` of each value, taken before the next is asked for."""
    pack = msgpack.Packer(
        default=_extend, strict_types=True, unicode_errors="surrogatepass", buf_size=1024
    ).pack
    short, medium, long = _BYTES_MARKS
    for value in values:
        try:
            packed = pack(value)
            if (short in packed or medium in packed or long in packed) and _holds_buffers(value):
                packed = pack(_with_buffers_extended(value))
        except InputError:
            raise
        except (ValueError, BufferError, RecursionError) as error:
            if str(error).endswith("is too large"):  # MessagePack has no class for this error.
                _refuse_size(value)
            raise InputError(f"a value can't be sent: {error}") from error
        yield packed


def unpack_plain(data: bytes | memoryview) -> Any:
    return msgpack.unpackb(
        data, ext_hook=_unextend, strict_map_key=False, unicode_errors="surrogatepass"
    )


def _holds_buffers(value: Any) -> bool:
    """The search goes a level at a time, which keeps the loops over items out of Python."""
    level = [value]
    while _BUFFERS.isdisjoint(kinds := set(map(type, level))):
        if list not in kinds and dict not in kinds:
            return False
        lists = [item for item in level if type(item) is list]
        dicts = [item.values() for item in level if type(item) is dict]
        level = list(chain.from_iterable(lists + dicts))
    return True


def _with_buffers_extended(value: Any) -> Any:
    if type(value) is list:
        return list(map(_with_buffers_extended, value))
    if type(value) is dict:
        return {key: _with_buffers_extended(item) for key, item in value.items()}
    return _extend(value) if type(value) in _BUFFERS else value


def _extend(value: Any) -> object:
    if type(value) is tuple:
        return msgpack.ExtType(_TUPLE, pack_plain(list(value)))
    if type(value) is int:
        return msgpack.ExtType(_BIG_INTEGER, hex(value).encode())
    if type(value) is complex:
        return msgpack.ExtType(_COMPLEX, pack_plain([value.real, value.imag]))
    if not isinstance(value, str | bytes):
        scalar = isinstance(value, np.generic) and arrays.form_of(value)
        if form := arrays.form_of(np.asarray(value) if scalar else value):
            if value.nbytes > _MOST_BYTES:
                _refuse_size(value)
            blob = arrays.header(form) + np.asarray(value).tobytes()
            return msgpack.ExtType(_SCALAR if scalar else _ARRAY, blob)
    name = type_name(value)
    if name not in _CODECS:
        refuse(f"a {type(value).__name__}", _advice(value))
    parts = _CODECS[name].split(value)
    if _array_bytes(parts) > _MOST_BYTES:
        _refuse_size(value)
    return msgpack.ExtType(_BY_CODEC, pack_plain([name, *parts]))


def _array_bytes(parts: Iterable[Any]) -> int:
    """The size of a model's or a table's arrays, so that one too large is not copied first."""
    size = 0
    for part in parts:
        if type(part) is dict:
            size += _array_bytes(part.values())
        elif type(part) is tuple:
            size += _array_bytes(part)
        elif hasattr(type(part), "nbytes"):
            with suppress(RuntimeError):  # A sparse tensor does not know its size.
                size += part.nbytes
    return size


def _refuse_size(value: object) -> NoReturn:
    refuse(
        f"this {type(value).__name__}",
        "a table, a model, or anything inside a list or a dict must be under 4 GiB. "
        "Give it in parts, such as a plain dict of smaller arrays",
    )


def _unextend(code: int, data: bytes) -> object:
    if code == _TUPLE:
        return tuple(unpack_plain(data))
    if code == _BIG_INTEGER:
        return int(data, 16)
    if code == _COMPLEX:
        return complex(*unpack_plain(data))
    if code == _BY_CODEC:
        name, *parts = unpack_plain(data)
        return _CODECS[name].join(*parts)
    return arrays.from_blob(data)[()] if code == _SCALAR else arrays.from_blob(data)


def _advice(value: object) -> str:
    if isinstance(value, enum.Enum):
        return "give its .value"
    if isinstance(value, set | frozenset):
        return "it has no fixed order, so give a sorted list"
    if dataclasses.is_dataclass(value) or hasattr(value, "_asdict"):
        return "give its fields as a dict"
    if hasattr(value, "state_dict"):
        return "give its state_dict()"
    for base in np.ndarray, dict, list, tuple, str, bytes, int, float:
        if isinstance(value, base):
            return f"it would arrive as a plain {base.__name__}; convert it if that will do"
    return "use arrays, tables, bytes, text, numbers, dates, and lists, tuples and dicts of them"
