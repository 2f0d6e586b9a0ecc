"""Every construction that might win, and the best of them for each independent part of D."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from codedcast.fields.base import Array
from codedcast.planning.factors import Factors, join, offsets
from codedcast.planning.problem import Problem
from codedcast.planning.schemes.classic import CLASSIC, UNCODED_SCHEMES, may_reach
from codedcast.planning.schemes.cover import cover, least_uncoded_rate
from codedcast.planning.schemes.dense import DenseParts, braided, dense_parts, peeled
from codedcast.planning.schemes.sparse import banded, clustered, with_repeats
from codedcast.planning.structure import components, repeats

Candidate = tuple[str, Factors]

# Beyond this rate, a classic scheme is not built only to see whether it wins a tie.
MOST_TIED = 20_000

# A large matrix that is this full has too few holes to repay the search for clusters.
_LARGE_AREA, _NEARLY_FULL = 100_000, 0.85
_PEELED_FILL, _BANDED_FILL = 0.4, 0.6
_MOST_DENSE_CELLS = 1 << 20
_RIVAL_MARGIN = 1.03
_UNSENT = 1 << 62


@dataclass
class _Search:
    """One search for a plan, with the work that its constructions share."""

    problem: Problem
    named: bool
    """Whether the caller asked for one construction, which is then tried even if it may lose."""

    @cached_property
    def part(self) -> Array:
        return components(self.problem)

    @cached_property
    def repeated(self) -> tuple[Array, Array]:
        return repeats(self.problem), repeats(self.problem.transpose)

    @property
    def sparse(self) -> bool:
        return self.problem.fill < (_NEARLY_FULL if self.problem.area > _LARGE_AREA else 1)

    def least_fill(self, usual: float) -> float:
        return 0 if self.named and self.problem.area <= _MOST_DENSE_CELLS else usual

    @cached_property
    def clusters(self) -> list[Factors]:
        return list(clustered(self.problem)) if self.problem.ordinary else []

    @cached_property
    def rate_to_beat(self) -> float:
        """A rate that a slow construction need not be built unless it can beat."""
        if self.named or not (self.sparse and self.problem.large) or self.part.any():
            return math.inf
        return min((factors.rate for factors in self.clusters), default=math.inf)

    @cached_property
    def dense_parts(self) -> list[DenseParts]:
        if not self.problem.ordinary:
            return []
        fill, rate_to_beat = self.least_fill(_PEELED_FILL), self.rate_to_beat * _RIVAL_MARGIN
        return list(dense_parts(self.problem, self.part, self.repeated, fill, rate_to_beat))


def _covered(search: _Search) -> Iterator[Factors]:
    if (search.named or search.sparse) and least_uncoded_rate(
        search.problem
    ) <= search.rate_to_beat:
        yield cover(search.problem)


def _peeled(search: _Search) -> Iterator[Factors]:
    return peeled(search.problem, search.dense_parts)


def _braided(search: _Search) -> Iterator[Factors]:
    yield from braided(search.problem, search.dense_parts)
    if search.named:
        yield from _peeled(search)


def _banded(search: _Search) -> Iterator[Factors]:
    fill, usable = search.problem.fill, search.problem.ordinary
    if usable and fill >= search.least_fill(_BANDED_FILL) and (fill < 1 or search.named):
        yield from banded(search.problem)


def _clustered(search: _Search) -> Iterator[Factors]:
    if (search.named or search.sparse) and search.problem.ordinary:
        yield from search.clusters
        yield from with_repeats(search.problem, search.repeated)


CONSTRUCTIONS: dict[str, Callable[[_Search], Iterator[Factors]]] = {
    "covered": _covered,
    "peeled": _peeled,
    "braided": _braided,
    "banded": _banded,
    "clustered": _clustered,
}
"""The plainest come first. Each way that one yields sends the whole of every part that it touches.

To add one, write it in `schemes/`, list it here, and add its name to `limits.SCHEMES`.
"""


def candidates(problem: Problem) -> list[Candidate]:
    """Plans for a matrix that is not all zero, the plainest first. The best one is among them."""
    search = _Search(problem, named=False)
    found = [(name, way) for name, ways in CONSTRUCTIONS.items() for way in ways(search)]
    combined, complete = _best_for_each_part(search, [factors for _, factors in found])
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


def construct(problem: Problem, name: str) -> Factors:
    """One construction, whether or not it is likely to win. What it can't send is covered."""
    search = _Search(problem, named=name != "combined")
    chosen = [CONSTRUCTIONS[name]] if search.named else CONSTRUCTIONS.values()
    return _best_for_each_part(search, [way for ways in chosen for way in ways(search)])[0]


def _best_for_each_part(search: _Search, ways: list[Factors]) -> tuple[Factors, Array]:
    """The cheapest way for each part, or else a cover, and which ways send every part."""
    problem, part = search.problem, search.part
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
