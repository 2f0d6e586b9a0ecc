"""The woven strip, which leaves no transmission's slots unused.

Of a strip's b columns, R are pivots, and C is those columns. Any other is a combination of a
window of ρ pivots, where ρ is the strip's rank, so it takes a slot in ρ transmissions. The i-th
window is pivots iρ … iρ + ρ − 1 mod R, which loads all evenly: no row of A has more than
1 + ⌈ρ(b − R)/R⌉ non-zeros, and that is at most M once R ≥ ρb/(ρ + M − 1).
"""

import numpy as np

from codedcast.fields.base import Array, ExactField, Field
from codedcast.planning.blocks import Blocks
from codedcast.planning.cancellation import check_cancelled
from codedcast.planning.elimination import reduce
from codedcast.planning.factors import Factors, Lines, join, owners
from codedcast.planning.problem import Problem

# Growth is the most that a user's row of |C||A| sums to, as a multiple of its row of |D|.
GOOD_GROWTH = 10.0
WORST_GROWTH = 48.0

_SINGULAR = 1e9  # the cost of a window that can't make a column
_LARGEST_TERM = 1e20  # more could overflow a float32 mix
_TRIALS = 6
_SLOW_TRIAL_CELLS = 1 << 18
_QUICK_RANK = 16  # above this, a trial takes milliseconds
_ROUNDS_TO_IMPROVE = 6
_ROUNDS_TO_SUCCEED = 14
_BATCH_CELLS = 1 << 22


