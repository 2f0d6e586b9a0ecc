"""The braid: a block of a = Δ + e users, 0 < e ≤ Δ, that is not cut into strips.

Its columns are taken in turn, and each is written in terms of the transmissions so far:

- x columns are each split into two new transmissions of Δ users;
- y columns each use e old ones to cancel e of their weights, and the other Δ make one new one;
- the last z columns each use a old ones, and make none.

So R = 2x + y, and the block fits if the ye + za uses fit the M − 1 free slots of each.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from codedcast.fields.base import Array, ExactField
from codedcast.planning.blocks import Blocks
from codedcast.planning.elimination import NOISE, reduce
from codedcast.planning.factors import Factors, Lines
from codedcast.planning.problem import Problem
from codedcast.planning.schemes.weaving import GOOD_GROWTH, in_users_scale, solve

_TALLEST = 32
_WIDEST = 48
_RATES = 3  # tried from the converse upwards
_SAMPLES = 8
_ATTEMPTS = 3


class Braid(NamedTuple):
    """The size of a block that can be braided, and what that costs."""

    height: int
    width: int
    rate: int
    split: int
    """How many columns are each sent as two transmissions: the x above."""


@lru_cache(maxsize=64)
def braids(users: int, files: int, capacity: int, fanout: int) -> Array:
    """The cheapest `Braid` of each size that fits in a block, one in each row."""
    heights = np.arange(fanout + 1, min(2 * fanout, users, _TALLEST) + 1)
    if min(capacity, fanout) == 1 or not len(heights):
        return np.zeros((0, 4), np.int64)
    widths = np.arange(1, min(files, _WIDEST) + 1)
    a, b, extra, x = np.ix_(heights, widths, np.arange(_RATES), np.arange(_TALLEST))
    e, rate = a - fanout, -(-a * b // (fanout + capacity - 1)) + extra
    y, z = rate - 2 * x, b - rate + x
    # A transmission made near the end has too few columns after it to fill its slots.
    late = np.maximum(capacity - 1 - z, 0)
    fits = y * e + z * a <= rate * (capacity - 1) - late * (late + 1) // 2
    fits &= (2 * x >= e) & (y >= late) & (z >= 0) & (rate >= a)
    height, width = np.nonzero(fits.any(axis=(2, 3)))
    first = fits[height, width].reshape(-1, _RATES * _TALLEST).argmax(axis=1)
    extra, split = np.divmod(first, _TALLEST)
    return np.column_stack([heights[height], width + 1, rate[height, width, extra, 0], split])


def code_braid(problem: Problem, block: Blocks, braid: Braid) -> Factors | None:
    """Send one block, or None if no attempt is both non-singular and well-conditioned."""
    [users], [files] = block.users, block.files
    [weights], totals, _ = in_users_scale(problem, block.weights)
    random = np.random.default_rng(0)
    for _ in range(_ATTEMPTS):
        factors = _attempt(problem, weights, braid, random)
        if factors is None:
            continue
        heard, mixed = factors
        if totals is not None:
            growth = (np.abs(heard.T) @ np.abs(mixed)).sum(axis=0 if problem.transposed else 1)
            if not growth.max() <= GOOD_GROWTH:  # a braid saves too little to settle for more
                continue
            if problem.transposed:
                mixed = mixed * totals[0]
            else:
                heard = heard * totals[0].T
        sent = Factors(
            heard=Lines.of_dense(heard, np.tile(users, (braid.rate, 1))),
            mixed=Lines.of_dense(mixed, np.tile(files, (braid.rate, 1))),
            piece=np.zeros(braid.rate, np.int64),
        )
        return sent.select(sent.heard.sizes > 0)
    return None


def _attempt(
    problem: Problem, weights: Array, braid: Braid, random: np.random.Generator
) -> tuple[Array, Array] | None:
    """Cᵀ and A for one random order of the columns, or None if a step has no solution."""
    height, width, rate, split = braid
    field = problem.field
    heard = np.zeros_like(weights, shape=(rate, height))
    mixed = np.zeros_like(weights, shape=(rate, width))
    order = random.permutation(width)
    made, left = 2 * split, order[split:]
    heard[:made] = _halves(problem, weights[:, order[:split]].T, random)
    mixed[np.arange(made), np.tile(order[:split], 2)] = 1
    free = np.full(rate, problem.capacity - 1)

    while len(left):
        cancelled = height - problem.fanout if made < rate else height
        if np.count_nonzero(free[:made]) < cancelled:
            return None
        # Using the emptiest transmissions leaves the most room. Ties are tried a few ways.
        windows = np.argsort(random.random((_SAMPLES, made)) - free[:made], axis=1)[:, :cancelled]
        vectors = heard[windows]
        rows = np.tile(np.arange(height), (_SAMPLES, 1))
        if cancelled < height:
            rows = reduce(field, vectors)[1]
        squares = np.take_along_axis(vectors, rows[:, None], axis=2).swapaxes(1, 2)
        terms, singular = solve(field, squares, weights[:, left][rows])
        singular |= rows[:, -1] < 0
        if singular.all():
            return None
        cost = np.zeros((_SAMPLES, len(left)))
        if not isinstance(field, ExactField):
            cost = np.einsum("sr,sro->so", np.abs(vectors).sum(axis=2), np.abs(terms))
        cost[singular] = np.inf
        sample, at = np.unravel_index(cost.argmin(), cost.shape)

        column, left, shares = left[at], np.delete(left, at), terms[sample, :, at]
        mixed[windows[sample], column] = shares
        free[windows[sample]] -= shares != 0
        if made < rate:
            heard[made] = _remainder(problem, weights[:, column], shares, vectors[sample])
            heard[made, rows[sample]] = 0
            mixed[made, column] = 1
            made += 1
    return heard, mixed


def _halves(problem: Problem, columns: Array, random: np.random.Generator) -> Array:
    """Split each column into two of Δ users. Those who are in both get a random part of each."""
    field, height = problem.field, columns.shape[1]
    place = random.permuted(np.tile(np.arange(height), (len(columns), 1)), axis=1)
    alone, both = place < height - problem.fanout, place < problem.fanout
    if isinstance(field, ExactField):
        first = np.where(alone, columns, both * random.integers(field.order, size=columns.shape))
        return np.concatenate([first, field.subtract(columns, first)])
    first = np.where(alone, columns, both * columns * random.random(columns.shape))
    return np.concatenate([first, columns - first])


def _remainder(problem: Problem, column: Array, shares: Array, vectors: Array) -> Array:
    field = problem.field
    if not isinstance(field, ExactField):
        rest = column - shares @ vectors
        return np.where(np.abs(rest) > NOISE * (np.abs(shares) @ np.abs(vectors)), rest, 0)
    for term in field.multiply(shares[:, None], vectors):
        column = field.subtract(column, term)
    return column
