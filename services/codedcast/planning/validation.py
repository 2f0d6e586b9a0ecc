"""Checks of a plan that comes from outside: from a file, or from a caller's own factors."""

import math

import numpy as np
from scipy.sparse import csr_array

from codedcast.errors import InputError
from codedcast.fields.base import Array, ExactField, Field
from codedcast.planning.factors import Factors, Lines, owners, places
from codedcast.planning.limits import Limits
from codedcast.planning.packing import union
from codedcast.planning.plan import CUSTOM, Plan
from codedcast.planning.problem import Problem

_TOLERANCE = 1e-11  # of a row of C·A − D, as a share of the row of |D|
_CANCELLED = 1e-12  # an entry of C·A that is this share of its terms stands for a zero


def check_limits(plan: Plan, server_of: Array | None = None) -> None:
    """Refuse the first transmission that breaks a limit, or with `server_of` the first server."""
    for lines, name, limit, line, does in (
        (plan.encoding, "capacity", plan.capacity, "row {} of A", "computes {} subfunctions"),
        (plan.listeners, "fanout", plan.fanout, "column {} of C", "reaches {} users"),
    ):
        sizes = np.diff((lines if server_of is None else union(lines, server_of)).indptr)
        if len(over := np.flatnonzero(sizes > limit)):
            who = (line if server_of is None else "server {}").format(over[0])
            raise InputError(
                f"{who} {does.format(sizes[over[0]])}, which exceeds the {name} of {limit}"
            )


def plan_of_factors(
    decoding: csr_array, encoding: csr_array, field: Field, limits: Limits, server_of: Array | None
) -> Plan:
    """The plan whose demands are C·A. A transmission that is empty or unheard is left out."""
    if decoding.shape[1] != encoding.shape[0]:
        raise InputError(
            f"C has {decoding.shape[1]} columns and A has {encoding.shape[0]} rows, but each must "
            "have one for every transmission"
        )
    decoding, encoding = (Problem.of(it, field, Limits()).matrix for it in (decoding, encoding))
    demands = _product(field, decoding, encoding)
    if not np.isfinite(demands.data).all():
        raise InputError("C·A overflows")
    problem = Problem.of(demands, field, limits)
    heard, mixed = Lines.of_rows(decoding.T.tocsr()), Lines.of_rows(encoding)
    sent = (heard.sizes > 0) & (mixed.sizes > 0)
    factors = Factors(heard, mixed, np.zeros(len(sent), np.int64))
    # The limits are checked before any transmission is dropped, to keep the caller's numbers.
    check_limits(whole := Plan(problem, CUSTOM, factors))
    if server_of is not None:
        check_limits(whole, server_of)
        server_of = np.unique(server_of[sent], return_inverse=True)[1]
    return Plan(problem, CUSTOM, factors.select(sent), server_of)


def checked_plan(plan: Plan, matrix: csr_array, field: Field) -> Plan:
    """The plan with these demands as its own. Raises InputError unless C·A gives them."""
    if plan.field != field.name:
        raise InputError(f"the plan is over {plan.field}, but the demands are over {field.name}")
    planned, wanted = plan.problem.matrix, Problem.of(matrix, field, Limits()).matrix
    if planned.shape != wanted.shape:
        shapes = [" × ".join(map(str, each.shape)) for each in (planned, wanted)]
        raise InputError(f"the plan is for {shapes[0]} demands, but these are {shapes[1]}")
    if plan.scheme != CUSTOM and len(rows := (planned != wanted).nonzero()[0]):
        raise InputError(f"the plan was made for other weights than row {rows[0]} of the demands")
    if len(rows := np.flatnonzero(_wrong_rows(plan.decoding, plan.encoding, wanted, field))):
        raise InputError(
            f"the plan's factors do not multiply to the demands: row {rows[0]} of C·A differs"
        )
    if plan.scheme != CUSTOM:
        return plan
    if wanted.dtype.kind != "c" and planned.dtype.kind == "c":
        raise InputError("the plan's factors are complex, but the demands are real")
    problem = Problem(wanted, field, plan.capacity, plan.fanout)
    return Plan(problem, CUSTOM, plan.factors, plan.server_of)


def _wrong_rows(
    decoding: csr_array, encoding: csr_array, demands: csr_array, field: Field
) -> Array:
    if not isinstance(field, ExactField):
        with np.errstate(all="ignore"):
            errors = abs(decoding @ encoding - demands).sum(axis=1)
            return np.asarray(~(errors <= (_TOLERANCE * abs(demands)).sum(axis=1)))

    def times(matrix: csr_array, vector: Array) -> Array:
        terms = field.multiply(matrix.data, vector[matrix.indices])
        return _add_runs(field, terms, np.diff(matrix.indptr))

    # Freivalds' test: a wrong row passes each fresh random vector with chance 1/q at most.
    trials = math.ceil(60 / math.log2(field.order))
    probes = np.random.default_rng().integers(field.order, size=(trials, demands.shape[1]))
    differ = [times(decoding, times(encoding, it)) != times(demands, it) for it in probes]
    return np.asarray(np.any(differ, axis=0))


def _product(field: Field, left: csr_array, right: csr_array) -> csr_array:
    shape = left.shape[0], right.shape[1]
    if isinstance(field, ExactField):
        paths = right[left.indices]
        entry = owners(np.diff(paths.indptr))
        cells = owners(np.diff(left.indptr))[entry] * shape[1] + paths.indices
        terms = field.multiply(left.data[entry], paths.data)[np.argsort(cells, kind="stable")]
        cells, counts = np.unique(cells, return_counts=True)
        product = csr_array((_add_runs(field, terms, counts), np.divmod(cells, shape[1])), shape)
    else:
        product = left @ right
        product = csr_array(product.multiply(abs(product) > _CANCELLED * abs(left) @ abs(right)))
    product.eliminate_zeros()
    return product.sorted_indices()


def _add_runs(field: ExactField, terms: Array, sizes: Array) -> Array:
    """The sum of each run of terms, found by adding them in pairs until one is left."""
    totals = np.zeros(len(sizes), np.int64)
    while sizes.max(initial=0) > 1:
        odd = places(sizes) % 2 == 1
        second = np.flatnonzero(odd)
        terms[second - 1] = field.add(terms[second - 1], terms[second])
        terms, sizes = terms[~odd], (sizes + 1) // 2
    totals[sizes > 0] = terms
    return totals
