"""A plan made ready to run: cut into workers' shares, with the checks that its results need."""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields import INTEGERS, REAL, Array, Field
from codedcast.planning import checks
from codedcast.planning.plan import Plan
from codedcast.runtime.machine import Recent
from codedcast.wire.arrays import Rows, dense_rows


class Share(NamedTuple):
    """Transmissions for one worker."""

    transmissions: Array
    files: Array
    weights: Rows
    """Files × transmissions."""


def numbered(demands: csr_array) -> csr_array:
    """Each weight is replaced by its number. They begin at 2, since a plan adds ones of its own."""
    return csr_array(
        (np.arange(2, demands.nnz + 2), demands.indices, demands.indptr), demands.shape
    )


class Prepared:
    """The values in `plan` may be only the numbers of weights, so ask the methods for them."""

    def __init__(self, plan: Plan, demands: csr_array, field: Field) -> None:
        self.plan, self.demands, self.field = plan, demands, field
        self._divisions: Recent[tuple[int, int], list[Share]] = Recent(2)
        self._is_plain = plan.scheme in ("unicast", "broadcast", "covered") and plan.uncoded
        coded_floats = field is REAL and not self._is_plain
        self._bound = checks.RoundingBound(plan, demands) if coded_floats else None
        self._by_number: Array | None = None

    def weighted(self, demands: csr_array, field: Field) -> Self:
        """An uncoded plan for `numbered(demands)` serves any weights that lie in those places."""
        twin, weights = copy.copy(self), field.coefficients(demands.data)
        twin.demands, twin.field = demands, field
        twin._by_number = np.concatenate([np.arange(2, dtype=weights.dtype), weights])
        return twin

    def _filled(self, matrix: Rows | csr_array) -> Rows:
        data = matrix.data if self._by_number is None else self._by_number.take(matrix.data)
        return Rows(data, matrix.indices, matrix.indptr, matrix.shape)

    @property
    def needs_checks(self) -> bool:
        """Whether `unsound` or `overflowing` depends on the outputs."""
        return self.field is INTEGERS or not self._is_plain

    def decoding(self, users: Array) -> tuple[Array, Rows]:
        """The transmissions that these users hear, and the weights to add them with."""
        if len(users) == self.demands.shape[0]:
            return np.arange(self.plan.rate), self._filled(self.plan.listeners)
        whole = self.plan.decoding
        if len(users) == 1:  # A job may have thousands of these, and SciPy is slow to slice.
            own = slice(*whole.indptr[users[0] : users[0] + 2])
            return whole.indices[own], self._filled(dense_rows(whole.data[own, None]))
        heard = np.unique(whole[users].indices)
        return heard, self._filled(whole[users][:, heard].T.tocsr())

    def shares(self, workers: int, split: int = 1) -> list[Share]:
        """Neighbouring servers share a worker, or each is `split` among several."""
        if (known := self._divisions.get((workers, split))) is None:
            known = [self._cut(rows) for rows in self._divide(workers, split)]
            self._divisions[workers, split] = known
        return [share._replace(weights=self._filled(share.weights)) for share in known]

    def share(self, transmissions: Array) -> Share:
        share = self._cut(transmissions)
        return share._replace(weights=self._filled(share.weights))

    def _divide(self, workers: int, split: int) -> list[Array]:
        server_of = self.plan.server_of
        sizes = np.bincount(server_of)
        starts = np.cumsum(sizes) - sizes
        if len(sizes) > workers:
            worker_of = starts * workers // len(server_of)
            starts = starts[np.flatnonzero(np.diff(worker_of, prepend=-1))]
        runs = np.split(np.argsort(server_of, kind="stable"), starts[1:])
        return [part for run in runs for part in np.array_split(run, split) if len(part)]

    def _cut(self, transmissions: Array) -> Share:
        mixes = self.plan.encoding[transmissions]
        first = mixes.indices[: mixes.indptr[1]]
        even = (np.diff(mixes.indptr) == len(first)).all()
        if even and (mixes.indices.reshape(-1, len(first)) == first).all():
            return Share(transmissions, first, dense_rows(mixes.data.reshape(-1, len(first)).T))
        # Files come in the order of their first use, so that few mixes are open at once.
        entries, places = np.empty(mixes.shape[1], np.intp), np.arange(mixes.nnz)
        entries[mixes.indices[::-1]] = places[::-1]
        files = mixes.indices[entries[mixes.indices] == places]
        entries[files] = np.arange(len(files))
        shape = len(transmissions), len(files)
        weights = csr_array((mixes.data, entries[mixes.indices], mixes.indptr), shape).tocsc()
        return Share(
            transmissions, files, Rows(weights.data, weights.indices, weights.indptr, shape[::-1])
        )

    @functools.cached_property
    def precisions(self) -> Array:
        """How coarsely each transmission of a coded plan may be rounded, at a tolerance of 1."""
        return checks.precisions(self.plan)

    def unsound(
        self,
        peaks: Array,
        unsteady: Array,
        dtypes: Callable[[], list[np.dtype[Any]]],
        tolerance: float,
        errors: Array | None,
    ) -> Array:
        """The users whose coded sums can't be trusted. `dtypes` gives those of the leaves."""
        users = np.zeros(self.demands.shape[0], bool)
        if not self._is_plain and unsteady.any():
            users |= checks.hears_twice(self.plan, np.flatnonzero(unsteady))
        if self._bound:
            users |= self._bound.at_risk(peaks, dtypes(), tolerance, errors)
        return users

    def overflowing(self, peaks: Array) -> Array:
        if self.field is INTEGERS:
            return checks.may_overflow(self.demands, peaks)
        return np.zeros(self.demands.shape[0], bool)
