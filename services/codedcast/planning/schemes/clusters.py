"""Find the dense strips hidden in a sparse matrix. Only the pattern of non-zeros matters here."""

import heapq
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields.base import Array
from codedcast.planning.cancellation import check_cancelled
from codedcast.planning.factors import owners, places
from codedcast.planning.problem import Problem

# A search looks at this many of the seed's files and of each file's users, and keeps the users
# that overlap the seed most. So its cost does not grow with the matrix.
_FILES = 255
_USERS = 192
_CANDIDATES = 48
_TALLEST = 32
_FURTHER_TILE = 0.95  # the share of its first tile that another in the same strip must cover

_FRUITLESS_SEEDS = 200  # the search ends after this many; each find allows a few more
_BEST_FIRST_WEIGHTS = 30_000  # up to this many non-zeros, the best strips are always taken first
_BITMAP_CELLS_PER_WEIGHT = 64


class Cluster(NamedTuple):
    entries: Array
    """The non-zeros of D that it covers."""
    transposed: bool
    worth: float
    """How many non-zeros each of its transmissions covers."""


class _Uncovered:
    """The non-zeros of D, or of Dᵀ, that no cluster has taken yet. One search owns one of each."""

    def __init__(self, problem: Problem, numbers: csr_array, by_file: csr_array, left: Array):
        self.problem, self._numbers, self._by_file, self._left = problem, numbers, by_file, left
        users, files = problem.matrix.shape
        self._keys = problem.users * files + problem.files
        # Whole rows of a bitmap are many times quicker to count than lists of indices.
        self.bitmap: Array | None = None
        if users * files <= _BITMAP_CELLS_PER_WEIGHT * len(left):
            self.bitmap = np.zeros((files, users), np.uint8)
            self.bitmap[problem.files, problem.users] = 1

    def files_of(self, user: int) -> Array:
        row = slice(*self._numbers.indptr[user : user + 2])
        return np.asarray(self._numbers.indices[row][self._left[self._numbers.data[row]]])

    def users_of(self, files: Array, seed: int) -> tuple[Array, Array]:
        """Users who may want these files, and a files × users table of whether they do."""
        if self.bitmap is not None:
            return np.arange(self.bitmap.shape[1]), self.bitmap[files]
        wanted = self.problem.column_sizes[files]
        sizes = np.minimum(wanted, _USERS)
        skipped = (wanted - sizes) * seed // len(self.problem.row_sizes)
        file = owners(sizes)
        at = (self._by_file.indptr[files] + skipped)[file] + places(sizes)
        left = self._left[self._by_file.data[at]]
        users, user = np.unique(self._by_file.indices[at[left]], return_inverse=True)
        table = np.zeros((len(files), len(users)), np.uint8)
        table[file[left], user] = 1
        return users, table

    def entries(self, users: Array, files: Array) -> Array:
        """The numbers that these non-zeros have in D."""
        keys = users.astype(np.int64) * self.problem.matrix.shape[1] + files
        return np.asarray(self._numbers.data[self._keys.searchsorted(keys)])


def find_clusters(problem: Problem) -> list[Cluster]:
    """Greedily take strips of whole tiles that carry more per transmission than plain sums can."""
    matrix, capacity, fanout = problem.matrix, problem.capacity, problem.fanout
    if min(capacity, fanout) == 1:
        return []
    by_user = csr_array((np.arange(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)
    by_file, left = by_user.T.tocsr(), np.ones(matrix.nnz, bool)
    sides = (
        _Uncovered(problem, by_user, by_file, left),
        _Uncovered(problem.transpose, by_file, by_user, left),
    )
    best, plain = capacity + fanout - 1, max(capacity, fanout)
    # A seed's last worth stands in for its present one, which is seldom higher.
    seeds = [
        (-float(best), -size / each.problem.capacity, side, line)
        for side, each in enumerate(sides)
        for line, size in enumerate(each.problem.row_sizes.tolist())
        if size > plain
    ]
    heapq.heapify(seeds)
    clusters: list[Cluster] = []
    fruitless = 0
    while seeds and fruitless < _FRUITLESS_SEEDS + 4 * len(clusters):
        check_cancelled()
        _, priority, side, line = heapq.heappop(seeds)
        grown = _grow(sides[side], line)
        if grown is None:
            fruitless += 1
            continue
        entries, worth = grown
        if not seeds or worth >= -seeds[0][0] or matrix.nnz > _BEST_FIRST_WEIGHTS:
            clusters.append(Cluster(entries, bool(side), worth))
            left[entries] = False
            if sides[0].bitmap is not None and sides[1].bitmap is not None:
                users, files = problem.users[entries], problem.files[entries]
                sides[0].bitmap[files, users] = sides[1].bitmap[users, files] = 0
            priority *= 0.7
        heapq.heappush(seeds, (-worth, priority, side, line))
    return clusters


def _grow(uncovered: _Uncovered, seed: int) -> tuple[Array, float] | None:
    """From one user, keep adding the one who best shares its files. None if that gains nothing."""
    capacity, fanout = uncovered.problem.capacity, uncovered.problem.fanout
    files = uncovered.files_of(seed)[: max(_FILES, 2 * capacity)]
    if len(files) <= max(capacity, fanout):
        return None
    users, table = uncovered.users_of(files, seed)
    overlaps = table.sum(axis=0, dtype=np.min_scalar_type(len(files)))
    candidates = np.argsort(~overlaps, kind="stable")[: min(_CANDIDATES, np.count_nonzero(overlaps))]
    if len(candidates) < 2:
        return None
    wants = table[:, candidates].T.astype(float, order="C")

    # Each chosen user who wants a file makes that file four times as appealing.
    boosts, others = 1 + 3 * wants, wants.copy()
    chosen, appeal = [0], np.ones(len(files))
    for _ in range(min(fanout, len(wants), _TALLEST) - 1):
        appeal *= boosts[chosen[-1]]
        others[chosen[-1]] = -1
        chosen.append(int(others.dot(appeal).argmax()))

    # For the first a users, one tile takes the a + M − 1 files that most of them want.
    demand = wants[chosen].cumsum(axis=0)
    covered = np.sort(demand, axis=1)[:, ::-1].cumsum(axis=1)
    heights = np.arange(1, len(chosen) + 1)
    widths = np.minimum(heights + (capacity - 1), len(files))
    worths = covered[heights - 1, widths - 1] / heights
    best = int(worths.argmax())
    if worths[best] <= max(capacity, fanout):
        return None
    width = int(widths[best])
    per_tile = covered[best, width - 1 :: width].copy()
    per_tile[1:] -= per_tile[:-1].copy()
    tiles = np.count_nonzero(per_tile >= per_tile[0] * _FURTHER_TILE)
    # Among equally wanted files, those that few others want are the hardest to cover later.
    others_wanting = table.sum(axis=1, dtype=np.min_scalar_type(len(users)))
    taken = np.lexsort((others_wanting, -demand[best]))[: tiles * width]
    rows = np.array(chosen[: best + 1])
    row, column = wants[rows][:, taken].nonzero()
    return uncovered.entries(users[candidates[rows]][row], files[taken][column]), float(worths[best])
