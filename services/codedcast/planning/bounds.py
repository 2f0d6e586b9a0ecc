"""Rates that no plan can beat."""

import math

import numpy as np

from codedcast.planning.blocks import gather
from codedcast.planning.elimination import ranks
from codedcast.planning.factors import ceil_div
from codedcast.planning.problem import Problem

# The rank is taken on at most this many rows and columns: a submatrix's rank is still a bound.
_RANK_LINES = 384
_RANK_CELLS = 1 << 19


def counting_bound(problem: Problem) -> int:
    """A subfunction must be in enough mixes to reach all who want it, and a mix holds M of them.

    Likewise a user must hear enough mixes to cover its row, and a mix reaches Δ users.
    """
    rates = problem.uncoded_rates
    return max(
        ceil_div(rates["broadcast"], problem.capacity), ceil_div(rates["unicast"], problem.fanout)
    )


def lower_bound(problem: Problem, rate: int) -> int:
    """A bound for this very matrix, of which some plan has the given rate."""
    counted = counting_bound(problem)
    if counted >= min(rate, *problem.matrix.shape):
        return counted
    # A plan proves that the rank is at most its rate, whatever rounding makes of the whole matrix.
    return max(counted, min(rate, _rank_at_least(problem)))


def _rank_at_least(problem: Problem) -> int:
    if problem.matrix.shape[0] > problem.matrix.shape[1]:
        problem = problem.transpose
    rows = np.cumsum(problem.row_sizes > 0)[problem.users] <= _RANK_LINES
    part = problem.only(rows)
    height = np.count_nonzero(part.row_sizes)
    part = part.only(np.cumsum(part.column_sizes > 0)[part.files] <= _RANK_CELLS // height)
    [block] = gather(part, np.zeros(part.matrix.nnz, np.int64))
    # Rows that are each the first to touch some column form a triangular submatrix.
    columns = problem.transpose.matrix
    triangle = len(np.unique(columns.indices[columns.indptr[:-1][problem.column_sizes > 0]]))
    return max(int(ranks(problem.field, block.weights, problem.transposed)[0]), triangle)


def converse(users: int, files: int, capacity: int, fanout: int, order: int | None) -> int:
    """A bound for the worst matrix of this shape, over the reals or a field of this order."""
    if order is None:
        freedom = ceil_div(users * files, fanout + capacity - 1)  # Theorem 4
    else:
        supports = _log_choose(users, fanout) + _log_choose(files, capacity)
        symbols = fanout + capacity + (supports - math.log(order - 1)) / math.log(order)
        # Theorem 2, equation (16). The margin keeps rounding from raising a whole number by one.
        freedom = math.ceil(users * files / symbols * (1 - 1e-12))
    return max(
        min(users, files),
        ceil_div(files * ceil_div(users, fanout), capacity),
        ceil_div(users * ceil_div(files, capacity), fanout),
        freedom,
    )


def _log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)
