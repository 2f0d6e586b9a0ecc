"""Plans that are kept for later jobs, and what earlier jobs have shown about their cost."""

import functools
import math
import threading
from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from cachetools import LRUCache
from scipy.sparse import csr_array

from codedcast.errors import InputError
from codedcast.fields import Array, Field
from codedcast.master.pool import Worker, link_rate
from codedcast.master.prepared import Prepared
from codedcast.planning import timing
from codedcast.planning.limits import Limits
from codedcast.planning.plan import Plan
from codedcast.planning.planner import plan_problem, replan
from codedcast.planning.problem import Problem
from codedcast.planning.structure import looks_generic
from codedcast.planning.validation import checked_plan
from codedcast.storage.plans import plan_from_bytes
from codedcast.wire import pb
from codedcast.wire.arrays import raw_bytes, unpack_matrix
from codedcast.wire.blobs import content_key
from codedcast.wire.packet import Buffer

T = TypeVar("T")
_MOST_KEPT, _MOST_WEIGHTS = 16, 4_000_000
_FEWEST_REUSED = 1_000  # A search among fewer weights takes a few milliseconds.
_KEPT_MEASUREMENTS = 1024


def checked_matrix(packed: pb.Matrix, files: int, field: Field, values: Buffer = b"") -> csr_array:
    """Weights from the wire, which may come from any program."""
    try:
        rows = data, indices, indptr, shape = unpack_matrix(packed, values)
        matrix = csr_array((field.weights(data), indices, indptr), shape)
        if not rows.is_full:
            matrix.check_format()
        ordered = rows.is_full or matrix.has_canonical_format
        valid = ordered and (data != 0).all() and shape[0] and shape[1] == files
    except (TypeError, ValueError) as error:
        raise InputError(f"the weights are not valid: {error}") from error
    if not valid:
        raise InputError(f"the weights are not a valid matrix for {files} files")
    return matrix


def _digest(values: Array) -> Hashable:
    return values.dtype.str, content_key(raw_bytes(values))


def _places(matrix: csr_array) -> Hashable:
    """Equal for matrices whose zeros are in the same places."""
    if matrix.nnz == math.prod(matrix.shape):
        return (matrix.shape,)
    return matrix.shape, _digest(matrix.indices), _digest(matrix.indptr)


class Measurement(NamedTuple):
    """What one evaluation of a function has cost."""

    evaluation_seconds: float | None = None
    vector_bytes: int | None = None


class PlanCache:
    """Recent jobs' plans and measurements. The master owns it, and any thread may use it."""

    def __init__(self) -> None:
        self.measurements: LRUCache[Hashable, Measurement] = LRUCache(_KEPT_MEASUREMENTS)
        self._kept: LRUCache[Hashable, tuple[Any, int]] = LRUCache(_MOST_WEIGHTS, itemgetter(1))
        self._lock = threading.Lock()

    def _get(self, key: Hashable, demands: csr_array, make: Callable[[], T]) -> T:
        with self._lock:
            kept = self._kept.get(key)
        found: T = kept[0] if kept else make()
        if not kept and 2 * demands.nnz <= _MOST_WEIGHTS:
            with self._lock:
                self._kept[key] = found, max(demands.nnz, _MOST_WEIGHTS // _MOST_KEPT)
        return found

    def made(
        self, demands: csr_array, field: Field, how: Hashable, make: Callable[[], Plan]
    ) -> Prepared:
        """The plan for these very weights. `how` tells `make` from other ways to plan them."""
        key = _places(demands), _digest(demands.data), field.name, how
        return self._get(key, demands, lambda: Prepared(make(), demands, field))

    def saved(self, demands: csr_array, field: Field, data: bytes) -> Prepared:
        """The caller's own plan, checked against the demands."""

        def load() -> Plan:
            return checked_plan(plan_from_bytes(data), demands, field)

        return self.made(demands, field, content_key(data), load)

    def _of_pattern(
        self, problem: Problem, demands: csr_array, how: Hashable, make: Callable[[], Plan]
    ) -> Prepared:
        """The first plan that was made for weights in these places, refilled if it is plain."""
        key = _places(problem.matrix), how
        first = self._get(key, demands, lambda: Prepared(make(), demands, problem.field))
        if first.demands is demands or not first.plan.plain:
            return first
        return first.refilled(problem, demands)

    def limited(self, demands: csr_array, field: Field, limits: Limits, scheme: str) -> Prepared:
        """The plan under these limits. Rounds with fresh weights reuse the first round's search."""
        problem, how = Problem.of(demands, field, limits), (field.name, limits, scheme)

        def search() -> Plan:
            return plan_problem(problem, scheme, limits.servers)

        if problem.matrix.nnz < _FEWEST_REUSED or not looks_generic(problem):
            return self.made(demands, field, how, search)
        first = self._of_pattern(problem, demands, how, search)
        if first.demands is demands:
            return first
        return self.made(
            demands, field, how, lambda: replan(problem, first.plan, scheme, limits.servers)
        )

    def fastest(
        self, demands: csr_array, field: Field, costs: timing.Costs
    ) -> tuple[Prepared, str]:
        """The plan that should finish first, and why."""
        grid = self._get(_places(demands), demands, lambda: timing.Grid(demands))
        choice = timing.choose(grid, costs)
        build = functools.partial(timing.build, demands, field, choice)
        if choice.scheme == "nullspace":
            return self.made(demands, field, choice, build), choice.reason
        problem = Problem.of(demands, field, Limits())
        return self._of_pattern(problem, demands, choice, build), choice.reason

    def costs(
        self, work: Hashable, workers: Sequence[Worker], delivery_rate: float, *, one_receiver: bool
    ) -> timing.Costs:
        return timing.Costs(
            len(workers),
            *self.measurements.get(work, Measurement()),
            link_rate=link_rate(workers),
            delivery_rate=delivery_rate,
            copies_per_user=not one_receiver,
        )
