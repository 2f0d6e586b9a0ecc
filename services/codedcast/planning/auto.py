"""Every construction that might win, and the best of them for each independent part of D."""

from collections.abc import Iterator

import numpy as np

from codedcast.fields.base import Array
from codedcast.planning.classic import CLASSIC, may_reach
from codedcast.planning.cover import cover
from codedcast.planning.dense import peeled
from codedcast.planning.factors import Factors, join, offsets
from codedcast.planning.problem import Problem
from codedcast.planning.sparse import banded, clustered, take_repeats
from codedcast.planning.structure import components, repeats

Candidate = tuple[str, Factors]

# Beyond this rate, a classic scheme is not built only to see whether it wins a tie.
_MOST_TIED = 20_000

_ORDINARY = 1e100
_NEARLY_FULL = 0.97
_BANDED_FILL = 0.6
_SMALL = 10_000


def candidates(problem: Problem) -> list[Candidate]:
    """Plans for a matrix that is not all zero, the plainest first. The best one is among them."""
    part = components(problem)
    found = list(_constructions(problem, part))
    rates = np.array([_rates(factors, part) for _, factors in found], np.int64)
    if not found:
        rate = problem.matrix.nnz
    else:
        wanted = rates.any(axis=0)
        rates[rates == 0] = problem.matrix.nnz + 1
        best = rates.argmin(axis=0)
        complete = (rates[:, wanted] <= problem.matrix.nnz).all(axis=1)
        winners = np.unique(best[wanted])
        combined = join(
            factors.select(best[_parts(factors, part)] == number) if len(winners) > 1 else factors
            for number, (_, factors) in enumerate(found)
            if number in winners
        )
        rate = combined.rate
        found = [candidate for candidate, whole in zip(found, complete, strict=True) if whole]
        if all(factors.rate > rate for _, factors in found):
            found.append(("combined", combined))
    reach = rate - (rate > _MOST_TIED)
    classic = [
        (name, way(problem)) for name, way in CLASSIC.items() if may_reach(problem, name, reach)
    ]
    return classic + found


def _parts(factors: Factors, part: Array) -> Array:
    return np.asarray(part[factors.heard.indices[offsets(factors.heard.sizes)[:-1]]])


def _rates(factors: Factors, part: Array) -> Array:
    return np.bincount(_parts(factors, part), minlength=part.max() + 1)


def _constructions(problem: Problem, part: Array) -> Iterator[Candidate]:
    """Each sends the whole of every part that it touches, and together they touch all."""
    if not _ordinary(problem):
        yield "covered", cover(problem)
        return
    twins = repeats(problem), repeats(problem.transpose)
    area = np.count_nonzero(problem.row_sizes) * np.count_nonzero(problem.column_sizes)
    sparse = problem.matrix.nnz < area * (1 if area <= _SMALL else _NEARLY_FULL)
    if sparse or area == max(problem.row_sizes.max(), problem.column_sizes.max()):
        yield "covered", cover(problem)
    yield from (("peeled", factors) for factors in peeled(problem, part, twins))
    if not sparse:
        return
    yield from (("clustered", factors) for factors in clustered(problem))
    if problem.matrix.nnz >= area * _BANDED_FILL:
        yield from (("banded", factors) for factors in banded(problem))
    users, rest = take_repeats(problem, twins[0], transposed=False)
    files, rest = take_repeats(rest, twins[1], transposed=True)
    if users.rate or files.rate:
        others = min([cover(rest), *clustered(rest)], key=lambda factors: factors.rate)
        yield "clustered", join([users, files, others])


def _ordinary(problem: Problem) -> bool:
    """Whether the ratio of any two weights is far from overflow."""
    if problem.field.order is not None:
        return True
    sizes = np.abs(problem.matrix.data)
    return bool(sizes.min() > 1 / _ORDINARY and sizes.max() < _ORDINARY)
