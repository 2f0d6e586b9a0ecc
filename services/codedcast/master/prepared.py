"""A plan made ready to run: cut into workers' shares, with the checks that its results need."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields import INTEGERS, REAL, Array, Field
from codedcast.planning import checks
from codedcast.planning.factors import offsets
from codedcast.planning.pattern import Pattern
from codedcast.planning.plan import Plan
from codedcast.planning.problem import Problem
from codedcast.wire.arrays import Rows, dense_rows, ranges


class Share(NamedTuple):
    """Transmissions for one worker."""

    transmissions: Array
    files: Array
    weights: Rows
    """Files × transmissions."""


class _Outline(NamedTuple):
    """A share without its values. It fits every plan of one pattern."""

    transmissions: Array
    files: Array
    entries: Array
    """Where each of the share's weights lies among the non-zeros of A."""
    indices: Array
    indptr: Array

    def filled(self, plan: Plan) -> Share:
        values = plan.encoding.data.take(self.entries)
        shape = len(self.files), len(self.transmissions)
        return Share(self.transmissions, self.files, Rows(values, self.indices, self.indptr, shape))


class Prepared:
    """A plan with its demands. The plan cache and any attempts that run it share one of these."""

    def __init__(self, plan: Plan, demands: csr_array, field: Field) -> None:
        self.plan, self.demands, self.field = plan, demands, field
        self._outlines: dict[tuple[int, int], list[_Outline]] = {}
        coded_floats = field is REAL and not plan.plain
        self._bound = checks.RoundingBound(plan, demands) if coded_floats else None

    @cached_property
    def _pattern(self) -> Pattern:
        return Pattern(self.plan)

    def refilled(self, problem: Problem, demands: csr_array) -> "Prepared":
        """This plain plan, for other weights that lie in the same places."""
        twin = Prepared(self._pattern.fill(problem), demands, problem.field)
        twin._outlines = self._outlines
        return twin

    @property
    def needs_checks(self) -> bool:
        """Whether `unsound` or `overflowing` depends on the outputs."""
        return self.field is INTEGERS or not self.plan.plain

    @property
    def is_coded_over_reals(self) -> bool:
        return self._bound is not None

    def decoding(self, users: Array) -> tuple[Array, Rows | csr_array]:
        """The transmissions that these users hear, and the weights to add them with."""
        if len(users) == self.demands.shape[0]:
            return np.arange(self.plan.rate), self.plan.listeners
        whole = self.plan.decoding
        if len(users) == 1:  # A job may have thousands of these, and SciPy is slow to slice.
            own = slice(*whole.indptr[users[0] : users[0] + 2])
            return whole.indices[own], dense_rows(whole.data[own, None])
        heard = np.unique(whole[users].indices)
        return heard, whole[users][:, heard].T.tocsr()

    def shares(self, workers: int, split: int = 1) -> list[Share]:
        """Neighbouring servers share a worker, or each is `split` among several."""
        outlines = self._outlines.get((workers, split))
        if outlines is None:
            outlines = [self._outline(rows) for rows in self._divide(workers, split)]
            self._outlines.clear()
            self._outlines[workers, split] = outlines
        return [outline.filled(self.plan) for outline in outlines]

    def share(self, transmissions: Array) -> Share:
        return self._outline(transmissions).filled(self.plan)

    def _divide(self, workers: int, split: int) -> list[Array]:
        server_of = self.plan.server_of
        sizes = np.bincount(server_of)
        starts = np.cumsum(sizes) - sizes
        if len(sizes) > workers:
            worker_of = starts * workers // len(server_of)
            starts = starts[np.flatnonzero(np.diff(worker_of, prepend=-1))]
        runs = np.split(np.argsort(server_of, kind="stable"), starts[1:])
        return [part for run in runs for part in np.array_split(run, split) if len(part)]

    def _outline(self, transmissions: Array) -> _Outline:
        encoding = self.plan.encoding
        starts = encoding.indptr[transmissions]
        sizes = encoding.indptr[transmissions + 1] - starts
        entries = ranges(starts, sizes)
        mixed = encoding.indices[entries]
        files = mixed[: sizes[0]]
        if (sizes == len(files)).all() and (mixed.reshape(-1, len(files)) == files).all():
            return _Outline(
                transmissions, files, *dense_rows(entries.reshape(len(sizes), -1).T)[:3]
            )
        # Files come in the order of their first use, so that few mixes are open at once.
        place, uses = np.empty(encoding.shape[1], np.intp), np.arange(len(mixed))
        place[mixed[::-1]] = uses[::-1]
        files = mixed[place[mixed] == uses]
        place[files] = np.arange(len(files))
        by_file = csr_array(
            (entries, place[mixed], offsets(sizes)), (len(sizes), len(files))
        ).tocsc()
        return _Outline(transmissions, files, by_file.data, by_file.indices, by_file.indptr)

    @cached_property
    def precisions(self) -> Array:
        """How coarsely each transmission of a coded plan may be rounded, at a tolerance of 1."""
        return checks.precisions(self.plan)

    def unsound(
        self,
        peaks: Array,
        dtypes: Callable[[], list[np.dtype[Any]]],
        tolerance: Array | float,
        errors: Array | None,
    ) -> Array:
        """The users whose coded sums can't be trusted. `dtypes` gives those of the leaves."""
        if self._bound:
            return self._bound.at_risk(peaks, dtypes(), tolerance, errors)
        return np.zeros(self.demands.shape[0], bool)

    def overflowing(self, peaks: Array) -> Array:
        if self.field is INTEGERS:
            return checks.may_overflow(self.demands, peaks)
        return np.zeros(self.demands.shape[0], bool)
