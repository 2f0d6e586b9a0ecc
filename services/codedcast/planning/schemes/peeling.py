"""Dense blocks: peel off strips of users and strips of files, in the cheapest order."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from codedcast.fields.base import Array
from codedcast.planning.blocks import Blocks
from codedcast.planning.factors import Factors, join
from codedcast.planning.problem import Problem
from codedcast.planning.schemes.strips import code_strips, strip_rate, tiled_rate

# The dynamic programme covers at least this side, unless it would take more than these steps.
_CORNER = 96
_MOST_STEPS = 3e7
# A layout that is quicker to build may exceed the least rate by these shares.
_NEGLIGIBLE, _QUICK_EXCESS = 2e-4, 0.019
_RATE = 1 << 40  # a cost is rate · _RATE + evaluations · _EVALUATION + deliveries + risk
_EVALUATION = 1 << 20


class Strip(NamedTuple):
    """Some rows and columns of a block, which are sent together."""

    rows: range
    columns: range
    transposed: bool = False
    """Whether it is a strip of at most M files, sent as a strip of Dᵀ."""


class Shape(NamedTuple):
    """What the cost of a block with no structure depends on, besides its size."""

    capacity: int
    fanout: int
    rank: int


class Repeat(NamedTuple):
    """A rectangle of a block, cut evenly into parts that are all laid out alike."""

    rows: range
    columns: range
    height: int
    width: int
    strips: list[Strip]


Layout = list[Repeat]


def peel(problem: Problem, blocks: Blocks, layout: Layout) -> Factors:
    """Send a stack of blocks, all by one layout."""
    stacks = defaultdict(list)
    for repeat in layout:
        parts = _crop(blocks, repeat).cut(repeat.height, repeat.width)
        for strip in repeat.strips:
            stacks[len(strip.rows), len(strip.columns), strip.transposed].append(
                _crop(parts, strip)
            )
    sent = []
    for (_, _, transposed), stack in stacks.items():
        strips = Blocks(*map(np.concatenate, zip(*stack, strict=True))) if stack[1:] else stack[0]
        if transposed:
            sent.append(code_strips(problem.transpose, strips.transpose()).transpose())
        else:
            sent.append(code_strips(problem, strips))
    return join(sent)


def _crop(blocks: Blocks, part: Strip | Repeat) -> Blocks:
    return blocks.crop(*(slice(lines.start, lines.stop) for lines in (part.rows, part.columns)))


def layout_rate(layout: Layout, shape: Shape) -> int:
    """The rate of a layout, when no strip is singular or ill-conditioned."""
    total = 0
    for rows, columns, height, width, strips in layout:
        count = len(rows) // height * (len(columns) // width)
        for strip in strips:
            across, along, limit = len(strip.rows), len(strip.columns), shape.capacity
            if strip.transposed:
                across, along, limit = along, across, shape.fanout
            total += count * int(strip_rate(min(across, shape.rank), along, limit))
    return total


def one_way_layouts(users: int, files: int, shape: Shape) -> tuple[Layout, Layout]:
    """Only strips of Δ users, and only strips of M files."""
    rows, columns = range(users), range(files)
    return (
        [_alike(part, columns, size, files) for part, size in _runs(rows, shape.fanout)],
        [_alike(rows, part, users, size, True) for part, size in _runs(columns, shape.capacity)],
    )


def _alike(
    rows: range, columns: range, height: int, width: int, transposed: bool = False
) -> Repeat:
    return Repeat(rows, columns, height, width, [Strip(range(height), range(width), transposed)])


def _runs(lines: range, size: int) -> list[tuple[range, int]]:
    whole = len(lines) // size * size
    runs = (lines[:whole], size), (lines[whole:], len(lines) - whole)
    return [(part, each) for part, each in runs if part]


def _corner(shape: Shape) -> int:
    return max(_CORNER, 3 * (shape.capacity + shape.fanout))


def table_for(users: int, files: int, shape: Shape) -> "Table | None":
    """The table for a block, or for its corner if it is large. None if that would be slow."""
    height, width = min(users, _corner(shape)), min(files, _corner(shape))
    if height * width * (shape.capacity + shape.fanout) > _MOST_STEPS:
        return None
    return peeling_table(height, width, shape)


def best_layout(users: int, files: int, shape: Shape, prefer_quick: bool) -> Layout:
    """The cheapest layout, or one that is quicker to build and costs very little more."""
    corner = _corner(shape)
    layouts = list(one_way_layouts(users, files, shape))
    if table := table_for(users, files, shape):
        layouts.insert(0, list(_tile_and_peel(table, shape, range(users), range(files))))
    if min(users, files) > corner or (prefer_quick and users > shape.fanout):
        # This weaves the least, which makes it the quickest to build.
        layouts.insert(0, _two_bands(users, files, shape))
    rates = [layout_rate(layout, shape) for layout in layouts]
    near = min(rates) * (
        1 + (_QUICK_EXCESS if prefer_quick else _NEGLIGIBLE * (min(users, files) > corner))
    )
    return next(layout for layout, rate in zip(layouts, rates, strict=True) if rate <= near)


def _two_bands(users: int, files: int, shape: Shape) -> Layout:
    """Whole transposed tiles for just so many users that the others fill strips of Δ."""
    tall = shape.fanout + min(shape.capacity, shape.rank) - 1
    band = min(range(0, users, tall), key=lambda band: (users - band) % shape.fanout)
    top, bottom, columns = range(users - band), range(users - band, users), range(files)
    return [_alike(part, columns, size, files) for part, size in _runs(top, shape.fanout)] + [
        _alike(bottom, part, band, size, True)
        for part, size in _runs(columns, shape.capacity)
        if band
    ]


class Table(NamedTuple):
    """For each size of block: the best cost, and the first strip to take off."""

    cost: Array
    first: Array
    """A number of users if it is positive, and a number of files if it is negative."""

    @property
    def rate(self) -> Array:
        return self.cost // _RATE


@lru_cache(maxsize=16)
def peeling_table(height: int, width: int, shape: Shape) -> Table:
    """cost(a, b) is the least of strip(h, b) + cost(a − h, b) and strip(a, w) + cost(a, b − w)."""
    heights = np.arange(min(shape.fanout, height), 0, -1)
    widths = np.arange(min(shape.capacity, width), 0, -1)
    rows = _strip_costs(heights, width, shape.capacity, shape.rank, transposed=False)
    columns = _strip_costs(widths, height, shape.fanout, shape.rank, transposed=True)
    moves = np.concatenate([heights, -widths])
    # The margins stand for blocks of negative size.
    top, left = len(heights), len(widths)
    cost = np.full((top + height + 1, left + width + 1), 1 << 61)
    cost[top, left:] = cost[top:, left] = 0
    first = np.zeros((height + 1, width + 1), np.int64)
    steps = np.concatenate([heights * cost.shape[1], widths])
    for total in range(2, height + width + 1):
        a = np.arange(max(1, total - width), min(height, total - 1) + 1)
        b = total - a
        here = (a + top) * cost.shape[1] + b + left
        options = cost.take(here[:, None] - steps) + np.concatenate([rows[b], columns[a]], axis=1)
        cost.put(here, options.min(axis=1))
        first[a, b] = moves[options.argmin(axis=1)]
    return Table(cost[top:, left:], first)


def _strip_costs(across: Array, longest: int, limit: int, rank: int, transposed: bool) -> Array:
    """The cost of each length of strip (rows) for each breadth (columns)."""
    along = np.arange(longest + 1)[:, None]
    rank_of = np.minimum(across, rank)
    rate = strip_rate(rank_of, along, limit)
    one_server = along <= limit
    mixed = rate + rank_of * (along - rate)
    heard = np.where(one_server & (rate == across), rate, rate * across)
    if transposed:
        evaluations, deliveries = np.where(one_server, across, heard), mixed
    else:
        evaluations, deliveries = np.where(one_server, along, mixed), heard
    risk = transposed + 2 * (rate < tiled_rate(rank_of, along, limit))
    return np.asarray(rate * _RATE + evaluations * _EVALUATION + deliveries + risk)


def _tile_and_peel(table: Table, shape: Shape, rows: range, columns: range) -> Iterator[Repeat]:
    """Repeat the table's most efficient block across a large one, and peel what is left."""
    height, width = (size - 1 for size in table.cost.shape)
    rate = table.rate
    if len(rows) > height and len(columns) > width:
        tile = shape.fanout, min(shape.fanout, shape.rank) + shape.capacity - 1
        bulk, ragged = _split(rows, tile[0], height)
        whole, edge = _split(columns, tile[1], width)
        yield _alike(bulk, whole, tile[0], len(whole))
        yield from _tile_and_peel(table, shape, bulk, edge)
        yield from _tile_and_peel(table, shape, ragged, columns)
    elif len(rows) > height:
        period = 1 + int(np.argmin(rate[1:, len(columns)] / np.arange(1, height + 1)))
        bulk, ragged = _split(rows, period, height)
        yield peeled_evenly(table, bulk, columns, period, len(columns))
        yield from _tile_and_peel(table, shape, ragged, columns)
    elif len(columns) > width:
        period = 1 + int(np.argmin(rate[len(rows), 1:] / np.arange(1, width + 1)))
        whole, edge = _split(columns, period, width)
        yield peeled_evenly(table, rows, whole, len(rows), period)
        yield from _tile_and_peel(table, shape, rows, edge)
    else:
        yield peeled_evenly(table, rows, columns, len(rows), len(columns))


def _split(lines: range, period: int, most_left: int) -> tuple[range, range]:
    """The fewest whole periods that leave at most so many lines, and those lines."""
    bulk = -(-(len(lines) - most_left) // period) * period
    return lines[:bulk], lines[bulk:]


def peeled_evenly(table: Table, rows: range, columns: range, height: int, width: int) -> Repeat:
    strips, users, files = [], range(height), range(width)
    while users and files:
        size = int(table.first[len(users), len(files)])
        if size > 0:
            strips.append(Strip(users[:size], files))
            users = users[size:]
        else:
            strips.append(Strip(users, files[:-size], transposed=True))
            files = files[-size:]
    return Repeat(rows, columns, height, width, strips)
