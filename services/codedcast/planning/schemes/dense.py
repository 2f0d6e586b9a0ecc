"""Plan each well-filled, independent part of D as one dense block."""

from collections.abc import Iterator
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from codedcast.fields.base import Array
from codedcast.planning.blocks import Blocks, Members, gather, whole
from codedcast.planning.bounds import converse
from codedcast.planning.elimination import ranks
from codedcast.planning.factors import Factors, join
from codedcast.planning.problem import Problem
from codedcast.planning.schemes.braiding import Braid, braids, code_braid
from codedcast.planning.schemes.peeling import (
    Layout,
    Shape,
    best_layout,
    layout_rate,
    one_way_layouts,
    peel,
    peeled_evenly,
    table_for,
)

_MOST_BRAIDED = 8  # blocks of one shape: braids are built one at a time
_CORNERS_TRIED = 4
_QUICKLY_WOVEN = 12


class DenseParts(NamedTuple):
    """Parts of D that have one size, and the layouts that are worth trying on them."""

    blocks: Blocks
    shape: Shape
    layouts: list[Layout]


def dense_parts(
    problem: Problem, part: Array, firsts: tuple[Array, Array], least_fill: float, to_beat: float
) -> Iterator[DenseParts]:
    """The well-filled parts, given each user's part and the `repeats` of users and of files.

    A part is left out if it would clearly cost more than `to_beat`, the rate of a whole plan.
    """
    repeated = [bool((first != np.arange(len(first))).any()) for first in firsts]
    for blocks in _filled_parts(problem, part, least_fill):
        if repeated[0]:
            blocks = _gather_repeats(blocks, firsts[0])
        if repeated[1]:
            blocks = _gather_repeats(blocks.transpose(), firsts[1]).transpose()
        _, users, files = blocks.weights.shape
        capacity, fanout = min(problem.capacity, files), min(problem.fanout, users)
        side = min(max(capacity, fanout), users, files)
        rank = _rank_up_to(problem, blocks, side)
        shape = Shape(capacity, fanout, rank if rank < side else max(capacity, fanout))
        prefer_quick = problem.large and not problem.full and min(capacity, fanout) > _QUICKLY_WOVEN
        layouts = [best_layout(users, files, shape, prefer_quick)]
        plain = rank >= side and not any(repeated)
        if plain and _seems_above(blocks, layouts[0], shape, to_beat):
            continue
        if not plain:
            # Strips then differ in rank, and the broadest ones gain the most from it.
            layouts += [way for way in one_way_layouts(users, files, shape) if way != layouts[0]]
        yield DenseParts(blocks, shape, layouts)


def peeled(problem: Problem, parts: list[DenseParts]) -> Iterator[Factors]:
    for choice in range(max((len(each.layouts) for each in parts), default=0)):
        having = (each for each in parts if choice < len(each.layouts))
        yield join(peel(problem, each.blocks, each.layouts[choice]) for each in having)


def braided(problem: Problem, parts: list[DenseParts]) -> Iterator[Factors]:
    factors = join(
        _braided(problem, block, shape)
        for blocks, shape, layouts in parts
        if len(layouts) == 1 and len(blocks.weights) <= _MOST_BRAIDED
        for block in blocks.batches(1)
    )
    if factors.rate:
        yield factors


def _seems_above(blocks: Blocks, layout: Layout, shape: Shape, to_beat: float) -> bool:
    """Estimate a layout's rate, allowing for the lines that whole strips would skip."""
    rate = layout_rate(layout, shape)
    if rate <= to_beat:
        return False
    used = (
        np.logical_or.reduceat(
            blocks.weights != 0, range(0, blocks.weights.shape[axis], step), axis
        )
        for axis, step in ((1, shape.fanout), (2, shape.capacity))
    )
    return bool(rate * min(each.mean() for each in used) > to_beat)


def _braided(problem: Problem, block: Blocks, shape: Shape) -> Factors:
    """A braid in one corner and the rest peeled, if that beats peeling. Otherwise nothing."""
    _, users, files = block.weights.shape
    table = table_for(users, files, shape)
    if table is None or table.cost.shape != (users + 1, files + 1):
        return join([])
    for braid, transposed, tall in _corners(table.rate, shape):
        height, width = braid[1::-1] if transposed else braid[:2]
        corner = block.crop(slice(height), slice(width))
        if transposed:
            sent = code_braid(problem.transpose, corner.transpose(), braid)
        else:
            sent = code_braid(problem, corner, braid)
        if sent is not None:
            rest = (
                (range(users if tall else height), range(width, files)),
                (range(height, users), range(width if tall else files)),
            )
            layout = [peeled_evenly(table, *part, *map(len, part)) for part in rest if all(part)]
            return join([sent.transpose() if transposed else sent, peel(problem, block, layout)])
    return join([])


def _corners(peeling: Array, shape: Shape) -> list[tuple[Braid, bool, bool]]:
    """A few braids that would save transmissions: the best and smallest of each saving.

    With each goes whether it is of Dᵀ, and whether the part beside it has the block's full height.
    """
    users, files = (size - 1 for size in peeling.shape)
    if peeling[-1, -1] <= converse(users, files, shape.capacity, shape.fanout, None):
        return []
    options = []
    for transposed in False, True:
        if transposed:
            found = braids(files, users, shape.fanout, shape.capacity)
        else:
            found = braids(users, files, shape.capacity, shape.fanout)
        height, width = found.T[1::-1] if transposed else found.T[:2]
        tall = peeling[users, files - width] + peeling[users - height, width]
        wide = peeling[height, files - width] + peeling[users - height, files]
        rates = found[:, 2] + np.minimum(tall, wide)
        for at in np.flatnonzero(rates < peeling[-1, -1]):
            braid = Braid(*found[at].tolist())
            effort = braid.height**2 * braid.width * (1 + transposed)
            options.append((rates[at], effort, (braid, transposed, bool(tall[at] < wide[at]))))
    by_rate = groupby(sorted(options), key=lambda option: option[0])
    return [option[2] for _, alike in by_rate for option in islice(alike, 2)][:_CORNERS_TRIED]


def _filled_parts(problem: Problem, part: Array, least_fill: float) -> Iterator[Blocks]:
    if not part.any() and problem.row_sizes.all() and problem.column_sizes.all():
        if problem.matrix.nnz >= least_fill * len(part) * len(problem.column_sizes):
            yield whole(problem)
        return
    group = part[problem.users]
    heights, widths = (Members.of(group, line).counts for line in (problem.users, problem.files))
    filled = (np.bincount(group) >= least_fill * heights * widths) & (heights > 1) & (widths > 1)
    yield from gather(problem.only(filled[group]), group[filled[group]], padded=False)


def _gather_repeats(blocks: Blocks, first: Array) -> Blocks:
    """Put repeated users side by side, the most repeated first."""
    leaders = first[blocks.users]
    order = np.lexsort((leaders, -np.bincount(first)[leaders]), axis=1)
    each = np.arange(len(order))[:, None]
    return Blocks(blocks.users[each, order], blocks.files, blocks.weights[each, order])


def _rank_up_to(problem: Problem, blocks: Blocks, side: int) -> int:
    """Estimate the blocks' highest rank from evenly spread rows and columns."""
    _, users, files = blocks.weights.shape
    sample = blocks.weights[:, :: max(1, users // (side + 2)), :: max(1, files // (side + 2))]
    return max(1, int(ranks(problem.field, sample[:, : side + 2, : side + 2]).max()))
