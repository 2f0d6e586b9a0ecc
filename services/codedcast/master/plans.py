"""Plans that are kept for later jobs, and what earlier jobs have shown about their cost."""

import math
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from scipy.sparse import csr_array

from codedcast.errors import InputError
from codedcast.fields import REAL, Array, Field
from codedcast.master.pool import Worker, link_rate
from codedcast.master.prepared import Prepared, numbered
from codedcast.planning import timing
from codedcast.planning.plan import Plan
from codedcast.runtime.machine import Recent
from codedcast.wire import pb
from codedcast.wire.arrays import raw_bytes, unpack_matrix
from codedcast.wire.blobs import content_key
from codedcast.wire.packet import Buffer

T = TypeVar("T")
_MOST_KEPT, _MOST_KEPT_WEIGHTS = 16, 4_000_000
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
    evaluation_seconds: float | None = None
    vector_bytes: int | None = None


class Plans:
    """Safe to use aside."""

    def __init__(self) -> None:
        self.measurements: Recent[Hashable, Measurement] = Recent(_KEPT_MEASUREMENTS)
        self._kept: Recent[Hashable, tuple[Any, int]] = Recent(_MOST_KEPT)
        self._lock = threading.Lock()

    def _get(self, key: Hashable, demands: csr_array, make: Callable[[], T]) -> T:
        kept = self._kept.get(key)
        found: T = kept[0] if kept else make()
        if 2 * demands.nnz <= _MOST_KEPT_WEIGHTS:
            with self._lock:
                self._kept[key] = found, demands.nnz
                while sum(weights for _, weights in self._kept.values()) > _MOST_KEPT_WEIGHTS:
                    del self._kept[next(iter(self._kept))]
        return found

    def made(
        self, demands: csr_array, field: Field, how: Hashable, make: Callable[[], Plan]
    ) -> Prepared:
        """`how` tells `make` from other ways to plan these demands."""
        key = _places(demands), _digest(demands.data), field.name, how
        return self._get(key, demands, lambda: Prepared(make(), demands, field))

    def fastest(
        self, demands: csr_array, field: Field, costs: timing.Costs
    ) -> tuple[Prepared, str]:
        """The plan that should finish first, and why."""
        places = _places(demands)
        choice = timing.choose(self._get(places, demands, lambda: timing.Grid(demands)), costs)
        if choice.scheme == "nullspace":
            coded = self.made(demands, field, choice, lambda: timing.build(demands, field, choice))
            return coded, choice.reason

        def prepare() -> Prepared:
            numbers = numbered(demands)
            return Prepared(timing.build(numbers, REAL, choice), numbers, REAL)

        return self._get((places, choice), demands, prepare).weighted(demands, field), choice.reason

    def costs(
        self, work: Hashable, workers: Sequence[Worker], delivery_rate: float, *, hosted: bool
    ) -> timing.Costs:
        return timing.Costs(
            len(workers),
            *self.measurements.get(work, Measurement()),
            link_rate=link_rate(workers),
            delivery_rate=delivery_rate,
            copies_per_user=not hosted,
        )
