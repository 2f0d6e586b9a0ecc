"""The form of an uncoded plan, which serves any weights that lie in the same places."""

from dataclasses import replace

import numpy as np

from codedcast.fields.base import Array
from codedcast.planning.factors import with_values
from codedcast.planning.plan import Plan
from codedcast.planning.problem import Problem

_ONE = -1


class Pattern:
    """Which weight of D each entry of C and A is, in a plan whose `plain` is true.

    A sum has its weights in A and a one in C. A raw output has them in C, and a one in A.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        heard, mixed = plan.listeners, plan.encoding
        listeners, terms = np.diff(heard.indptr), np.diff(mixed.indptr)
        user, file = heard.indices[heard.indptr[:-1]], mixed.indices[mixed.indptr[:-1]]
        self._of_mixed = _weight_numbers(plan.problem, np.repeat(user, terms), mixed.indices)
        self._of_mixed[np.repeat(listeners > 1, terms)] = _ONE
        self._in_order = np.array_equal(self._of_mixed, np.arange(plan.problem.matrix.nnz))
        self._of_heard = _weight_numbers(plan.problem, heard.indices, np.repeat(file, listeners))
        self._of_heard[np.repeat(listeners == 1, listeners)] = _ONE

    def fill(self, problem: Problem) -> Plan:
        """The same plan for a matrix with the same zeros, in any field."""
        plan, weights = self._plan, problem.matrix.data
        if self._in_order:  # Plain sums, whose A has the weights just as D has them.
            heard, mixed = np.ones(plan.rate, weights.dtype), weights
        else:
            values = np.append(weights, np.ones(1, weights.dtype))
            heard, mixed = values.take(self._of_heard), values.take(self._of_mixed)
        return plan.with_values(
            replace(problem, capacity=plan.capacity, fanout=plan.fanout),
            with_values(plan.listeners, heard),
            with_values(plan.encoding, mixed),
        )


def _weight_numbers(problem: Problem, users: Array, files: Array) -> Array:
    width = problem.matrix.shape[1]
    cells = users.astype(np.int64) * width + files
    if problem.full:
        return np.asarray(cells)
    return np.asarray((problem.users * width + problem.files).searchsorted(cells))
