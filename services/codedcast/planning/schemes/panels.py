"""The search for clusters in a large, well-filled matrix.

Such a matrix has tens of thousands of small clusters, which are too many to grow one at a time.
It is cut into panels, whose rows are packed into bits, and many seeds of a panel grow at once.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from codedcast.fields.base import Array
from codedcast.planning.cancellation import check_cancelled
from codedcast.planning.factors import ceil_div, with_values
from codedcast.planning.problem import Problem
from codedcast.planning.structure import pattern_order

TALLEST = 32
FURTHER_TILE = 0.95
"""The share of its first tile that another tile in the same strip must cover."""

_SHORT_SIDE, _LONG_SIDE = 768, 4096
_SPARE_CANDIDATES = 16
_SEEDS = 32


class Clusters(NamedTuple):
    """Strips that share no non-zero."""

    label: Array
    """The cluster of each non-zero of D, or -1."""
    transposed: Array
    """For each cluster, whether it is a strip of Dᵀ."""
    worth: Array
    """For each cluster, how many non-zeros one of its transmissions covers."""


def search_panels(problem: Problem) -> Clusters:
    numbers = with_values(problem.matrix, np.arange(1, problem.matrix.nnz + 1))
    label = np.full(problem.matrix.nnz + 1, -1)
    transposed: list[bool] = []
    worths: list[float] = []
    sides = sorted(
        (_SHORT_SIDE, _LONG_SIDE), reverse=bool(problem.matrix.shape[0] > problem.matrix.shape[1])
    )
    # Lines with like patterns go in the same panel, so that few clusters are cut in two.
    down, across = (
        np.array_split(pattern_order(view), ceil_div(view.matrix.shape[0], side))
        for view, side in zip((problem, problem.transpose), sides, strict=True)
    )
    for panel in (numbers[users][:, files].toarray() for users in down for files in across):
        left = panel > 0
        views = [
            (False, panel, left, (problem.capacity, problem.fanout)),
            (True, panel.T, left.T, (problem.fanout, problem.capacity)),
        ]
        views.sort(key=lambda view: -_mean_worth(view[2], *view[3]))
        for flipped, entries, wanted, limits in views:
            for cluster, cells, worth in _search(wanted, *limits):
                label[entries[cells]] = len(worths) + cluster
                transposed += [flipped] * len(worth)
                worths += worth.tolist()
    return Clusters(label[1:], np.array(transposed, bool), np.array(worths))


def _mean_worth(left: Array, capacity: int, fanout: int) -> float:
    """The mean worth of the clusters that a few of the fullest rows would give."""
    seeds = np.argsort(-left.sum(axis=1))[:_SEEDS]
    return float(_grow(_packed(left), seeds, capacity, fanout)[0].mean())


def _search(
    left: Array, capacity: int, fanout: int
) -> Iterator[tuple[Array, tuple[Array, Array], Array]]:
    """Take batches of clusters out of `left`: each cell's cluster, the cells, and the worths."""
    rows, plain = _packed(left), max(capacity, fanout)
    # A seed's last worth stands in for its present one, which is seldom higher.
    last_worth = np.where(left.sum(axis=1) > plain, float(capacity + fanout), 0)
    while alive := np.count_nonzero(last_worth > plain):
        check_cancelled()
        seeds = np.argsort(-last_worth, kind="stable")[: min(alive, _SEEDS)]
        worth, members, files = _grow(rows, seeds, capacity, fanout)
        last_worth[seeds] = worth
        order = np.argsort(-worth, kind="stable")[: np.count_nonzero(worth > plain)]
        worth, members, files = worth[order], members[order], files[order, : left.shape[1]]
        # A cluster that overlaps a better one is dropped, and its seed grows again later.
        users = np.zeros((len(order), len(rows)), bool)
        np.put_along_axis(users, members, True, axis=1)
        kept = ~np.tril(_overlap(users) & _overlap(files), -1).any(axis=1)
        cluster, file = np.divmod(np.flatnonzero(files[kept]), left.shape[1])
        user = members[kept][cluster]
        at, member = np.nonzero(left[user, file[:, None]])
        cells = user[at, member], file[at]
        left[cells] = False
        changed = users[kept].any(axis=0)
        rows[changed] = _packed(left[changed])
        yield cluster[at], cells, worth[kept]


