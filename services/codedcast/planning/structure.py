"""What D shows in any order of its rows and columns: independent parts, and repeated lines."""

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields.base import Array, ExactField
from codedcast.planning.elimination import ranks
from codedcast.planning.factors import ceil_div, offsets, owners, places
from codedcast.planning.problem import Problem

_FIRST_WEIGHTS = 4
_SAMPLED_LINES = 64
_FEW_ELEMENTS = 256  # in a smaller field, ranks differ by chance
_MOST_SORT_KEYS = 52  # the bits of a float64


def _graph(problem: Problem) -> csr_array:
    """Users, then files, with an edge for each weight."""
    users, files = problem.matrix.shape
    bounds = np.pad(problem.matrix.indptr, (0, files), mode="edge")
    edges = np.ones(problem.matrix.nnz, bool)
    return csr_array((edges, problem.files + users, bounds), (users + files, users + files))


def components(problem: Problem) -> Array:
    """Label users alike when a chain of shared files joins them."""
    sizes = problem.row_sizes
    if 2 * sizes[sizes > 0].min() > np.count_nonzero(problem.column_sizes):
        return np.zeros(len(sizes), np.int64)
    from scipy.sparse.csgraph import connected_components

    return np.asarray(connected_components(_graph(problem), directed=False)[1][: len(sizes)])


def neighbourly_order(problem: Problem) -> Array:
    """The users, in an order that keeps together those who share files."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    order = reverse_cuthill_mckee(_graph(problem))
    return np.asarray(order[order < problem.matrix.shape[0]])


def pattern_order(problem: Problem) -> Array:
    """The users, sorted by whether they want the files that divide them most evenly."""
    wanted = problem.column_sizes
    dividing = np.argsort(-wanted * (len(problem.row_sizes) - wanted), kind="stable")[
        :_MOST_SORT_KEYS
    ]
    bit = np.zeros(len(wanted))
    bit[dividing] = 0.5 ** np.arange(len(dividing))
    keys = np.bincount(problem.users, bit[problem.files], len(problem.row_sizes))
    return np.argsort(-keys, kind="stable")


def places_in_order(problem: Problem, order: Array) -> Array:
    """Each user's place in this order, counting only those who want something."""
    order = order[problem.row_sizes[order] > 0]
    place = np.zeros(len(problem.row_sizes), np.int64)
    place[order] = np.arange(len(order))
    return place


def repeats(problem: Problem) -> Array:
    """For each user, the first one whose demand seems to be a multiple of its own.

    This is only a hint, from a hash. Every rank is still found by elimination.
    """
    first = np.arange(len(problem.row_sizes))
    users = np.flatnonzero(problem.row_sizes)
    for depth in _FIRST_WEIGHTS, problem.matrix.shape[1]:
        keys = _fingerprints(problem, users, np.minimum(problem.row_sizes[users], depth))
        if len(set(keys.tolist())) == len(users):
            return first
        _, start, kind, counts = np.unique(keys, True, True, True)
        repeated = counts[kind] > 1
        users, leaders = users[repeated], users[start[kind[repeated]]]
    first[users] = leaders
    return first


def looks_generic(problem: Problem) -> bool:
    """Whether the weights show no repeated lines or low rank that their zeros don't explain.

    All such matrices with the same zeros get plans of about the same rate.
    """
    if not problem.ordinary or (problem.field.order or _FEW_ELEMENTS) < _FEW_ELEMENTS:
        return False
    for view in problem, problem.transpose:
        first = repeats(view)
        if (view.row_sizes[first != np.arange(len(first))] > 1).any():
            return False
    users, files = (ceil_div(size, _SAMPLED_LINES) for size in problem.matrix.shape)
    if problem.full:
        sample = problem.matrix.data.reshape(problem.matrix.shape)[::users, ::files]
        return bool(ranks(problem.field, sample[None])[0] == min(sample.shape))
    sample = problem.matrix[::users, ::files].toarray()
    generic = np.where(sample != 0, np.random.default_rng(0).uniform(1, 2, sample.shape), 0)
    return bool(ranks(problem.field, sample[None])[0] >= np.linalg.matrix_rank(generic))


def _fingerprints(problem: Problem, users: Array, sizes: Array) -> Array:
    starts, user = problem.matrix.indptr[users], owners(sizes)
    entries = starts[user] + places(sizes)
    values, leads = problem.matrix.data[entries], problem.matrix.data[starts]
    if isinstance(problem.field, ExactField):
        bits = problem.field.multiply(values, problem.field.inverse(leads)[user])
    else:
        ratios = values / leads[user]
        fractions, exponents = np.frexp((ratios.real + np.pi * ratios.imag) * np.e)
        bits = (fractions * (1 << 30)).astype(np.int64) << 12 ^ exponents
    mixed = bits.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed += problem.files[entries].astype(np.uint64) * np.uint64(0xD1342543DE82EF95)
    mixed *= mixed >> np.uint64(29) | np.uint64(1)
    return np.add.reduceat(mixed, offsets(sizes)[:-1])
