"""MapReduce by key: a mapper gives (key, value) pairs, and a reducer gets a key and its values.

Pairs are held as columns rather than as a dictionary of lists, since a list for each of a million
keys costs more in garbage collection than most mappers and reducers do.
"""

import copy
import itertools
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from codedcast.data.values.packing import pack_plain, unpack_plain
from codedcast.errors import InputError
from codedcast.fields import Array
from codedcast.tasks.key_hashes import hash_keys
from codedcast.wire.arrays import ranges

_IMMUTABLE = frozenset({int, float, str, bytes, bool, complex, type(None), np.float64, np.int64})
_PAIRS = (tuple, list, np.ndarray)
_SAMPLED_KEYS = 4096


class _Groups(NamedTuple):
    """Keys, how many values each has, and all those values in the order of their keys."""

    keys: list[Any]
    counts: Array
    values: list[Any]


def snapshot(value: Any) -> Any:
    """The value as it is now, since user code may change it when it runs again."""
    if type(value) in _IMMUTABLE:
        return value
    if type(value) is tuple and _IMMUTABLE.issuperset(map(type, value)):
        return value
    return list(map(snapshot, value)) if isinstance(value, Iterator) else copy.deepcopy(value)


def map_file(
    mapper: Callable[[Any], Any], file: object, partitions: int, replicated: bool
) -> dict[int, bytes]:
    """Call the mapper on one file, and pack its pairs for each partition that has any.

    If the file is `replicated`, every node must pack its pairs alike. They are then sorted, since a
    set of text has another order in each process.
    """
    keys, values = _columns(mapper(file))
    groups = _Groups(keys, np.ones(len(keys), np.int64), values)
    # The reducer joins equal keys anyway, so doing it here too pays only if there are many.
    is_text, sample = set(map(type, keys)) == {str}, keys[:: 1 + len(keys) // _SAMPLED_KEYS]
    if replicated or not is_text or len(set(sample)) < len(sample):
        groups = _merge(groups)
    hashes = hash_keys(groups.keys)
    numbers = ((hashes >> 32) * partitions >> 32).astype(np.min_scalar_type(-partitions))
    order = _by_hash(groups.keys, hashes) if replicated else np.argsort(numbers, kind="stable")
    (keys, counts, values), numbers = _reorder(groups, order), numbers[order]
    edges = np.flatnonzero(np.diff(numbers, prepend=-1, append=-1))
    key_spans = itertools.pairwise(edges.tolist())
    value_spans = itertools.pairwise(np.append(0, np.cumsum(counts))[edges].tolist())
    packed = {}
    for (a, b), (c, d) in zip(key_spans, value_spans, strict=True):
        # The counts are left out where each key has one value.
        own_counts = counts[a:b].tolist() if d - c > b - a else None
        packed[numbers.item(a)] = pack_plain([_join(keys[a:b], is_text), own_counts, values[c:d]])
    return packed


def reduce_partition(reducer: Callable[[Any, list[Any]], Any], parts: list[bytes]) -> bytes:
    """Reduce each key in what `map_file` packed for one partition, and pack the results."""
    keys, counts, values = _merge(_unpack(parts))
    results, start = [], 0
    for key, stop in zip(keys, np.cumsum(counts).tolist(), strict=True):
        try:
            result = reducer(key, values[start:stop])
        except Exception as error:
            error.add_note(f"The key was {reprlib.repr(key)}.")
            raise
        results.append(result if type(result) in _IMMUTABLE else snapshot(result))
        start = stop
    return pack_plain([_join(keys, set(map(type, keys)) == {str}), results])


def join_partitions(partitions: Iterable[Any]) -> dict[Any, Any]:
    """The job's result, from what `reduce_partition` gave for each partition that has keys."""
    joined: dict[Any, Any] = {}
    count = 0
    for keys, results in map(unpack_plain, filter(None, partitions)):
        joined.update(zip(_split(keys), results, strict=True))
        count += len(results)
    if len(joined) < count:
        raise InputError("some equal keys were reduced apart; give all keys the same type")
    return joined


def _columns(pairs: Any) -> tuple[list[Any], list[Any]]:
    """The keys and the values of what a mapper gave."""
    if isinstance(pairs, Mapping):
        return list(pairs), list(pairs.values())
    if not isinstance(pairs, Iterable) or isinstance(pairs, str | bytes):
        raise _not_a_pair(pairs)
    keys, values = [], []
    # Only a plain list or tuple is sure to be complete. Anything else may reuse one object.
    complete = type(pairs) in (list, tuple)
    for pair in pairs:
        # A word of two letters or a set of two items would unpack too.
        if type(pair) is not tuple and not isinstance(pair, _PAIRS):
            raise _not_a_pair(pair)
        try:
            key, value = pair
        except (TypeError, ValueError):
            raise _not_a_pair(pair) from None
        keys.append(key)
        values.append(value if complete or type(value) in _IMMUTABLE else snapshot(value))
    return keys, values


def _not_a_pair(item: object) -> InputError:
    return InputError(f"a mapper must give (key, value) pairs or a mapping: {reprlib.repr(item)}")


def _merge(groups: _Groups) -> _Groups:
    """Join equal keys as a dictionary does: the first one stays, and values keep their order."""
    first: dict[object, int] = {}
    try:
        places = map(first.setdefault, groups.keys, itertools.count())
        labels = np.fromiter(places, np.int64, len(groups.keys))
    except TypeError as error:
        raise InputError(f"a mapper's keys must be hashable: {error}") from None
    if len(first) == len(labels):
        return groups
    labels = np.repeat(labels, groups.counts)
    counts = np.bincount(labels)
    # Sorting each label with its position is stable, and several times as quick as a stable sort.
    order = np.sort(labels << 32 | np.arange(len(labels))) & 0xFFFFFFFF
    return _Groups(list(first), counts[counts > 0], _take(groups.values, order))


def _by_hash(keys: list[Any], hashes: Array) -> Array:
    """An order of distinct keys that does not depend on the order in which they came."""
    order = np.argsort(hashes)
    hashes = hashes[order]
    if len(tied := np.flatnonzero(hashes[1:] == hashes[:-1])):
        tied = np.union1d(tied, tied + 1)
        names = [pack_plain(keys[at]) for at in order[tied]]
        ranked = sorted(zip(hashes[tied].tolist(), names, order[tied].tolist(), strict=True))
        order[tied] = [at for _, _, at in ranked]
    return order


def _reorder(groups: _Groups, order: Array) -> _Groups:
    counts, value_order = groups.counts, order
    if len(groups.values) > len(order):
        value_order = ranges((np.cumsum(counts) - counts)[order], counts[order])
        counts = counts[order]
    return _Groups(_take(groups.keys, order), counts, _take(groups.values, value_order))


def _take(items: list[Any], order: Array) -> list[Any]:
    taken: list[Any] = np.fromiter(items, object, len(items))[order].tolist()
    return taken


def _join(keys: list[Any], is_text: bool) -> list[Any] | str:
    """Text keys travel as one text where they can, which is several times as quick to pack."""
    if is_text and (text := "\0".join(keys)).count("\0") < len(keys):
        return text
    return keys


def _split(keys: list[Any] | str) -> list[Any]:
    return keys.split("\0") if isinstance(keys, str) else keys


def _unpack(parts: list[bytes]) -> _Groups:
    keys, counts, values = [], [], []
    for own_keys, own_counts, own_values in map(unpack_plain, parts):
        keys += _split(own_keys)
        counts.append(own_counts or np.ones(len(own_values), np.int64))
        values += own_values
    return _Groups(keys, np.concatenate(counts), values)
