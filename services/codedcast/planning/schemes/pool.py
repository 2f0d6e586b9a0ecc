"""Plans for a fixed number of servers, each of which may send several transmissions."""

from collections.abc import Iterator

import numpy as np

from codedcast.fields.base import Array
from codedcast.planning.blocks import Members, gather
from codedcast.planning.factors import Factors, ceil_div, join, occurrences, offsets, owners, places
from codedcast.planning.packing import pack, union
from codedcast.planning.problem import Problem
from codedcast.planning.schemes.classic import code_groups
from codedcast.planning.schemes.cuts import Cut, best_cuts, share_servers
from codedcast.planning.schemes.sparse import cheapest
from codedcast.planning.schemes.strips import strip_ranks
from codedcast.planning.schemes.tiles import code_tiles
from codedcast.planning.structure import neighbourly_order, pattern_order, places_in_order, repeats

_BISECTIONS = 6
_MOST_BLENDED = 30_000
_MOST_EVENED = 8  # with more strips than this, one short strip matters little
_MOST_CELLS = 1 << 24


def pooled(problem: Problem, servers: int) -> Iterator[tuple[Factors, Array]]:
    """Factors, with each transmission's server, that keep to so many servers or to few more."""
    for view in (problem, problem.transpose) if problem.ordinary else (problem,):
        groupings = list(_groupings(view))
        if problem.large:
            groupings = [min(groupings, key=lambda grouping: _tile_cells(view, grouping[0]))]
        for strip_of, place in groupings:
            for factors, server in _pool_strips(view, strip_of, place, servers):
                yield _packed(problem, factors.transpose() if view.transposed else factors, server)
    if not problem.full and problem.matrix.nnz <= _MOST_BLENDED and problem.ordinary:
        yield from _blended(problem, servers)


def _tile_cells(problem: Problem, strip_of: Array) -> int:
    """The area of the strips, leaving out the files that nobody in a strip wants."""
    widths = np.diff(union(problem.matrix, strip_of).indptr)
    return int(np.bincount(strip_of[problem.row_sizes > 0]) @ widths)


def _packed(problem: Problem, factors: Factors, server: Array) -> tuple[Factors, Array]:
    users, files = problem.matrix.shape
    heard, mixed = factors.heard.matrix(users), factors.mixed.matrix(files)
    heard, mixed = heard.sorted_indices(), mixed.sorted_indices()
    return factors, pack(heard, mixed, problem.capacity, problem.fanout, server)


def _blended(problem: Problem, servers: int) -> Iterator[tuple[Factors, Array]]:
    """Give one server each to the fewest, fullest Δ × M tiles that let the rest be sent cheaply."""
    tilings = []
    for strip_of, place in _groupings(problem):
        counts, column = _columns(problem, strip_of, place)
        tile = owners(counts) * len(column) + places(counts) // problem.capacity
        tilings.append(np.unique(tile, return_inverse=True)[1][column])
    tile = min(tilings, key=lambda tile: int(tile.max()))
    fullness = np.argsort(np.argsort(-np.bincount(tile), kind="stable"))[tile]
    too_few, enough = 0, int(tile.max()) + 1
    for _ in range(min(_BISECTIONS, enough.bit_length())):
        kept = (too_few + enough + 1) // 2
        tiles = code_groups(problem.only(fullness < kept), tile[fullness < kept])
        rest = cheapest(problem.only(fullness >= kept))
        server = np.append(tiles.piece, tiles.piece.max() + 1 + np.arange(rest.rate))
        factors, server = _packed(problem, join([tiles, rest]), server)
        too_few, enough = (too_few, kept) if server.max() < servers else (kept, enough)
        yield factors, server


def _groupings(problem: Problem) -> Iterator[tuple[Array, Array]]:
    """Ways to put the users in order and cut them into strips: each one's strip and place."""
    with np.errstate(all="ignore"):
        orders = [np.argsort(repeats(problem), kind="stable")]
    if not problem.full:
        orders += [neighbourly_order(problem), pattern_order(problem)]
    for order in orders:
        place = places_in_order(problem, order)
        yield place // problem.fanout, place
        users = int(place.max()) + 1
        strips = ceil_div(users, problem.fanout)
        if users % problem.fanout and 1 < strips <= _MOST_EVENED:
            yield place * strips // users, place


def _columns(problem: Problem, strip_of: Array, place: Array) -> tuple[Array, Array]:
    """Lay the strips end to end: the width of each, and the column of each non-zero.

    Files that the same users want go side by side, so that a tile has few users.
    """
    strip = strip_of[problem.users]
    files = Members.of(strip, problem.files)
    column = offsets(files.counts)[strip] + files.place
    centre = np.bincount(column, place[problem.users]) / np.bincount(column)
    return files.counts, np.argsort(np.argsort(centre, kind="stable"))[column]


def _pool_strips(
    problem: Problem, strip_of: Array, place: Array, servers: int
) -> Iterator[tuple[Factors, Array]]:
    widths, column = _columns(problem, strip_of, place)
    rank = np.minimum(np.bincount(strip_of[problem.row_sizes > 0]), widths)
    if rank @ widths <= 4 * problem.matrix.nnz:
        for strips in gather(problem, strip_of[problem.users]):
            rank[strip_of[strips.users[:, 0]]] = strip_ranks(problem, strips.weights)
    shapes = zip(rank.tolist(), widths.tolist(), strict=True)
    frontiers = [best_cuts(*shape, problem.capacity) for shape in shapes]
    fewest, best = share_servers(frontiers, 0), share_servers(frontiers, servers)
    if best != fewest and rank @ widths <= max(_MOST_CELLS, 8 * problem.matrix.nnz):
        yield _send(problem, best, column)
        if problem.full:
            return
    # On a sparse strip, plain tiles have a far lower rank than the frontier supposes.
    yield _send(problem, fewest, column)


def _send(problem: Problem, cuts: list[Cut], column: Array) -> tuple[Factors, Array]:
    """Cut the strips, laid end to end, where each non-zero is in the given column."""
    kinds, counts = zip(*(tiles for cut in cuts for tiles in cut.tiles), strict=True)
    needs, _, widths, sends = np.repeat(np.array(kinds), counts, axis=0).T
    tile = owners(widths)[column]
    alone = needs[tile] == 1
    parts = [code_groups(problem.only(alone), tile[alone])]
    servers = [np.zeros(parts[0].rate, np.int64)]
    for each in np.unique(sends[needs > 1]).tolist():
        chosen = ~alone & (sends[tile] == each)
        for tiles in gather(problem.only(chosen), tile[chosen]):
            parts.append(code_tiles(problem, tiles, problem.capacity - each + 1))
            servers.append(occurrences(parts[-1].piece) // each)
    factors = join(parts)
    server = factors.piece * factors.rate + np.concatenate(servers)
    return factors, np.unique(server, return_inverse=True)[1]
