"""The four schemes from the literature, on D in the order given."""

from collections.abc import Callable, Iterable

import numpy as np

from codedcast.fields.base import Array
from codedcast.planning.blocks import Blocks, gather, whole
from codedcast.planning.factors import UNCODED, Factors, Lines, join, owners, places
from codedcast.planning.problem import Problem
from codedcast.planning.tiles import code_tiles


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
    return join(code_tiles(problem, tiles) for tiles in grid(problem, problem.capacity))


def nullspace(problem: Problem) -> Factors:
    """Each Δ × (Δ + M − 1) tile takes at most Δ mixes (Theorem 1)."""
    width = problem.fanout + problem.capacity - 1
    return join(code_tiles(problem, tiles) for tiles in grid(problem, width))


CLASSIC: dict[str, Callable[[Problem], Factors]] = {
    "unicast": unicast,
    "broadcast": broadcast,
    "tessellated": tessellated,
    "nullspace": nullspace,
}


def uncoded_rates(problem: Problem) -> dict[str, int]:
    return {
        "unicast": int((-(-problem.row_sizes // problem.capacity)).sum()),
        "broadcast": int((-(-problem.column_sizes // problem.fanout)).sum()),
    }


def grid(problem: Problem, width: int) -> Iterable[Blocks]:
    """The tiles of Δ users and `width` files."""
    users, files = problem.matrix.shape
    if 2 * problem.matrix.nnz >= users * files:
        return [whole(problem).cut(problem.fanout, width)]
    return gather(problem, tile_of(problem, width))


def tile_of(problem: Problem, width: int) -> Array:
    return problem.users // problem.fanout * int(problem.matrix.shape[1]) + problem.files // width
