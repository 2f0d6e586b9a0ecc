"""Strips: up to Δ users and any number of files."""

import numpy as np

from codedcast.fields.base import Array
from codedcast.planning.blocks import Blocks
from codedcast.planning.elimination import ranks
from codedcast.planning.factors import Factors, join
from codedcast.planning.problem import Problem
from codedcast.planning.schemes.tiles import code_tiles
from codedcast.planning.schemes.weaving import weave

MOST_WOVEN = 48
"""Strips of a higher rank are only tiled: weaving them is slow, and rounds badly."""

_WEAVING_RATES = 3
_QUICKLY_WOVEN, _NEGLIGIBLE = 32, 0.012


def tiled_rate(rank: Array | int, width: Array | int, capacity: int) -> Array:
    """A strip of rank ρ in tiles of ρ + M − 1 columns."""
    whole, rest = np.divmod(width, rank + capacity - 1)
    return np.asarray(whole * rank + np.minimum(rank, rest))


def strip_rate(rank: Array | int, width: Array | int, capacity: int) -> Array:
    """A woven strip: max(ρ, ⌈ρb / (ρ + M − 1)⌉), or b if it has fewer columns than that."""
    woven = np.maximum(np.minimum(rank, width), -(-rank * width // (rank + capacity - 1)))
    return np.where(rank <= MOST_WOVEN, woven, tiled_rate(rank, width, capacity))


def code_strips(problem: Problem, strips: Blocks) -> Factors:
    """Send each strip at the `strip_rate` of its own rank, or as near to it as is safe."""
    _, height, width = strips.weights.shape
    if width <= problem.capacity:
        return code_tiles(problem, strips)
    rank = strip_ranks(problem, strips.weights)
    if (rank == height).all():
        return _code_rank(problem, strips, height)
    return join(
        _code_rank(problem, strips.select(rank == each), int(each))
        for each in np.unique(rank[rank > 0])
    )


def strip_ranks(problem: Problem, strips: Array) -> Array:
    """A strip's first columns usually show that its rank is full."""
    _, height, width = strips.shape
    rank = ranks(problem.field, strips[:, :, : height + 2], problem.transposed)
    unsure = rank < height
    if unsure.any() and width > height + 2:
        rank[unsure] = ranks(problem.field, strips[unsure], problem.transposed)
    return rank


def _code_rank(problem: Problem, strips: Blocks, rank: int) -> Factors:
    """Whole tiles round best, so only the last one is woven, with the columns left over."""
    _, height, width = strips.weights.shape
    tile = rank + problem.capacity - 1
    tail = min(width, tile + width % tile)
    least, tiled = (int(rate(rank, tail, problem.capacity)) for rate in (strip_rate, tiled_rate))
    # Among many zeros most windows are singular, so a high rank takes long to weave.
    slow = problem.large and not problem.full and rank > _QUICKLY_WOVEN
    if tiled - least <= slow * _NEGLIGIBLE * tiled_rate(rank, width, problem.capacity):
        return code_tiles(problem, strips.cut(height, tile))
    parts = []
    if width > tail:
        bulk = strips.crop(slice(None), slice(width - tail))
        parts.append(code_tiles(problem, bulk.cut(height, tile)))
    tails = strips.crop(slice(None), slice(width - tail, None))
    share = 1 if problem.transposed else tail / width
    for rate in range(least, tiled)[:_WEAVING_RATES]:
        woven, refused = weave(problem, tails, rank, rate, share)
        parts.append(woven)
        if not refused.any():
            return join(parts)
        tails = tails.select(refused)
    return join([*parts, code_tiles(problem, tails.cut(height, tile))])