def weave(
    problem: Problem, strips: Blocks, rank: int, rate: int, share: float
) -> tuple[Factors, Array]:
    """Weave strips of this rank into `rate` transmissions each, and say which were refused.

    They are this `share` of their users' demands: the less it is, the less their growth matters.
    """
    batches = strips.batches(_BATCH_CELLS // (_TRIALS * strips.files.shape[1] ** 2 * rank))
    good = min(WORST_GROWTH, GOOD_GROWTH * (1 + 1 / share) / 2)
    woven, refused = zip(
        *(_weave(problem, each, rank, rate, good) for each in batches), strict=True
    )
    return join(woven), np.concatenate(refused)


def _weave(
    problem: Problem, strips: Blocks, rank: int, rate: int, good: float
) -> tuple[Factors, Array]:
    count, _, width = strips.weights.shape
    weights, scales, sizes = in_users_scale(problem, strips.weights)
    basis, pivots = reduce(problem.field, weights)

    # Which columns are pivots, and in what order, decides the windows. Search for good ones.
    random = np.random.default_rng(0)
    most_trials = 2 if problem.large and not problem.full and rank > _QUICK_RANK else _TRIALS
    if rate * rank * width > _SLOW_TRIAL_CELLS:
        most_trials = 1
    growth = np.full(count, np.inf)
    order, encoding = (
        np.zeros((count, width), np.int64),
        np.zeros_like(basis, shape=(count, rate, width)),
    )
    todo = np.flatnonzero((pivots >= 0).sum(axis=1) == rank)
    for attempt in range(_ROUNDS_TO_SUCCEED):
        check_cancelled()
        todo = todo[growth[todo] > (good if attempt < _ROUNDS_TO_IMPROVE else WORST_GROWTH)]
        if not len(todo):
            break
        trials = most_trials if attempt else 1
        strip = np.repeat(todo, trials)
        if attempt:
            trial = _swap_one(order[strip], rate, random)
        else:
            trial = _first_orders(pivots[strip, :rank], sizes[strip], rate, random)
        mixes, score = _attempt(problem, basis[strip, :rank], sizes[strip], trial, rate)
        best = score.reshape(-1, trials).argmin(axis=1) + np.arange(len(todo)) * trials
        best = best[score[best] <= growth[todo]]
        at = strip[best]
        growth[at], order[at], encoding[at] = score[best], trial[best], mixes[best]

    if scales is not None and problem.transposed:
        encoding *= scales / np.take_along_axis(scales[:, 0], order[:, :rate], axis=1)[..., None]
    refused = growth > WORST_GROWTH
    strip, pivot = np.flatnonzero(~refused), order[~refused, :rate].ravel()
    strip = strip[owners(np.full(len(strip), rate))]
    woven = Factors(
        heard=Lines.of_dense(strips.weights[strip, :, pivot], strips.users[strip]),
        mixed=Lines.of_dense(encoding[~refused].reshape(-1, width), strips.files[strip]),
        piece=strip,
    )
    return woven.select(woven.heard.sizes > 0), refused


def in_users_scale(problem: Problem, weights: Array) -> tuple[Array, Array | None, Array]:
    """Float weights as shares of their users' totals, those totals, and the shares' sizes."""
    if isinstance(problem.field, ExactField):
        return weights, None, (weights != 0).astype(float)
    totals = np.abs(weights).sum(axis=1 if problem.transposed else 2, keepdims=True)
    totals[totals == 0] = 1
    shares = weights / totals
    return shares, totals, np.abs(shares)


def _first_orders(pivots: Array, sizes: Array, rate: int, random: np.random.Generator) -> Array:
    """Start from the pivots of elimination, with others at random, all shuffled."""
    keys = random.random(sizes[:, 0].shape) + ~sizes.any(axis=1)
    np.put_along_axis(keys, pivots, -1, axis=1)
    order = np.argsort(keys, axis=1)
    order[:, :rate] = random.permuted(order[:, :rate], axis=1)
    return order


def _swap_one(order: Array, rate: int, random: np.random.Generator) -> Array:
    each = np.arange(len(order))
    pivot, other = (random.integers(top, size=len(order)) for top in (rate, order.shape[1]))
    order[each, pivot], order[each, other] = order[each, other], order[each, pivot]
    return order


def _attempt(
    problem: Problem, basis: Array, sizes: Array, order: Array, rate: int
) -> tuple[Array, Array]:
    """A and its growth, when the first `rate` columns of each `order` are the pivots."""
    count, rank, width = basis.shape
    each = np.arange(count)[:, None]
    pivots, others = order[:, :rate], order[:, rate:]
    windows = (np.arange(width - rate)[:, None] * rank + np.arange(rank)) % rate
    distinct = min(len(windows), rate // np.gcd(rank, rate))
    window_of = np.arange(len(windows)) % distinct

    # Every other column in terms of every window: count × windows × ρ × others.
    members, columns = pivots[:, windows[:distinct]], basis.transpose(0, 2, 1)
    squares = columns[each[..., None], members].swapaxes(2, 3)
    terms, singular = solve(problem.field, squares, columns[each, others].swapaxes(1, 2)[:, None])
    exact = isinstance(problem.field, ExactField)
    spread = sizes.sum(axis=1)[each[..., None], members]
    cost = np.einsum("nwr,nwro->nwo", spread, terms != 0 if exact else np.abs(terms))
    cost[singular] = _SINGULAR
    chosen = _match(cost[:, window_of])

    encoding = np.zeros_like(basis, shape=(count, rate, width))
    encoding[each, np.arange(rate), pivots] = 1
    column = others[each, chosen][..., None]
    encoding[each[..., None], windows, column] = terms[each, window_of, :, chosen]
    growth = _SINGULAR * singular.sum(axis=1)
    if not exact:
        paths = np.take_along_axis(sizes, pivots[:, None], axis=2) @ np.abs(encoding)
        growth += paths.sum(axis=1 if problem.transposed else 2).max(axis=1)
    return encoding, growth


def solve(field: Field, squares: Array, sides: Array) -> tuple[Array, Array]:
    """Solve a stack of square systems, and say which are singular."""
    rank = squares.shape[-1]
    if isinstance(field, ExactField):
        sides = np.broadcast_to(sides, (*squares.shape[:-1], sides.shape[-1]))
        systems = np.concatenate([squares, sides], axis=-1)
        reduced, pivots = field.row_reduce(systems.reshape(-1, *systems.shape[-2:]))
        singular = pivots[:, -1].reshape(squares.shape[:-2]) != rank - 1
        return reduced.reshape(systems.shape)[..., rank:], singular
    with np.errstate(all="ignore"):
        singular = np.linalg.slogdet(squares).sign == 0
        terms = np.linalg.solve(np.where(singular[..., None, None], np.eye(rank), squares), sides)
        singular |= ~(np.abs(terms).max(axis=(-2, -1)) < _LARGEST_TERM)
    terms[singular] = 0
    return terms, singular


def _match(cost: Array) -> Array:
    """Give each window a column. The costliest windows choose first."""
    each = np.arange(len(cost))
    chosen, taken = np.empty(cost.shape[:2], np.int64), np.zeros(cost.shape[:2])
    for window in np.argsort(-cost.sum(axis=2), axis=1).T:
        column = (cost[each, window] + taken).argmin(axis=1)
        chosen[each, window], taken[each, column] = column, np.inf
    return chosen
