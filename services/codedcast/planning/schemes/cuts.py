"""Trade servers for transmissions, by counting alone.

A strip of rank ρ is cut into tiles of ρ + M − t columns. A tile's ρ mixes each hold one pivot and
the same M − t shared columns, so t of them fit one server. t = 1 is Theorem 1, and t = min(ρ, M)
is tessellation.
"""

import heapq
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from codedcast.planning.factors import ceil_div

_BLENDS = 48


class Tile(NamedTuple):
    """A kind of tile: its width, and the servers and transmissions that it takes."""

    servers: int
    rate: int
    width: int
    sends: int
    """How many transmissions each server sends: the t above."""


class Cut(NamedTuple):
    """One way to cut a strip."""

    servers: int
    rate: int
    tiles: tuple[tuple[Tile, int], ...]


@lru_cache(maxsize=1024)
def best_cuts(rank: int, width: int, capacity: int) -> list[Cut]:
    """Cuts of a strip by rising servers and falling rate. Each blends two kinds of tile."""
    kinds = [Tile(1, min(rank, capacity), capacity, capacity)]
    for sends in sorted({ceil_div(rank, servers) for servers in range(2, rank + 1)}, reverse=True):
        if sends < capacity:
            kinds.append(Tile(ceil_div(rank, sends), rank, rank + capacity - sends, sends))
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
                    cuts.append(Cut(servers, sum(tile.rate * n for tile, n in tiles), tiles))
    frontier: list[Cut] = []
    for cut in sorted(cuts):
        if not frontier or cut.rate < frontier[-1].rate:
            frontier.append(cut)
    return frontier


def _endings(kinds: list[Tile], width: int) -> Iterator[tuple[tuple[Tile, int], ...]]:
    """A strip's last columns: in one-server tiles, or in the first kind that is wide enough."""
    single = kinds[0]
    whole, rest = divmod(width, single.width)
    yield (single, whole), (single._replace(rate=min(single.rate, rest), width=rest), int(rest > 0))
    wide = next((kind for kind in kinds if kind.width >= width > single.width), None)
    if wide:
        yield ((wide._replace(width=width), 1),)


def share_servers(frontiers: list[list[Cut]], servers: int) -> list[Cut]:
    """From the fewest servers, keep making the affordable change that saves most per server."""
    cuts = [frontier[0] for frontier in frontiers]
    spare = servers - sum(cut.servers for cut in cuts)
    offers: list[tuple[float, int, Cut]] = []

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
