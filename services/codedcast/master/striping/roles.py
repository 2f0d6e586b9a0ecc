"""Deal the roles of a plan's codes to workers, so that the slowest code finishes soonest."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from codedcast.planning.windows import Code, Role


class Post(NamedTuple):
    """One worker's role in one code."""

    code: int
    role: Role
    worker: str


class Dealer:
    """The posts so far, during one round of dealing. Rates are in any one unit."""

    def __init__(
        self, codes: Sequence[Code], posts: Sequence[Post], rates: Mapping[str, float]
    ) -> None:
        self._codes, self._posts, self._rates = codes, list(posts), rates

    def first_posts(self, workers: Sequence[str]) -> Iterator[Post]:
        """The plan's own servers, which go to the fastest workers."""
        waiting = [
            sorted(code.first_roles, key=lambda it: len(it.mixes), reverse=True)
            for code in self._codes
        ]
        for worker in itertools.cycle(self._fastest_first(workers)):
            unfilled = [code for code, roles in enumerate(waiting) if roles]
            if not unfilled:
                return
            code = min(unfilled, key=lambda it: (self._holds(worker, it), self._speed(it)))
            yield self._add(Post(code, waiting[code].pop(0), worker))

    def spare_posts(
        self, workers: Sequence[str], roles_each: int, codes: Sequence[int]
    ) -> Iterator[Post]:
        """Fill the workers up to `roles_each` posts, in whichever of `codes` would finish last."""
        held = Counter(post.worker for post in self._posts)
        for level in range(roles_each):
            for worker in self._fastest_first([it for it in workers if held[it] == level]):
                if useful := [code for code in codes if not self._holds(worker, code)]:
                    code = max(useful, key=lambda it: (self._seconds(it), -self._speed(it)))
                    held[worker] += 1
                    yield self._add(Post(code, self._neediest_role(code), worker))

    def _add(self, post: Post) -> Post:
        self._posts.append(post)
        return post

    def _fastest_first(self, workers: Sequence[str]) -> list[str]:
        return sorted(workers, key=lambda it: -self._rates[it])

    def _holds(self, worker: str, code: int) -> bool:
        return any(post.worker == worker and post.code == code for post in self._posts)

    def _shares(self, code: int) -> list[tuple[Role, float]]:
        """Each role that is held in a code, and the part of its worker's rate that it gets."""
        held = Counter(post.worker for post in self._posts)
        own = (post for post in self._posts if post.code == code)
        return [(post.role, self._rates[post.worker] / held[post.worker]) for post in own]

    def _speed(self, code: int) -> float:
        return sum(rate for _, rate in self._shares(code)) / self._codes[code].rank

    def _coverage(self, code: int) -> dict[int, float]:
        """The rate at which each place can be sent."""
        coverage = dict.fromkeys(
            (it for role in self._codes[code].roles for it in role.places), 0.0
        )
        for role, rate in self._shares(code):
            for place in role.places:
                coverage[place] += rate / len(role.places)
        return coverage

    def _seconds(self, code: int) -> float:
        """The time for vectors of unit length. However fast a place is, it is sent only once."""
        rates, rank = sorted(self._coverage(code).values(), reverse=True), self._codes[code].rank
        totals = (sum(rates[whole:]) for whole in range(rank))
        return max((rank - at) / it if it else math.inf for at, it in enumerate(totals))

    def _neediest_role(self, code: int) -> Role:
        """Among windows that are equally short of senders, the one furthest from the others."""
        coverage = self._coverage(code)

        def supply(role: Role) -> tuple[float, float]:
            beside = (role.places[0] - 1, role.places[-1] + 1)
            own = sum(map(coverage.__getitem__, role.places)) / len(role.places)
            return own, sum(coverage[it % len(coverage)] for it in beside)

        return min(self._codes[code].roles, key=supply)
