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
from codedcast.planning.factors import Factors, ceil_div, join, occurrences, offsets, owners
from codedcast.planning.problem import Problem
from codedcast.planning.strips import strip_ranks
from codedcast.planning.structure import neighbourly_order, pattern_order, places_in_order, repeats
from codedcast.planning.tiles import code_tiles

_BLENDS = 48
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
    for view in problem, problem.transpose:
        for strip_of in _groupings(view):
            if (plan := _pool_strips(view, strip_of, servers)) is not None:
                yield (plan[0].transpose(), plan[1]) if view.transposed else plan


def _groupings(problem: Problem) -> Iterator[Array]:
    """Ways to put the users in strips of at most Δ."""
    with np.errstate(all="ignore"):
        orders = [np.argsort(repeats(problem), kind="stable")]
    if not problem.full:
        orders += [neighbourly_order(problem), pattern_order(problem)]
    for order in orders:
        place = places_in_order(problem, order)
        yield place // problem.fanout
        users = int(place.max()) + 1
        strips = ceil_div(users, problem.fanout)
        if users % problem.fanout and 1 < strips <= _MOST_EVENED:
            yield place * strips // users


def _pool_strips(problem: Problem, strip_of: Array, servers: int) -> tuple[Factors, Array] | None:
    strip = strip_of[problem.users]
    columns = Members.of(strip, problem.files)
    rank = np.minimum(np.bincount(strip_of[problem.row_sizes > 0]), columns.counts)
    cells = int(rank @ np.maximum(rank, np.minimum(columns.counts, rank + problem.capacity)))
    if cells > max(_MOST_CELLS, 8 * problem.matrix.nnz):
        return None
    if rank @ columns.counts <= 4 * problem.matrix.nnz:
        for strips in gather(problem, strip):
            rank[strip_of[strips.users[:, 0]]] = strip_ranks(problem, strips.weights)
    shapes = zip(rank.tolist(), columns.counts.tolist(), strict=True)
    cuts = _share_servers([_frontier(*shape, problem.capacity) for shape in shapes], servers)

    kinds, counts = zip(*(tiles for cut in cuts for tiles in cut.tiles), strict=True)
    needs, _, widths, sends = np.repeat(np.array(kinds), counts, axis=0).T
    tile = owners(widths)[offsets(columns.counts)[strip] + columns.place]
    # A tile that has one server may use its whole capacity in every mix.
    sends = np.where(needs == 1, 0, sends)
    parts, groups, used = [], [], 0
    for each in np.unique(sends).tolist():
        chosen = sends[tile] == each
        for tiles in gather(problem.only(chosen), tile[chosen]):
            parts.append(code_tiles(problem, tiles, problem.capacity - max(each - 1, 0)))
            piece = parts[-1].piece
            turn = occurrences(piece) // each if each else 0
            group = np.unique(piece * len(piece) + turn, return_inverse=True)[1]
            groups.append(used + group)
            used += int(group.max()) + 1
    return join(parts), np.concatenate(groups)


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
