"""Choose the holder that sends each weight, so that few uncoded transmissions are needed.

For one user with no capacity this is set cover. It is solved exactly where the files fall into
few classes, and greedily otherwise.
"""

import numpy as np
from scipy.sparse import block_array, csr_array, diags_array

from codedcast.fields.base import Array
from codedcast.planning.cancellation import check_cancelled
from codedcast.planning.factors import occurrences, offsets, owners
from codedcast.planning.packing import equal_rows
from codedcast.planning.problem import Problem

RAW = -1
"""In place of a worker: the weight's file is broadcast as it is, by any of its holders."""

_MOST_VARIABLES = 4000
_SOLVER_LIMITS = {"node_limit": 500, "time_limit": 5.0}


def greedy_senders(problem: Problem, holders: csr_array) -> Array:
    """The worker of each non-zero: each user keeps taking the one that holds most of its rest."""
    sender = np.full(problem.matrix.nnz, RAW)
    counted = holders.astype(np.int32)
    while len(left := np.flatnonzero(sender == RAW)):
        check_cancelled()
        users, files = problem.users[left], problem.files[left]
        wanted = csr_array((np.ones(len(left), np.int32), (users, files)), problem.matrix.shape)
        best = np.asarray((wanted @ counted).argmax(axis=1))[users]
        sender[left] = np.where(holders[files, best], best, RAW)
    return sender


def optimal_senders(problem: Problem, holders: csr_array) -> Array | None:
    """The worker of each non-zero, or RAW, from an integer programme. None if that is too large.

    Users who want the same files form a class, and so do files with the same users and holders.
    """
    by_file = problem.transpose.matrix
    wanting = np.flatnonzero(problem.row_sizes)
    _, first_user, user_class, users = np.unique(
        equal_rows(problem.matrix[wanting]), True, True, True
    )
    _, first_file, file_class, files = np.unique(
        equal_rows(by_file) * by_file.shape[0] + equal_rows(holders), True, True, True
    )
    # A need is a class of users with a class of files, and an offer is a need with a holder.
    need_user, need_file = (
        problem.matrix[wanting[first_user]][:, first_file].sorted_indices().nonzero()
    )
    held = holders[first_file[need_file]]
    if held.nnz > _MOST_VARIABLES:
        return None
    need = owners(np.diff(held.indptr))
    pairs, pair = np.unique(need_user[need] * held.shape[1] + held.indices, return_inverse=True)
    raw_cost = -(-problem.column_sizes[first_file] // problem.fanout)
    cost = np.concatenate([np.zeros(len(need)), users[pairs // held.shape[1]], raw_cost])
    solution = _solve(cost, need, pair, need_file, files, problem.capacity)
    if solution is None:
        return None

    # Within a class, the raw files come first, and the offers share out the others in order.
    taken, raw = solution[: len(need)], solution[-len(files) :]
    entry_user = user_class[np.searchsorted(wanting, problem.users)]
    entry_file = file_class[problem.files]
    entry_need = np.searchsorted(
        need_user.astype(np.int64) * len(files) + need_file, entry_user * len(files) + entry_file
    )
    place = occurrences(file_class)[problem.files] - raw[entry_file]
    starts = offsets(taken)
    offer = starts.searchsorted(starts[held.indptr[entry_need]] + place, "right") - 1
    return np.where(place < 0, RAW, held.indices[offer.clip(0, len(need) - 1)])


def _solve(
    cost: Array, need: Array, pair: Array, need_file: Array, files: Array, capacity: int
) -> Array | None:
    """The files of each offer, the sums of each pair of users and worker, and the raw files."""
    from scipy.optimize import LinearConstraint, milp

    offers, pairs, wanted = len(need), int(pair.max()) + 1, files[need_file]
    per_sum = diags_array(np.minimum(wanted[need], capacity).astype(float))
    rows = [
        [_one_hot(need, len(wanted)).T, None, _one_hot(need_file, len(files))],
        [_one_hot(pair, pairs).T, diags_array(np.full(pairs, -float(capacity))), None],
        [diags_array(np.ones(offers)), -per_sum @ _one_hot(pair, pairs), None],
    ]
    # Every need is met in full, and an offer's files fit the sums that its pair pays for.
    lower = np.append(wanted, np.full(pairs + offers, -np.inf))
    upper = np.append(wanted, np.zeros(pairs + offers))
    rules = LinearConstraint(block_array(rows), lower, upper)
    # With any variable left continuous, HiGHS sometimes prints a debugging line to standard output.
    whole = np.ones(len(cost))
    found = milp(cost, integrality=whole, constraints=rules, options=dict(_SOLVER_LIMITS)).x
    return None if found is None else np.asarray(found.round(), np.int64)


def _one_hot(labels: Array, count: int) -> csr_array:
    rows = len(labels)
    return csr_array((np.ones(rows), labels, np.arange(rows + 1)), (rows, count))


def deal(holders: csr_array) -> Array:
    """One holder for each file. Files with the same holders are shared among them evenly."""
    kind, sizes = equal_rows(holders), np.diff(holders.indptr)
    return np.asarray(holders.indices[holders.indptr[:-1] + (occurrences(kind) + kind) % sizes])
