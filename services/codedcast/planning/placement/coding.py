"""Code a strip of users across workers that hold overlapping files.

A worker that holds the columns S of a matrix T can send u·T·f for any u with u·T[:, not S] = 0.
If T has R independent rows and the workers' u span all R dimensions, R mixes decode T. T starts
as a basis of the demands, and gains random rows until that holds, since each of them gives
every worker one more u.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields.base import Array, ExactField, Field
from codedcast.planning.cancellation import check_cancelled
from codedcast.planning.elimination import NOISE, product, reduce
from codedcast.planning.factors import groups
from codedcast.planning.packing import equal_rows
from codedcast.planning.problem import Problem
from codedcast.planning.schemes.weaving import GOOD_GROWTH, WORST_GROWTH, solve

_HIGHEST_RATE = 128
_MOST_CELLS = 1 << 24
_RATES_TRIED = 6
_TRIALS = 8
_WINDOWS = 12
# The promised error allows about this much growth times roundings; see `checks.RoundingBound`.
_ROUNDING_BUDGET, _MOST_ROUNDINGS = 8000, 600


def code_across(
    problem: Problem, weights: csr_array, holders: csr_array, below: int
) -> tuple[Array, Array] | None:
    """Cᵀ and A for these weights, with fewer than `below` transmissions. None if none is found.

    Some worker holds all the files of each row of A.
    """
    field, (users, files) = problem.field, weights.shape
    below = min(below, _HIGHEST_RATE + 1)
    if files * max(users, below, holders.shape[1]) > _MOST_CELLS:
        return None
    if problem.capacity < holders.sum(axis=0).max() and files - problem.capacity >= below:
        return None
    holdings = _holdings(holders.T.toarray(), problem.capacity)
    _, first, kind, sizes = np.unique(_kinds(holdings), True, True, True)
    if (~holdings[:, first] @ np.minimum(sizes, users)).min() >= below:
        return None

    demands = weights.toarray()
    totals = np.ones((users, 1), np.int64)
    if field.order is None:
        totals = np.abs(demands).sum(axis=1, keepdims=True)
        demands = demands / totals
    matrix, column_kind, sums = _condense(field, demands, kind)
    lacks = ~holdings[:, first[column_kind]]
    best, least = None, np.inf
    for heard, mixes in _codes(field, matrix, lacks, below):
        if best is not None and len(mixes) > len(best[1]):
            break
        mixed = np.zeros_like(mixes, shape=(len(mixes), files))
        for each, (columns, rows) in enumerate(sums):
            part = mixes[:, column_kind == each]
            mixed[:, columns] = part if rows is None else product(field, part, rows)
        if field.order is not None:
            return heard, mixed
        growth = (np.abs(heard.T) @ np.abs(mixed).sum(axis=1)).max()
        roundings = min(np.count_nonzero(mixed, axis=1).max(), _MOST_ROUNDINGS) + 2 * len(mixed) + 8
        error = np.abs(heard.T @ mixed - demands).sum(axis=1).max()
        if growth < min(least, WORST_GROWTH, _ROUNDING_BUDGET / roundings) and error < 8 * NOISE:
            best, least = (heard * totals.T, mixed), growth
        if least <= GOOD_GROWTH / 2:
            break
    return best


def _holdings(holds: Array, capacity: int) -> Array:
    """The distinct sets of files that one server may compute: a worker's, or windows of them."""
    sets = []
    for held in holds:
        files = np.flatnonzero(held)
        count = min(len(files), _WINDOWS) if len(files) > capacity else 1
        for start in np.arange(count) * len(files) // count:
            sets.append(np.zeros_like(held))
            sets[-1][np.roll(files, -start)[:capacity]] = True
    return np.array(list({each.tobytes(): each for each in sets if each.any()}.values()))


def _kinds(holdings: Array) -> Array:
    """Label files alike when the same servers may compute them."""
    return equal_rows(csr_array(np.vstack([holdings, np.ones_like(holdings[0])]).T))


