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

from codedcast.errors import InputError
from codedcast.fields import Array
from codedcast.tasks.key_hashes import hash_keys
from codedcast.wire.arrays import ranges
from codedcast.wire.values import pack_plain, unpack_plain

_IMMUTABLE = frozenset({int, float, str, bytes, bool, complex, type(None), np.float64, np.int64})
_PAIRS = (tuple, list, np.ndarray)


class Groups(NamedTuple):
    """Distinct keys, how many values each has, and all those values in the order of their keys."""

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


def map_pairs(mapper: Callable[[Any], Any], file: object) -> Groups:
    """Call the mapper on one file, and group what it gives."""
    pairs = mapper(file)
    if isinstance(pairs, Mapping):
        return Groups(list(pairs), np.ones(len(pairs), np.int64), list(pairs.values()))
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
    return _merge(Groups(keys, np.ones(len(keys), np.int64), values))


def _not_a_pair(item: object) -> InputError:
    return InputError(f"a mapper must give (key, value) pairs or a mapping: {reprlib.repr(item)}")


def _merge(groups: Groups) -> Groups:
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
    values = _take(groups.values, np.argsort(labels, kind="stable"))
    return Groups(list(first), counts[counts > 0], values)


def _take(items: list[Any], order: Array) -> list[Any]:
    taken: list[Any] = np.fromiter(items, object, len(items))[order].tolist()
    return taken


def _sort(groups: Groups) -> tuple[Groups, Array]:
    """The groups in the order of their keys' hashes, and those hashes.

    Every node must pack a file's pairs alike, but a set of text has another order in each process.
    """
    hashes = hash_keys(groups.keys)
    order = np.argsort(hashes)
    hashes = hashes[order]
    if len(tied := np.flatnonzero(hashes[1:] == hashes[:-1])):
        tied = np.union1d(tied, tied + 1)
        names = [pack_plain(groups.keys[at]) for at in order[tied]]
        ranked = sorted(zip(hashes[tied].tolist(), names, order[tied].tolist(), strict=True))
        order[tied] = [at for _, _, at in ranked]
    counts = groups.counts[order]
    value_order = ranges(np.cumsum(groups.counts)[order] - counts, counts)
    return Groups(_take(groups.keys, order), counts, _take(groups.values, value_order)), hashes


def partition(groups: Groups, partitions: int) -> dict[int, bytes]:
    """The packed groups of each partition that has any."""
    (keys, counts, values), hashes = _sort(groups)
    numbers, starts = np.unique((hashes >> 32) * partitions >> 32, return_index=True)
    edges = np.append(starts, len(keys))
    key_spans = itertools.pairwise(edges.tolist())
    value_spans = itertools.pairwise(np.append(0, np.cumsum(counts))[edges].tolist())
    packed = {}
    for number, (a, b), (c, d) in zip(numbers.tolist(), key_spans, value_spans, strict=True):
        # The counts are left out where each key has one value.
        own_counts = counts[a:b].tolist() if d - c > b - a else []
        packed[number] = pack_plain([keys[a:b], own_counts, values[c:d]])
    return packed


def gather(parts: Iterable[Any]) -> Groups:
    """One partition's groups, from what `partition` packed for it in each file."""
    keys, counts, values = [], [], []
    for own_keys, own_counts, own_values in map(unpack_plain, parts):
        keys += own_keys
        counts += own_counts or [1] * len(own_keys)
        values += own_values
    return _merge(Groups(keys, np.array(counts, np.int64), values))


def reduce_groups(reducer: Callable[[Any, list[Any]], Any], groups: Groups) -> list[list[Any]]:
    """The keys, and the reducer's result for each."""
    keys, counts, values = groups
    results, start = [], 0
    for key, stop in zip(keys, np.cumsum(counts).tolist(), strict=True):
        try:
            result = reducer(key, values[start:stop])
        except Exception as error:
            error.add_note(f"The key was {reprlib.repr(key)}.")
            raise
        results.append(result if type(result) in _IMMUTABLE else snapshot(result))
        start = stop
    return [keys, results]


def join_partitions(partitions: Iterable[list[list[Any]]]) -> dict[Any, Any]:
    """The job's result, from what `reduce_groups` gave for each partition that has keys."""
    joined: dict[Any, Any] = {}
    count = 0
    for keys, results in filter(None, partitions):
        joined.update(zip(keys, results, strict=True))
        count += len(keys)
    if len(joined) < count:
        raise InputError("some equal keys were reduced apart; give all keys the same type")
    return joined
