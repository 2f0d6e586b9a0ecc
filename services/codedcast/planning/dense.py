"""Plan each well-filled, independent part of D as one dense block."""

from collections.abc import Iterator

import numpy as np

from codedcast.fields.base import Array
from codedcast.planning.blocks import Blocks, Members, gather, whole
from codedcast.planning.elimination import ranks
from codedcast.planning.factors import Factors, join
from codedcast.planning.peeling import Shape, best_layout, one_way_layouts, peel
from codedcast.planning.problem import Problem

_LEAST_FILL = 0.4


def peeled(problem: Problem, part: Array, twins: tuple[Array, Array]) -> Iterator[Factors]:
    """Ways to send the well-filled parts, given each user's part and the `repeats` both ways.

    Each way sends the whole of every part that it touches.
    """
    ways: list[list[Factors]] = [[], [], []]
    repeated = [bool((first != np.arange(len(first))).any()) for first in twins]
    for blocks in _filled_parts(problem, part):
        if repeated[0]:
            blocks = _gather_twins(blocks, twins[0])
        if repeated[1]:
            blocks = _gather_twins(blocks.transpose(), twins[1]).transpose()
        _, users, files = blocks.weights.shape
        capacity, fanout = min(problem.capacity, files), min(problem.fanout, users)
        side = min(max(capacity, fanout), users, files)
        rank = _rank_up_to(problem, blocks, side)
        shape = Shape(capacity, fanout, rank if rank < side else max(capacity, fanout))
        layouts = [best_layout(users, files, shape)]
        if any(repeated) or rank < side:
            # Strips then differ in rank, and the broadest ones gain the most from it.
            layouts += [way for way in one_way_layouts(users, files, shape) if way != layouts[0]]
        for way, layout in zip(ways, layouts, strict=False):
            way.append(peel(problem, blocks, layout))
    return (join(way) for way in ways if way)


def _filled_parts(problem: Problem, part: Array) -> Iterator[Blocks]:
    if not part.any() and problem.row_sizes.all() and problem.column_sizes.all():
        if problem.matrix.nnz >= _LEAST_FILL * len(part) * len(problem.column_sizes):
            yield whole(problem)
        return
    group = part[problem.users]
    heights, widths = (Members.of(group, line).counts for line in (problem.users, problem.files))
    filled = (np.bincount(group) >= _LEAST_FILL * heights * widths) & (heights > 1) & (widths > 1)
    yield from gather(problem.only(filled[group]), group[filled[group]], padded=False)


def _gather_twins(blocks: Blocks, first: Array) -> Blocks:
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