def _grow(rows: Array, seeds: Array, capacity: int, fanout: int) -> tuple[Array, Array, Array]:
    """From each seed, keep adding the user who best shares its files.

    Gives each cluster's worth, its users (padded with the seed), and a mask of its files.
    """
    each, tallest = np.arange(len(seeds)), min(fanout, len(rows), TALLEST)
    # Words come first, since NumPy sums far quicker across a slow axis than along a short one.
    words = np.ascontiguousarray(rows.T)
    own = words[:, seeds]
    overlaps = _count(own[:, :, None] & words[:, None])
    overlaps[each, seeds] += 1
    count = min(tallest + _SPARE_CANDIDATES, len(rows))
    candidates = np.argpartition(-overlaps, count - 1, axis=1)[:, :count]
    theirs, used = words.take(candidates, axis=1), candidates == seeds[:, None]

    # shared[j] has the seed's files that at most j of the chosen users lack.
    shared = best_shared = np.stack([own] * 3)
    members = np.tile(seeds[:, None], tallest)
    worth, height = np.zeros(len(seeds)), np.ones(len(seeds), np.int64)
    for size in range(2, tallest + 1):
        scores = 4 * _count(shared[0, ..., None] & theirs) + _count(shared[1, ..., None] & theirs)
        choice = np.where(used, -1, scores).argmax(axis=1)
        used[each, choice], members[:, size - 1] = True, candidates[each, choice]
        shared, before = shared & theirs[:, each, choice], shared
        shared[1:] |= before[:-1]
        now = _covered(_count(shared.swapaxes(0, 1)), size, size + capacity - 1) / size
        better = now > worth
        worth[better], height[better] = now[better], size
        best_shared = np.where(better, shared, best_shared)
        if size > height.max() + 1:
            break
    members = np.where(np.arange(tallest) < height[:, None], members, seeds[:, None])

    # A tile takes the a + M − 1 files that most of its a users want, and more tiles may follow.
    counts, width = _count(best_shared.swapaxes(0, 1)), height + capacity - 1
    ends = np.arange(counts.max() // width.min() + 2)[:, None] * width
    per_tile = np.diff(_covered(counts[:, None], height, ends), axis=0)
    taken = width * (per_tile >= per_tile[0] * FURTHER_TILE).sum(axis=0)
    masks = np.ascontiguousarray(best_shared.swapaxes(1, 2)).view(np.uint8)
    levels = np.unpackbits(masks, axis=2).view(bool)
    full = (counts[:2] <= taken).sum(axis=0)
    files = levels[np.maximum(full - 1, 0), each] & (full > 0)[:, None]
    spare = levels[full, each] & ~files
    room = taken - np.where(full > 0, counts[full - 1, each], 0)
    files |= spare & (spare.cumsum(axis=1, dtype=np.int16) <= room[:, None])
    return worth, members[:, : height.max()], files


def _covered(counts: Array, height: Array | int, width: Array | int) -> Array:
    """The non-zeros in the `width` most wanted files, given the sizes of the `shared` sets."""
    in_all, lacked_once, lacked_twice = (np.minimum(count, width) for count in counts)
    return np.asarray(in_all + lacked_once + lacked_twice * (height - 2))


def _packed(cells: Array) -> Array:
    packed = np.zeros((len(cells), -(-cells.shape[1] // 64) * 8), np.uint8)
    packed[:, : -(-cells.shape[1] // 8)] = np.packbits(cells, axis=1)
    return packed.view(np.uint64)


def _count(words: Array) -> Array:
    return np.asarray(np.bitwise_count(words).sum(axis=0, dtype=np.uint16), np.int32)


def _overlap(masks: Array) -> Array:
    values = masks.astype(np.float32)
    return np.asarray(values @ values.T > 0)
