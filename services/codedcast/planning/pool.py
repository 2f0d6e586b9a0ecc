"""Plans for a fixed number of servers, each of which may send several transmissions.

A strip of rank ρ is cut into tiles of ρ + M − t columns. A tile's ρ mixes each hold one pivot and
the same M − t shared columns, so t of them fit one server. t = 1 is Theorem 1, and t = min(ρ, M)
is tessellation.
"""

import heapq
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from codedcast.fields.base import Array
from codedcast.planning.blocks import Members, gather
from codedcast.planning.classic import code_groups
from codedcast.planning.clusters import find_clusters
from codedcast.planning.factors import Factors, ceil_div, join, occurrences, offsets, owners
from codedcast.planning.problem import Problem
from codedcast.planning.sparse import take_clusters
from codedcast.planning.strips import strip_ranks
from codedcast.planning.structure import neighbourly_order, pattern_order, places_in_order, repeats
from codedcast.planning.tiles import code_tiles

_BLENDS = 48
_BISECTIONS = 5
_MOST_BLENDED = 30_000
_MOST_EVENED = 8  # with more strips than this, one short strip matters little
_MOST_CELLS = 1 << 24


class _Tile(NamedTuple):
    servers: int
    rate: int
    width: int
    sends: int
    """t: the transmissions of one server."""


class _Cut(NamedTuple):
    """One way to cut a strip."""

    servers: int
    rate: int
    tiles: tuple[tuple[_Tile, int], ...]


def pooled(problem: Problem, servers: int) -> Iterator[tuple[Factors, Array]]:
    """Plans with each transmission's server. One that can't fit uses as few servers as it can."""
    yield from _all_pooled(problem, servers)
    if problem.full or problem.matrix.nnz > _MOST_BLENDED or not problem.ordinary:
        return
    # Clusters save the most transmissions but take a server for each. Keep as many as will fit.
    clusters = find_clusters(problem)
    fits, too_many = 0, len(clusters) + 1
    for _ in range(_BISECTIONS):
        kept = (fits + too_many) // 2
        if kept == fits:
            return
        coded, rest = take_clusters(problem, clusters[:kept])
        others = list(_all_pooled(rest, servers - coded.rate)) if rest.matrix.nnz else []
        others = [plan for plan in others if coded.rate + plan[1].max() < servers]
        fits, too_many = (kept, too_many) if others else (fits, kept)
        if others:
            factors, server = min(others, key=lambda plan: plan[0].rate)
            yield join([coded, factors]), np.append(np.arange(coded.rate), coded.rate + server)


def _all_pooled(problem: Problem, servers: int) -> Iterator[tuple[Factors, Array]]:
    for view in (problem, problem.transpose) if problem.ordinary else (problem,):
        for strip_of, place in _groupings(view):
            for factors, server in _pool_strips(view, strip_of, place, servers):
                yield factors.transpose() if view.transposed else factors, server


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


def _pool_strips(
    problem: Problem, strip_of: Array, place: Array, servers: int
) -> Iterator[tuple[Factors, Array]]:
    strip = strip_of[problem.users]
    columns = Members.of(strip, problem.files)
    rank = np.minimum(np.bincount(strip_of[problem.row_sizes > 0]), columns.counts)
    if rank @ columns.counts <= 4 * problem.matrix.nnz:
        for strips in gather(problem, strip):
            rank[strip_of[strips.users[:, 0]]] = strip_ranks(problem, strips.weights)
    # Files that the same users want go side by side, so that a tile has few users.
    column = offsets(columns.counts)[strip] + columns.place
    centre = np.bincount(column, place[problem.users]) / np.bincount(column)
    column = np.argsort(np.argsort(centre, kind="stable"))[column]

    shapes = zip(rank.tolist(), columns.counts.tolist(), strict=True)
    frontiers = [_frontier(*shape, problem.capacity) for shape in shapes]
    fewest, cheapest = _share_servers(frontiers, 0), _share_servers(frontiers, servers)
    if cheapest != fewest and rank @ columns.counts <= max(_MOST_CELLS, 8 * problem.matrix.nnz):
        yield _send(problem, cheapest, column)
        if problem.full:
            return
    # On a sparse strip, plain tiles have a far lower rank than the frontier supposes.
    yield _send(problem, fewest, column)


def _send(problem: Problem, cuts: list[_Cut], column: Array) -> tuple[Factors, Array]:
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


@lru_cache(maxsize=1024)
def _frontier(rank: int, width: int, capacity: int) -> list[_Cut]:
    """Cuts of a strip by rising servers and falling rate. Each blends two kinds of tile."""
    kinds = [_Tile(1, min(rank, capacity), capacity, capacity)]
    for sends in sorted({ceil_div(rank, servers) for servers in range(2, rank + 1)}, reverse=True):
        if sends < capacity:
            kinds.append(_Tile(ceil_div(rank, sends), rank, rank + capacity - sends, sends))
    cuts = []
    for few, many in pairwise([kinds[0], *kinds]):
        most = width // many.width
        for count in {most * step // _BLENDS for step in range(_BLENDS + 1)}:
            others, rest = divmod(width - count * many.width, few.width)
            for spared in range(min(others, 1) + 1):
                bulk = (many, count), (few, others - spared)
                for end in _endings(kinds, rest + spared * few.width):
                    tiles = (*bulk, *end)
                    servers = sum(tile.servers * number for tile, number in tiles)
                    cuts.append(_Cut(servers, sum(tile.rate * n for tile, n in tiles), tiles))
    frontier: list[_Cut] = []
    for cut in sorted(cuts):
        if not frontier or cut.rate < frontier[-1].rate:
            frontier.append(cut)
    return frontier


def _endings(kinds: list[_Tile], width: int) -> Iterator[tuple[tuple[_Tile, int], ...]]:
    """A strip's last columns: in one-server tiles, or in the first kind that is wide enough."""
    single = kinds[0]
    whole, rest = divmod(width, single.width)
    yield (single, whole), (single._replace(rate=min(single.rate, rest), width=rest), int(rest > 0))
    wide = next((kind for kind in kinds if kind.width >= width > single.width), None)
    if wide:
        yield ((wide._replace(width=width), 1),)


def _share_servers(frontiers: list[list[_Cut]], servers: int) -> list[_Cut]:
    """From the fewest servers, keep making the affordable change that saves most per server."""
    cuts = [frontier[0] for frontier in frontiers]
    spare = servers - sum(cut.servers for cut in cuts)
    offers: list[tuple[float, int, _Cut]] = []

    def offer(strip: int) -> None:
        now = cuts[strip]
        options = [
            ((cut.rate - now.rate) / (cut.servers - now.servers), strip, cut)
            for cut in frontiers[strip]
            if 0 < cut.servers - now.servers <= spare
        ]
        if options:
            heapq.heappush(offers, min(options))

    for strip in range(len(cuts)):
        offer(strip)
    while offers:
        _, strip, cut = heapq.heappop(offers)
        if cut.servers - cuts[strip].servers <= spare:
            spare -= cut.servers - cuts[strip].servers
            cuts[strip] = cut
        offer(strip)
    return cuts