def _condense(
    field: Field, demands: Array, kind: Array
) -> tuple[Array, Array, list[tuple[Array, Array | None]]]:
    """Replace many files of one kind by a basis of the users' sums over them, which is as good.

    Gives the narrower matrix, the kind of each of its columns, and each kind's files and basis.
    """
    blocks, sums = [], []
    for files in groups(kind):
        block, rows = demands[:, files], None
        if len(files) > len(demands):
            terms, pivots = _basis(field, block.T)
            block, rows = terms.T, block[pivots]
            if field.order is None:
                shares = np.abs(rows).sum(axis=1)
                block, rows = block * shares, rows / shares[:, None]
        blocks.append(block)
        sums.append((files, rows))
    column_kind = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    return np.hstack(blocks), column_kind, sums


def _codes(field: Field, matrix: Array, lacks: Array, below: int) -> Iterator[tuple[Array, Array]]:
    """Factorisations Cᵀ and A of the matrix by rising rate, given what each server lacks."""
    basis, pivots = _basis(field, matrix)
    rank, width = basis.shape
    lacking, random = lacks.sum(axis=1), np.random.default_rng(0)
    rates = [
        rate
        for rate in range(rank, min(below, width + 1))
        if rate == rank or (rate - lacking).clip(0).sum() >= rate
    ]
    # Workers with nearly the same files add less than the count supposes, so later steps grow.
    steps = {*range(_RATES_TRIED), *(step**2 for step in range(len(rates))), len(rates) - 1}
    for rate in (rate for step, rate in enumerate(rates) if step in steps):
        for _ in range(_TRIALS):
            check_cancelled()
            if field.order is None:
                extra = random.choice([-1, 1], (rate - rank, width)) * random.uniform(
                    0.5, 1, (rate - rank, width)
                )
            else:
                extra = random.integers(field.order, size=(rate - rank, width))
            extra[:, pivots] = 0
            code = _span(field, np.vstack([basis, extra]), random.permutation(lacks), random)
            if code is not None:
                yield product(field, matrix[:, pivots], code[0][:rank]).T, code[1]
            elif (field.order or _HIGHEST_RATE) >= _HIGHEST_RATE or rate == rank:
                break  # Only in a small field is a failure likely to be bad luck.


def _span(
    field: Field, rows: Array, lacks: Array, random: np.random.Generator
) -> tuple[Array, Array] | None:
    """Write the rows as a square matrix times mixes that servers can send, if they can."""
    rate = len(rows)
    nulls = [_left_nullspace(field, rows[:, lacked]) for lacked in lacks]
    server = np.repeat(np.arange(len(nulls)), [len(null) for null in nulls])
    vectors = np.vstack(nulls)
    if len(vectors) < rate:
        return None
    # Scaling at random makes the pivots, and so the mixes chosen, differ between trials.
    scales = 1 if field.order else random.uniform(0.4, 1, len(vectors))
    chosen = _basis(field, vectors.T * scales)[1]
    if len(chosen) < rate:
        return None
    [inverse], [singular] = solve(
        field, vectors[None, chosen], np.eye(rate, dtype=rows.dtype)[None]
    )
    mixes = product(field, vectors[chosen], rows)
    mixes[lacks[server[chosen]]] = 0
    return None if singular else (inverse, mixes)


def _left_nullspace(field: Field, matrix: Array) -> Array:
    identity = np.eye(len(matrix), dtype=matrix.dtype)
    if not matrix.size:
        return identity
    terms, pivots = _basis(field, matrix.T)
    if isinstance(field, ExactField):
        identity[:, pivots] = field.subtract(identity[:, pivots], terms.T)
        return np.delete(identity, pivots, axis=0)
    identity[:, pivots] -= terms.T
    # An orthonormal basis keeps the mixes of one server far from parallel.
    return np.asarray(np.linalg.qr(np.delete(identity, pivots, axis=0).T)[0].T)


def _basis(field: Field, matrix: Array) -> tuple[Array, Array]:
    """A and Y, with matrix = matrix[:, Y]·A."""
    [terms], [pivots] = reduce(field, matrix[None])
    return terms[pivots >= 0], pivots[pivots >= 0]
