"""Share servers between transmissions, so that fewer subfunctions are evaluated twice."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields.base import Array
from codedcast.planning.cancellation import check_cancelled
from codedcast.planning.factors import offsets, places

# Up to this many servers, every one is tried for each newcomer. Beyond, only likely ones are.
_EXHAUSTIVE = 200
_RECENT = 4
# In a plan this large, servers of one size are left as they are if few of the first ones fit.
_LARGE, _SAMPLE, _LEAST_MERGED = 5_000, 100, 0.05


def union(lines: csr_array, group: Array) -> csr_array:
    """For each group of rows, the columns that any of them touches, in no order."""
    sizes = np.bincount(group)
    members = (np.ones(len(group), bool), np.argsort(group, kind="stable"), offsets(sizes))
    pattern = csr_array((np.ones(lines.nnz, bool), lines.indices, lines.indptr), lines.shape)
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
    host = _first_fit(users, files, middle, capacity, fanout)
    hosts = np.flatnonzero(host == np.arange(len(host)))
    number = np.empty(len(host), np.int64)
    number[hosts[np.argsort(middle[hosts], kind="stable")]] = np.arange(len(hosts))
    return np.asarray(number[host[server]])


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


def _first_fit(
    users: csr_array, files: csr_array, middle: Array, capacity: int, fanout: int
) -> Array:
    """Put each server, largest first, into the earlier one that saves the most evaluations."""
    loads, reaches = np.diff(files.indptr), np.diff(users.indptr)
    host = np.arange(len(loads))
    order = np.lexsort((middle, -reaches, -loads))
    exhaustive = len(order) <= _EXHAUSTIVE
    if not exhaustive:
        order = order[(loads[order] < capacity) | (reaches[order] < fanout)]
    sample = _SAMPLE if len(order) > _LARGE else len(order)
    sizes = loads[order] * (fanout + 1) + reaches[order]

    servers: dict[int, tuple[set[int], set[int]]] = {}
    with_same_files: dict[frozenset[int], list[int]] = {}
    with_file: dict[int, list[int]] = {}
    with_user: dict[int, list[int]] = {}
    for newcomer in _worth_trying(order, sizes, host, sample):
        check_cancelled()
        its_files, its_users = _row_set(files, newcomer), _row_set(users, newcomer)
        likely: Iterable[int] = servers
        if exhaustive and len(its_files) == capacity:
            # The full ones come first, and each fits only its twins.
            twins = with_same_files.setdefault(frozenset(its_files), [])
            likely = [twin for twin in twins if twin in servers]
            twins.append(newcomer)
        elif not exhaustive:
            likely = nearby = set(islice(reversed(servers), _RECENT))
            for lines, index in (its_files, with_file), (its_users, with_user):
                for line in islice(lines, _RECENT):
                    nearby.update(index.get(line, ())[-_RECENT:])
        best, best_score = newcomer, (-1, -1)
        for candidate in likely:
            held, reached = servers[candidate]
            common_files = len(held & its_files)
            if len(held) + len(its_files) - common_files > capacity:
                continue
            score = common_files, len(reached & its_users)
            if len(reached) + len(its_users) - score[1] <= fanout and score > best_score:
                best, best_score = candidate, score
        host[newcomer] = best
        held, reached = servers.setdefault(best, (set(), set()))
        if not exhaustive:
            for line in its_files - held:
                with_file.setdefault(line, []).append(best)
            for line in its_users - reached:
                with_user.setdefault(line, []).append(best)
        held |= its_files
        reached |= its_users
    return host


def _worth_trying(order: Array, sizes: Array, host: Array, sample: int) -> Iterator[int]:
    """The servers in order. It watches `host`, and skips the rest of a size that seldom fits."""
    for alike in np.split(order, np.flatnonzero(np.diff(sizes)) + 1):
        first = alike[:sample]
        yield from first.tolist()
        if np.count_nonzero(host[first] != first) >= _LEAST_MERGED * sample:
            yield from alike[sample:].tolist()


def _row_set(lines: csr_array, row: int) -> set[int]:
    return set(lines.indices[lines.indptr[row] : lines.indptr[row + 1]].tolist())
