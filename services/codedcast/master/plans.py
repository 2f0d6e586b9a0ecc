"""Plans made ready to run, and what earlier jobs have shown about their cost."""

import math
import statistics
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from codedcast.errors import InputError
from codedcast.fields import INTEGERS, REAL, Array, Field
from codedcast.master.pool import Worker
from codedcast.node.machine import Recent
from codedcast.planning import checks
from codedcast.planning.plan import Plan
from codedcast.planning.timing import Costs
from codedcast.wire import pb
from codedcast.wire.arrays import pack_dense, pack_matrix, unpack_matrix

_KEPT_PLANS = 8
_LARGEST_KEPT = 2_000_000
_KEPT_MEASUREMENTS = 1024


def checked_matrix(packed: pb.Matrix, files: int, field: Field) -> csr_array:
    """Weights from the wire, which may come from any program."""
    try:
        data, indices, indptr, shape = unpack_matrix(packed)
        matrix = csr_array((field.weights(data), indices, indptr), shape)
        if len(data) != math.prod(shape):
            matrix.check_format()
        valid = matrix.has_canonical_format and data.all() and shape[0] and shape[1] == files
    except (TypeError, ValueError) as error:
        raise InputError(f"the weights are not valid: {error}") from error
    if not valid:
        raise InputError(f"the weights are not a valid matrix for {files} files")
    return matrix


class Share(NamedTuple):
    """Transmissions for one worker."""

    transmissions: Array
    files: Array
    weights: pb.Matrix


class Prepared:
    def __init__(self, plan: Plan, demands: csr_array, field: Field) -> None:
        self.plan, self.demands, self.field = plan, demands, field
        self._divisions: Recent[tuple[int, int], list[Share]] = Recent(2)
        self._is_plain = plan.scheme in ("unicast", "broadcast") and plan.uncoded
        coded_floats = field is REAL and not self._is_plain
        self._bound = checks.RoundingBound(plan, demands) if coded_floats else None

    @cached_property
    def listeners(self) -> pb.Matrix:
        return pack_matrix(self.plan.listeners)

    def shares(self, workers: int, split: int = 1) -> list[Share]:
        """Neighbouring servers share a worker, or each is `split` among several."""
        if (known := self._divisions.get((workers, split))) is None:
            known = [self.share(rows) for rows in self._divide(workers, split)]
            self._divisions[workers, split] = known
        return known

    def _divide(self, workers: int, split: int) -> list[Array]:
        server_of = self.plan.server_of
        sizes = np.bincount(server_of)
        starts = np.cumsum(sizes) - sizes
        if len(sizes) > workers:
            worker_of = starts * workers // len(server_of)
            starts = starts[np.flatnonzero(np.diff(worker_of, prepend=-1))]
        runs = np.split(np.argsort(server_of, kind="stable"), starts[1:])
        return [part for run in runs for part in np.array_split(run, split) if len(part)]

    def share(self, transmissions: Array) -> Share:
        mixes = self.plan.encoding[transmissions]
        first = mixes.indices[: mixes.indptr[1]]
        even = (np.diff(mixes.indptr) == len(first)).all()
        if even and (mixes.indices.reshape(-1, len(first)) == first).all():
            return Share(transmissions, first, pack_dense(mixes.data.reshape(-1, len(first)).T))
        # Files come in the order of their first use, so that few mixes are open at once.
        entries, places = np.empty(mixes.shape[1], np.intp), np.arange(mixes.nnz)
        entries[mixes.indices[::-1]] = places[::-1]
        files = mixes.indices[entries[mixes.indices] == places]
        entries[files] = np.arange(len(files))
        shape = len(transmissions), len(files)
        weights = csr_array((mixes.data, entries[mixes.indices], mixes.indptr), shape).tocsc()
        return Share(transmissions, files, pack_matrix(weights.T))

    def unsound(self, peaks: Array, unsteady: Array, dtype: str) -> Array:
        """The users whose coded sums can't be trusted."""
        users = np.zeros(self.demands.shape[0], bool)
        if not self._is_plain and unsteady.any():
            users |= checks.hears_twice(self.plan, np.flatnonzero(unsteady))
        if self._bound:
            users |= self._bound.at_risk(peaks, np.dtype(dtype))
        return users

    def overflowing(self, peaks: Array) -> Array:
        if self.field is INTEGERS:
            return checks.may_overflow(self.demands, peaks)
        return np.zeros(self.demands.shape[0], bool)


class Measurement(NamedTuple):
    evaluation_seconds: float | None = None
    vector_bytes: int | None = None


class Plans:
    def __init__(self) -> None:
        self.measurements: Recent[Hashable, Measurement] = Recent(_KEPT_MEASUREMENTS)
        self._prepared: Recent[Hashable, Prepared] = Recent(_KEPT_PLANS)
        self._lock = threading.Lock()

    def get(self, key: Hashable, prepare: Callable[[], Prepared]) -> Prepared:
        """Safe to call aside."""
        prepared = self._prepared.get(key) or prepare()
        if prepared.demands.nnz <= _LARGEST_KEPT:
            with self._lock:
                self._prepared[key] = prepared
        return prepared

    def costs(
        self, work: Hashable, workers: Sequence[Worker], delivery_rate: float, *, hosted: bool
    ) -> Costs:
        rates = [it.heartbeat.link_rate for it in workers if it.heartbeat.link_rate]
        return Costs(
            len(workers),
            *self.measurements.get(work, Measurement()),
            link_rate=statistics.median(rates) if rates else None,
            delivery_rate=delivery_rate,
            copies_per_user=not hosted,
        )
