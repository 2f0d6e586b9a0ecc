"""Hash MapReduce keys so that equal keys, such as 1 and 1.0, agree in every process.

Python's own hash does that for numbers, but it is salted for text, bytes and dates.
"""

import contextlib
import datetime
import numbers
from collections.abc import Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from codedcast.data.values.packing import pack_plain
from codedcast.errors import InputError
from codedcast.fields import Array

# Multiplying by 2^64 over the golden ratio spreads consecutive numbers evenly over the high bits.
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


def hash_keys(keys: Sequence[object]) -> Array:
    """A 64-bit hash of each key, whose high bits are evenly spread."""
    with contextlib.suppress(TypeError, UnicodeEncodeError):  # Most jobs have only text keys.
        texts = map(str.encode, keys)  # type: ignore[arg-type]
        return np.fromiter(map(xxh3_64_intdigest, texts), np.uint64, len(keys)) * _SPREAD
    function = hash if set(map(type, keys)) == {int} else _hash
    return np.fromiter(map(function, keys), np.int64, len(keys)).view(np.uint64) * _SPREAD


def _hash(key: object) -> int:
    if isinstance(key, str):
        return _digest(str.encode(key, errors="surrogatepass"))
    if isinstance(key, tuple):
        return hash(tuple(map(_hash, key)))
    # Comparing pandas.NA gives NA. There is only one, so a dictionary does find it again.
    if isinstance(is_unequal := key != key, bool | np.bool_) and is_unequal:
        raise InputError("a key can't be NaN or NaT, which equals nothing, not even itself")
    if isinstance(key, numbers.Number | np.bool_ | datetime.timedelta):
        return hash(key)
    if isinstance(key, frozenset):
        return hash(frozenset(map(_hash, key)))
    if isinstance(key, bytes | memoryview):
        return _digest(key)
    if isinstance(key, datetime.datetime | datetime.time) and key.utcoffset() is not None:
        return hash(key)  # That of an aware time comes from its distance to UTC, with no salt.
    if isinstance(key, datetime.date | np.datetime64):
        return int(np.array(key, "datetime64[us]").astype(np.int64))
    return _digest(pack_plain(key))


def _digest(data: bytes | memoryview) -> int:
    """The hash of bytes, as a signed number like Python's."""
    return (xxh3_64_intdigest(data) + 2**63) % 2**64 - 2**63
