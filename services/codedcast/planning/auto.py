"""Every construction that might win, and the best of them for each independent part of D."""

import math
from collections.abc import Iterator
from itertools import compress

import numpy as np

from codedcast.fields.base import Array
from codedcast.planning.factors import Factors, join, offsets
from codedcast.planning.problem import Problem
from codedcast.planning.schemes.classic import CLASSIC, UNCODED_SCHEMES, may_reach
from codedcast.planning.schemes.cover import cover, least_uncoded_rate
from codedcast.planning.schemes.dense import dense_ways
from codedcast.planning.schemes.sparse import banded, cheapest, clustered, take_repeats
from codedcast.planning.structure import components, repeats

Candidate = tuple[str, Factors]

# Beyond this rate, a classic scheme is not built only to see whether it wins a tie.
MOST_TIED = 20_000

# A large matrix that is this full has too few holes to repay the search for clusters.
_LARGE, _NEARLY_FULL = 100_000, 0.85
_BANDED_FILL = 0.6
_RIVAL_MARGIN = 1.03
_UNSENT = 1 << 62


def candidates(problem: Problem) -> list[Candidate]:
    """Plans for a matrix that is not all zero, the plainest first. The best one is among them."""
    part = components(problem)
    found = list(_constructions(problem, part))
    combined, complete = _best_for_each_part(problem, part, [factors for _, factors in found])
    found = list(compress(found, complete))
    if all(factors.rate > combined.rate for _, factors in found):
        found.append(("combined", combined))
    reach = combined.rate - (combined.rate > MOST_TIED)
    classic = [
        (name, scheme(problem))
        for name, scheme in CLASSIC.items()
        if may_reach(problem, name, combined.rate if name in UNCODED_SCHEMES else reach)
    ]
    return classic + found


def _best_for_each_part(
    problem: Problem, part: Array, ways: list[Factors]
) -> tuple[Factors, Array]:
    """The cheapest way for each part, or else a cover, and which ways send every part."""
    wanted = np.bincount(part, problem.row_sizes) > 0
    parts = [part[way.heard.indices[offsets(way.heard.sizes)[:-1]]] for way in ways]
    rates = np.array([np.bincount(each, minlength=len(wanted)) for each in parts], np.int64)
    rates = rates.reshape(len(ways), len(wanted))
    complete, unsent = rates[:, wanted].all(axis=1), wanted & ~rates.any(axis=0)
    chosen = [cover(problem.only(unsent[part[problem.users]]))] if unsent.any() else []
    if ways:
        best = np.where(rates, rates, _UNSENT).argmin(axis=0)
        for number in np.unique(best[wanted]):
            kept = best[parts[number]] == number
            chosen.append(ways[number] if kept.all() else ways[number].select(kept))
    return join(chosen), np.asarray(complete)


def _constructions(problem: Problem, part: Array) -> Iterator[Candidate]:
    """Each sends the whole of every part that it touches."""
    fill = problem.fill
    sparse = fill < (_NEARLY_FULL if problem.area > _LARGE else 1)
    clusters = list(clustered(problem)) if sparse and problem.ordinary else []
    rival = math.inf
    if problem.large and not part.any():
        rival = min((factors.rate for factors in clusters), default=rival)
    if sparse and least_uncoded_rate(problem) <= rival:
        yield "covered", cover(problem)
    if not problem.ordinary:
        return
    twins = repeats(problem), repeats(problem.transpose)
    yield from dense_ways(problem, part, twins, rival * _RIVAL_MARGIN)
    if _BANDED_FILL <= fill < 1:
        yield from (("banded", factors) for factors in banded(problem))
    if not sparse:
        return
    yield from (("clustered", factors) for factors in clusters)
    users, rest = take_repeats(problem, twins[0], transposed=False)
    files, rest = take_repeats(rest, twins[1], transposed=True)
    if users.rate or files.rate:
        yield "clustered", join([users, files, cheapest(rest)])
