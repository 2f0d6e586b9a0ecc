"""The four schemes from the literature, on D in the order given."""

from collections.abc import Callable

import numpy as np

from codedcast.fields.base import Array
from codedcast.planning.blocks import Members, gather, whole
from codedcast.planning.elimination import ranks
from codedcast.planning.factors import UNCODED, Factors, Lines, join, offsets, owners, places
from codedcast.planning.problem import Problem
from codedcast.planning.schemes.tiles import code_tiles

_LARGE_TILE = 1 << 18


def unicast(problem: Problem) -> Factors:
    """Each user gets its own sum, M terms at a time."""
    sums = -(-problem.row_sizes // problem.capacity)
    users = owners(sums)
    sizes = np.minimum(problem.row_sizes[users] - places(sums) * problem.capacity, problem.capacity)
    return Factors(
        heard=Lines.units(users, like=problem.matrix.data),
        mixed=Lines(sizes, problem.files, problem.matrix.data),
        piece=np.full(len(users), UNCODED),
    )


def broadcast(problem: Problem) -> Factors:
    """Each subfunction goes raw to those who want it, Δ users at a time."""
    return unicast(problem.transpose).transpose()


def tessellated(problem: Problem) -> Factors:
    """Each Δ × M tile takes as many mixes as its rank (Khalesi and Elia)."""
    return _code_grid(problem, problem.capacity)


def nullspace(problem: Problem) -> Factors:
    """Each Δ × (Δ + M − 1) tile takes at most Δ mixes (Theorem 1)."""
    return _code_grid(problem, problem.fanout + problem.capacity - 1)


CLASSIC: dict[str, Callable[[Problem], Factors]] = {
    "unicast": unicast,
    "broadcast": broadcast,
    "tessellated": tessellated,
    "nullspace": nullspace,
}
UNCODED_SCHEMES = ("unicast", "broadcast")


def _code_grid(problem: Problem, width: int) -> Factors:
    if _mostly_filled(problem):
        return code_tiles(problem, whole(problem).cut(problem.fanout, width))
    group = problem.users // problem.fanout * problem.matrix.shape[1] + problem.files // width
    return code_groups(problem, group)


def code_groups(problem: Problem, group: Array) -> Factors:
    """Send each group of non-zeros as one tile, and one piece."""
    uncoded: list[Factors] = []
    if len(group) and problem.fanout * (problem.fanout + problem.capacity) > _LARGE_TILE:
        uncoded, left = _spare_large_tiles(problem, group)
        problem, group = problem.only(left), group[left]
    return join([*(code_tiles(problem, tiles) for tiles in gather(problem, group)), *uncoded])


def _mostly_filled(problem: Problem) -> bool:
    return bool(2 * problem.matrix.nnz >= problem.matrix.shape[0] * problem.matrix.shape[1])


def _spare_large_tiles(problem: Problem, group: Array) -> tuple[list[Factors], Array]:
    """Send large, sparse tiles uncoded where Δ transmissions do, so that none is made dense.

    Also gives the non-zeros that are left.
    """
    group = np.unique(group, return_inverse=True)[1]
    rows, columns = Members.of(group, problem.users), Members.of(group, problem.files)
    row_sizes = np.bincount(offsets(rows.counts)[group] + rows.place)
    sums = np.bincount(owners(rows.counts), -(-row_sizes // problem.capacity))
    large = rows.counts * columns.counts > np.maximum(_LARGE_TILE, 4 * np.bincount(group))
    spared = large & (np.minimum(sums, columns.counts) <= problem.fanout)
    parts = [
        (unicast if sums[tile] <= columns.counts[tile] else broadcast)(problem.only(group == tile))
        for tile in np.flatnonzero(spared)
    ]
    return [part._replace(piece=np.zeros_like(part.piece)) for part in parts], ~spared[group]


def may_reach(problem: Problem, scheme: str, rate: int) -> bool:
    """False if a cheap count proves that the scheme needs more than this rate."""
    if scheme in UNCODED_SCHEMES:
        return problem.uncoded_rates[scheme] <= rate
    if 8 * problem.matrix.nnz < problem.matrix.shape[0] * problem.matrix.shape[1]:
        return True
    if scheme == "nullspace":
        block = whole(problem)
        wanted = block._replace(weights=block.weights != 0)
        tiles = wanted.cut(problem.fanout, problem.fanout + problem.capacity - 1).weights
        return bool((tiles.any(axis=1).sum(axis=1) - problem.capacity + 1).clip(0).sum() <= rate)
    tiles = whole(problem).cut(problem.fanout, problem.capacity).weights
    side = int(1.03 * rate / len(tiles)) + 1
    return bool(ranks(problem.field, tiles[:, :side, :side]).sum() <= rate)
