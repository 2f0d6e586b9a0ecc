"""The nullspace construction on one tile (Theorem 1 of Namboodiri, Peter, Malak and Elia)."""

import numpy as np

from codedcast.fields.base import Array
from codedcast.planning.blocks import Blocks
from codedcast.planning.cancellation import check_cancelled
from codedcast.planning.elimination import CACHED_CELLS, reduce
from codedcast.planning.factors import Factors, Lines, join
from codedcast.planning.problem import Problem


def code_tiles(problem: Problem, tiles: Blocks, capacity: int | None = None) -> Factors:
    """Send each tile T, of rank ρ and w non-zero columns, in max(ρ, w − M + 1) transmissions.

    With pivot columns Y, C = T[:, Y] and A = C⁻¹·T. Row δ of C⁻¹ is the paper's left-nullspace
    vector, so row δ of A is its equation (7). A is the identity on Y, which leaves each row one
    pivot and the shared columns: equation (6). Only M − 1 can be shared, so any more go raw.
    """
    batches = tiles.batches(CACHED_CELLS // tiles.weights[0].size)
    return join(_code_batch(problem, batch, capacity or problem.capacity) for batch in batches)


def _code_batch(problem: Problem, tiles: Blocks, capacity: int) -> Factors:
    check_cancelled()
    encoding, pivots = reduce(problem.field, tiles.weights, problem.transposed)
    wanted = tiles.weights != 0
    shared, listening = wanted.any(axis=1), wanted.any(axis=2)
    # Where one server can do it all and the users are independent, coding gains nothing.
    plain = (shared.sum(axis=1) <= capacity) & ((pivots >= 0).sum(axis=1) == listening.sum(axis=1))

    tile, row = np.nonzero((pivots >= 0) & ~plain[:, None])
    pivot = pivots[tile, row]
    shared[tile, pivot] = False
    shared[plain] = False
    raw = shared & (shared.cumsum(axis=1) >= capacity)
    if raw.any():
        encoding = np.where(raw[:, None], 0, encoding)
    coded = Factors(
        heard=Lines.of_dense(tiles.weights[tile, :, pivot], tiles.users[tile]),
        mixed=Lines.of_dense(encoding[tile, row], tiles.files[tile]),
        piece=tile,
    )
    sums = row_sums(tiles, listening & plain[:, None])
    return join([coded, raw_columns(tiles, raw), sums], same_pieces=True)


def row_sums(tiles: Blocks, chosen: Array) -> Factors:
    """Send each chosen row to its user as one sum."""
    tile, row = np.nonzero(chosen)
    if not len(tile):
        return join([])
    return Factors(
        heard=Lines.units(tiles.users[tile, row], like=tiles.weights),
        mixed=Lines.of_dense(tiles.weights[tile, row], tiles.files[tile]),
        piece=tile,
    )


def raw_columns(tiles: Blocks, chosen: Array) -> Factors:
    """Send each chosen column's subfunction as it is, to the tile's users that want it."""
    return row_sums(tiles.transpose(), chosen).transpose()
