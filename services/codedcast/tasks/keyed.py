"""The key-value layer: mappers give (key, value) pairs, and reducers get a key and its values."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import xxhash

from codedcast.errors import InputError
from codedcast.wire.values import pack_plain, unpack_plain


def _canonical(key: object) -> object:
    """Keys that are equal, such as 1, 1.0 and True, must reach one partition."""
    if isinstance(key, np.generic):
        key = key.item()
    if isinstance(key, tuple):
        return tuple(map(_canonical, key))
    if key != key:
        raise InputError("a key can't be NaN, which equals nothing, not even itself")
    whole = isinstance(key, int) or (isinstance(key, float) and key.is_integer())
    return int(key) if whole else key  # type: ignore[call-overload]


def partition(pairs: Any, partitions: int) -> list[bytes]:
    grouped: dict[object, list[object]] = defaultdict(list)
    try:
        for key, value in pairs.items() if isinstance(pairs, Mapping) else pairs:
            grouped[key].append(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"a mapper must give pairs of a key and a value: {error}") from error
    parts: list[list[object]] = [[] for _ in range(partitions)]
    # Sorted, since the order of a set of strings differs from one process to the next.
    named = {pack_plain(_canonical(key)): key for key in grouped}
    for name in sorted(named):
        key = named[name]
        parts[xxhash.xxh3_64_intdigest(name) % partitions] += key, grouped[key]
    return [pack_plain(part) if part else b"" for part in parts]


def reduce(parts: Iterable[Any], reducer: Callable[[object, list[object]], object]) -> object:
    grouped: dict[object, list[object]] = defaultdict(list)
    for part in filter(None, parts):
        flat = unpack_plain(part)
        for key, values in zip(flat[::2], flat[1::2], strict=True):
            grouped[key] += values
    return {key: reducer(key, values) for key, values in grouped.items()}
