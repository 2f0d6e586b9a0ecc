"""Plan a sparse matrix: code what is dense or repeated in it, and send the rest uncoded."""

from collections.abc import Iterator

import numpy as np

from codedcast.fields.base import Array
from codedcast.planning.blocks import gather
from codedcast.planning.factors import Factors, join, occurrences
from codedcast.planning.problem import Problem
from codedcast.planning.schemes.clusters import find_clusters
from codedcast.planning.schemes.cover import cover
from codedcast.planning.schemes.panels import Clusters
from codedcast.planning.schemes.strips import code_strips
from codedcast.planning.structure import pattern_order, places_in_order


def clustered(problem: Problem) -> Iterator[Factors]:
    """With every cluster found, and without the poorer ones, which may not pay their way."""
    clusters = find_clusters(problem)
    good = clusters.worth >= max(problem.capacity, problem.fanout) + 1
    if len(good):
        yield _with_clusters(problem, clusters, np.ones_like(good))
    # In a large matrix, the cover wastes so little of its slots that any cluster pays.
    if good.any() and not good.all() and not (problem.large and problem.fill > 1 / 16):
        yield _with_clusters(problem, clusters, good)


def cheapest(problem: Problem) -> Factors:
    return min([cover(problem), *clustered(problem)], key=lambda factors: factors.rate)


def _with_clusters(problem: Problem, clusters: Clusters, used: Array) -> Factors:
    label = np.where(used[clusters.label], clusters.label, -1)
    flipped = clusters.transposed[label]
    coded = join(
        _code_as_strips(problem, np.where(flipped == transposed, label, -1), transposed)
        for transposed in (False, True)
    )
    return join([coded, cover(problem.only(label < 0), coded.rate)])


def _code_as_strips(problem: Problem, group: Array, transposed: bool) -> Factors:
    """Send each group of non-zeros as a strip. Those of group -1 are left out."""
    stacks = gather(problem.only(group >= 0), group[group >= 0], padded=False)
    if transposed:
        flipped = (code_strips(problem.transpose, strips.transpose()) for strips in stacks)
        return join(flipped).transpose()
    return join(code_strips(problem, strips) for strips in stacks)


def banded(problem: Problem) -> Iterator[Factors]:
    """For a matrix with a few holes: strips of users with like holes, less the files they skip."""
    for view in problem, problem.transpose:
        strip = places_in_order(view, pattern_order(view)) // view.fanout
        group = strip[problem.files if view.transposed else problem.users]
        yield _code_as_strips(problem, group, view.transposed)


def with_repeats(problem: Problem, firsts: tuple[Array, Array]) -> Iterator[Factors]:
    """Send repeated users and repeated files first, if there are any, and then cluster the rest."""
    users, rest = _take_repeats(problem, firsts[0], transposed=False)
    files, rest = _take_repeats(rest, firsts[1], transposed=True)
    if users.rate or files.rate:
        yield join([users, files, cheapest(rest)])


def _take_repeats(problem: Problem, first: Array, transposed: bool) -> tuple[Factors, Problem]:
    """Send repeated users, Δ at a time, as strips of rank 1, and give what is left.

    If `transposed`, `first` is for repeated files, and they go M at a time.
    """
    view = problem.transpose if transposed else problem
    team = first + len(first) * (occurrences(first) // view.fanout)
    _, team, sizes = np.unique(team, return_inverse=True, return_counts=True)
    worth = sizes[team] * view.row_sizes / np.maximum(-(-view.row_sizes // view.capacity), 1)
    taken = (sizes[team] > 1) & (worth >= max(view.capacity, view.fanout))
    group = np.where(taken, team, -1)[problem.files if transposed else problem.users]
    return _code_as_strips(problem, group, transposed), problem.only(group < 0)
