"""Share servers between transmissions, so that fewer subfunctions are evaluated twice."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise
from typing import TypeVar

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields.base import Array
from codedcast.planning.cancellation import check_cancelled
from codedcast.planning.factors import offsets, places, with_values

Set = TypeVar("Set", int, set[int])

# Up to this many servers, every one is tried for each newcomer. Beyond, only likely ones are.
_EXHAUSTIVE = 200
_RECENT = 4
# In a plan this large, servers of one size are left as they are if few of the first ones fit.
_LARGE, _SAMPLE, _LEAST_MERGED = 5_000, 100, 0.05


def union(lines: csr_array, group: Array) -> csr_array:
    """For each group of rows, the columns that any of them touches, in no order."""
    sizes = np.bincount(group)
    members = (np.ones(len(group), bool), np.argsort(group, kind="stable"), offsets(sizes))
    pattern = with_values(lines, np.ones(lines.nnz, bool))
    return csr_array(members, (len(sizes), len(group))) @ pattern


def pack(
    heard: csr_array, mixed: csr_array, capacity: int, fanout: int, server: Array | None = None
) -> Array:
    """A server for each transmission, given Cᵀ and A with sorted indices.

    Transmissions that already share a `server` stay together.
    """
    count = mixed.shape[0]
    if not count:
        return np.arange(0)
    if server is None:
        many = count > _EXHAUSTIVE
        server = _merge_equal(heard, mixed, capacity, fanout) if many else np.arange(count)
    files, users = mixed, heard
    if server.max() + 1 < count:
        files, users = union(mixed, server).sorted_indices(), union(heard, server)
    else:
        server = np.arange(count)
    # In order of their middle subfunction, neighbours have the most in common.
    middle = files.indices[(files.indptr[:-1] + files.indptr[1:] - 1) // 2]
    target = _first_fit(users, files, middle, (capacity, fanout))
    targets = np.flatnonzero(target == np.arange(len(target)))
    number = np.empty(len(target), np.int64)
    number[targets[np.argsort(middle[targets], kind="stable")]] = np.arange(len(targets))
    return np.asarray(number[target[server]])


def fewest_servers(heard: csr_array, mixed: csr_array, capacity: int, fanout: int) -> int:
    """A quick bound: transmissions that fill a server share it only if they fill it alike."""
    return max(
        len(np.unique(equal_rows(lines)[np.diff(lines.indptr) == limit]))
        for lines, limit in ((mixed, capacity), (heard, fanout))
    )


def _merge_equal(heard: csr_array, mixed: csr_array, capacity: int, fanout: int) -> Array:
    """The common cases in bulk: the same files for few users, or the same users for few files."""
    files, users = np.diff(mixed.indptr), np.diff(heard.indptr)
    same_files, same_users = equal_rows(mixed), equal_rows(heard)
    by_files = fanout // users >= capacity // files
    share = np.where(by_files, fanout // users, capacity // files)
    kind = np.where(by_files, same_files, same_users + len(files))
    twins = same_files * len(files) + same_users
    _, first, twin = np.unique(twins, return_index=True, return_inverse=True)
    order = first[np.lexsort((first, share[first], kind[first]))]
    changes = np.flatnonzero(np.diff(kind[order]) | np.diff(share[order])) + 1
    place = places(np.diff(changes, prepend=0, append=len(order)))
    starts = place % share[order] == 0
    leader = np.empty(len(files), np.int64)
    leader[order] = order[starts][np.cumsum(starts) - 1]
    return np.unique(leader[first][twin], return_inverse=True)[1]


def equal_rows(lines: csr_array) -> Array:
    """Label rows alike when they touch the same columns, by two 64-bit sums of random tags."""
    tags = np.random.default_rng(0).integers(1 << 63, size=(2, lines.shape[1]), dtype=np.uint64)
    label, check = (np.add.reduceat(tag[lines.indices], lines.indptr[:-1]) for tag in tags)
    _, first, kind = np.unique(label, return_index=True, return_inverse=True)
    return np.where(check == check[first[kind]], first[kind], np.arange(len(label)))


def _first_fit(users: csr_array, files: csr_array, middle: Array, limits: tuple[int, int]) -> Array:
    """Merge each server, largest first, into the earlier one that saves the most evaluations.

    Gives each server's target, which is the server itself if it fits no other.
    """
    loads, reaches = np.diff(files.indptr), np.diff(users.indptr)
    target = np.arange(len(loads))
    order = np.lexsort((middle, -reaches, -loads))
    if len(order) <= _EXHAUSTIVE:
        file_bits, user_bits = _row_bits(files), _row_bits(users)
        targets: dict[int, tuple[int, int]] = {}
        for newcomer in order.tolist():
            own = file_bits[newcomer], user_bits[newcomer]
            # Those that are full come first, and each fits only a server with the same files.
            full = loads[newcomer] == limits[0]
            able = [it for it, (held, _) in targets.items() if not full or held == own[0]]
            best = target[newcomer] = _best_target(
                newcomer, own, able, targets, int.bit_count, limits
            )
            held, reached = targets.get(best, own)
            targets[best] = held | own[0], reached | own[1]
        return target

    order = order[(loads[order] < limits[0]) | (reaches[order] < limits[1])]
    sample = _SAMPLE if len(order) > _LARGE else len(order)
    sizes = loads[order] * (limits[1] + 1) + reaches[order]
    servers: dict[int, tuple[set[int], set[int]]] = {}
    with_line: tuple[dict[int, list[int]], ...] = {}, {}
    for newcomer in _worth_trying(order, sizes, target, sample):
        check_cancelled()
        lines = _row_set(files, newcomer), _row_set(users, newcomer)
        likely = set(islice(reversed(servers), _RECENT))
        for its, index in zip(lines, with_line, strict=True):
            for line in islice(its, _RECENT):
                likely.update(index.get(line, ())[-_RECENT:])
        best = target[newcomer] = _best_target(newcomer, lines, likely, servers, len, limits)
        joined = servers.setdefault(best, (set(), set()))
        for its, index, known in zip(lines, with_line, joined, strict=True):
            for line in its - known:
                index.setdefault(line, []).append(best)
            known.update(its)
    return target


def _best_target(
    newcomer: int,
    own: tuple[Set, Set],
    candidates: Iterable[int],
    servers: dict[int, tuple[Set, Set]],
    size: Callable[[Set], int],
    limits: tuple[int, int],
) -> int:
    """The candidate that fits and shares most files, then users; or else the newcomer itself."""
    files, users = own
    file_room, user_room = limits[0] - size(files), limits[1] - size(users)
    best, best_score = newcomer, (-1, -1)
    for candidate in candidates:
        held, reached = servers[candidate]
        common_files = size(held & files)
        if size(held) - common_files <= file_room:
            score = common_files, size(reached & users)
            if size(reached) - score[1] <= user_room and score > best_score:
                best, best_score = candidate, score
    return best


def _row_bits(lines: csr_array) -> list[int]:
    """Each row as a set of bits, which is far quicker to intersect than a large `set`."""
    used = np.zeros(lines.shape[1], bool)
    used[lines.indices] = True
    place, count, bits = used.cumsum() - 1, np.count_nonzero(used), []
    for start, end in pairwise(lines.indptr.tolist()):
        marks = np.zeros(count, bool)
        marks[place[lines.indices[start:end]]] = True
        bits.append(int.from_bytes(np.packbits(marks).tobytes()))
    return bits


def _worth_trying(order: Array, sizes: Array, target: Array, sample: int) -> Iterator[int]:
    """The servers in order. It watches `target`, and skips the rest of a size that seldom fits."""
    for alike in np.split(order, np.flatnonzero(np.diff(sizes)) + 1):
        first = alike[:sample]
        yield from first.tolist()
        if np.count_nonzero(target[first] != first) >= _LEAST_MERGED * sample:
            yield from alike[sample:].tolist()


def _row_set(lines: csr_array, row: int) -> set[int]:
    return set(lines.indices[lines.indptr[row] : lines.indptr[row + 1]].tolist())
