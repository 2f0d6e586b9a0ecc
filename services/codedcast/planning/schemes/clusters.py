"""Find the dense strips hidden in a sparse matrix. Only the pattern of non-zeros matters here."""

import heapq
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields.base import Array
from codedcast.planning.cancellation import check_cancelled
from codedcast.planning.factors import owners, places, with_values
from codedcast.planning.problem import Problem
from codedcast.planning.schemes.panels import FURTHER_TILE, TALLEST, Clusters, search_panels

# A search looks at this many of the seed's files and of each file's users, and keeps the users
# that overlap the seed most. So its cost does not grow with the matrix.
_FILES = 256
_USERS = 192
_CANDIDATES = 48
_MOST_FAILED_SEEDS = 200  # The search ends after this many. Each find allows a few more.
_PANEL_FILL = 1 / 32


class _Cluster(NamedTuple):
    """A strip that one seed has grown into."""

    entries: Array
    """The non-zeros of D that it covers."""
    transposed: bool
    worth: float


class _View:
    """D or Dᵀ, with the number that each non-zero has in D."""

    def __init__(self, numbers: csr_array, capacity: int, fanout: int, transposed: bool) -> None:
        self.bounds, self.lines, self.entries = numbers.indptr, numbers.indices, numbers.data
        self.sizes = np.diff(self.bounds)
        self.capacity, self.fanout, self.transposed = capacity, fanout, transposed


def find_clusters(problem: Problem) -> Clusters:
    """Greedily take strips of whole tiles that carry more per transmission than plain sums can."""
    matrix, capacity, fanout = problem.matrix, problem.capacity, problem.fanout
    label = np.full(matrix.nnz, -1)
    if min(capacity, fanout) == 1:
        return Clusters(label, np.zeros(0, bool), np.zeros(0))
    if problem.large and matrix.nnz >= _PANEL_FILL * matrix.shape[0] * matrix.shape[1]:
        return search_panels(problem)
    numbers = with_values(matrix, np.arange(matrix.nnz))
    views = (
        _View(numbers, capacity, fanout, False),
        _View(numbers.T.tocsr(), fanout, capacity, True),
    )
    left = np.ones(matrix.nnz, bool)
    best, plain = capacity + fanout - 1, max(capacity, fanout)
    # A seed's last worth stands in for its present one, which is seldom higher.
    seeds = [
        (-float(best), -size / view.capacity, side, line)
        for side, view in enumerate(views)
        for line, size in enumerate(view.sizes.tolist())
        if size > plain
    ]
    heapq.heapify(seeds)
    clusters: list[_Cluster] = []
    failed = 0
    while seeds and failed < _MOST_FAILED_SEEDS + 4 * len(clusters):
        check_cancelled()
        _, priority, side, line = heapq.heappop(seeds)
        cluster = _grow(views[side], views[1 - side], left, line)
        if cluster is None or cluster.worth <= plain:
            failed += 1
            continue
        if not seeds or cluster.worth >= -seeds[0][0] or problem.large:
            label[cluster.entries] = len(clusters)
            clusters.append(cluster)
            left[cluster.entries] = False
            priority *= 0.7
        heapq.heappush(seeds, (-cluster.worth, priority, side, line))
    transposed = np.array([cluster.transposed for cluster in clusters], bool)
    return Clusters(label, transposed, np.array([cluster.worth for cluster in clusters]))


def _grow(rows: _View, columns: _View, left: Array, seed: int) -> _Cluster | None:
    """From one user, add the one who best shares its files, again and again."""
    span = slice(rows.bounds[seed], rows.bounds[seed + 1])
    files = rows.lines[span][left[rows.entries[span]]][: max(_FILES, 2 * rows.capacity)]
    if len(files) <= max(rows.capacity, rows.fanout):
        return None
    sizes = np.minimum(columns.sizes[files], _USERS)
    skipped = (columns.sizes[files] - sizes) * seed // len(rows.sizes)
    column = owners(sizes)
    at = (columns.bounds[files] + skipped)[column] + places(sizes)
    open_ = left[columns.entries[at]]
    at, column = at[open_], column[open_]
    _, row, overlaps = np.unique(columns.lines[at], return_inverse=True, return_counts=True)
    if len(overlaps) < 2:
        return None
    candidates = np.argsort(-overlaps, kind="stable")[:_CANDIDATES]
    numbers = np.full((len(overlaps), len(files)), -1)
    numbers[row, column] = columns.entries[at]
    numbers = numbers[candidates]
    wants = (numbers >= 0).astype(float)

    chosen, appeal = [0], 1 + 3 * wants[0]
    for _ in range(min(rows.fanout, len(wants), TALLEST) - 1):
        scores = wants @ appeal
        scores[chosen] = -1
        chosen.append(int(scores.argmax()))
        appeal *= 1 + 3 * wants[chosen[-1]]

    # For the first a users, one tile takes the a + M − 1 files that most of them want.
    demand = wants[chosen].cumsum(axis=0)
    covered = -np.sort(-demand, axis=1).cumsum(axis=1)
    heights = np.arange(1, len(chosen) + 1)
    widths = np.minimum(heights + rows.capacity - 1, len(files))
    worths = covered[heights - 1, widths - 1] / heights
    best = int(worths.argmax())
    height, width = best + 1, widths[best]
    ends = covered[best, width - 1 :: width]
    tiles = np.count_nonzero(np.diff(ends, prepend=0) >= ends[0] * FURTHER_TILE)
    taken = np.lexsort((np.bincount(column, minlength=len(files)), -demand[best]))[: tiles * width]
    entries = numbers[chosen[:height]][:, taken]
    return _Cluster(entries[entries >= 0], rows.transposed, float(worths[best]))
