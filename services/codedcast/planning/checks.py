"""Which users can trust what they decode, given what the workers saw of the outputs."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields import ROUNDING_DEPTH, Array, finishing_error, promised_error
from codedcast.planning.factors import with_values
from codedcast.planning.plan import Plan

# Sums modulo 2^61 − 1 are read as signed. The margin covers the rounding of the bound itself.
INTEGER_RANGE = 2.0**60 * (1 - 1e-6)
_DENSE_SPEED_UP = 20
_DOUBLE_ROUNDING = 2.0**-53
_LONG_ROUNDING = float(np.finfo(np.longdouble).eps) / 2 / _DOUBLE_ROUNDING
# A mix on a grid is also rounded in counting its steps, in its dither, and in multiplying by them.
_GRID_ROUNDINGS = 8


def magnitudes(matrix: csr_array) -> csr_array:
    values = matrix.data.astype(np.result_type(matrix.dtype, np.float64), copy=False)
    return with_values(matrix, np.abs(values))


def may_overflow(demands: csr_array, peaks: Array) -> Array:
    """The users whose integer sums might wrap, given the files × leaves `peaks`."""
    return np.asarray(magnitudes(demands) @ peaks.max(axis=1) >= INTEGER_RANGE)


def precisions(plan: Plan) -> Array:
    """The error that each transmission may have, if the tolerance and all peaks are 1.

    In one tile, a user's error is at most Σ|C| times that, and may be Σ|D|. Tiles are taken one
    by one, so that the choice still holds when their files differ in size.
    """
    heard = plan.decoding.tocoo()
    piece = np.where(plan.piece_of < 0, -1 - np.arange(plan.rate), plan.piece_of)
    _, piece = np.unique(piece, return_inverse=True)
    pairs, pair = np.unique(heard.row * np.int64(plan.rate) + piece[heard.col], return_inverse=True)
    in_pieces = csr_array((heard.data, (pair, heard.col)), shape=(len(pairs), plan.rate))
    wanted = magnitudes(csr_array(in_pieces @ plan.encoding)).sum(axis=1)
    # Where terms cancel between tiles, the tiles together seem to allow more than the user does.
    user = pairs // plan.rate
    allowed = magnitudes(plan.problem.matrix).sum(axis=1)[user]
    claimed = np.bincount(user, wanted)[user]
    wanted = wanted * np.divide(allowed, claimed, out=np.ones(len(user)), where=claimed > allowed)
    least = np.full(plan.rate, np.inf)
    np.minimum.at(least, heard.col, (wanted / magnitudes(in_pieces).sum(axis=1))[pair])
    return least


class _Paths(NamedTuple):
    """The magnitudes of a factorisation's matrices, which are all dense or all sparse."""

    decoding: Any
    encoding: Any
    demands: Any
    residual: Any
    roundings: Array
    """For each user, the most times that one of its terms is rounded."""


class _Promise:
    """Bounds each user's error by (c·eps·|C||A| + |CA − D|)·max|f| + |C|·errors, leaf by leaf.

    A part of the promise is left over, by which the receiver may move the finished sum.
    """

    def __init__(self, dtypes: list[np.dtype[Any]], tolerance: Array | float) -> None:
        numbers = list(map(np.finfo, dtypes))
        self._eps, self._largest, self._smallest = (
            np.array([float(getattr(number, name)) for number in numbers])
            for name in ("eps", "max", "smallest_subnormal")
        )
        # A complex product rounds up to √8 times as much as a real one.
        self._rounding = _DOUBLE_ROUNDING * np.array([3 if it.kind == "c" else 1 for it in dtypes])
        shares = np.maximum(tolerance, list(map(promised_error, dtypes)))
        # A leaf is rounded to its own dtype once in each mix, and once as a result.
        self._narrowing = self._eps / 2 * 1.01
        as_result = self._narrowing * (1 + shares)
        self._shares = shares - as_result - list(map(finishing_error, dtypes))

    @np.errstate(all="ignore")
    def slack(self, paths: _Paths, peaks: Array, errors: Array | None = None) -> Array:
        """Users × leaves: the error allowed, less the bound. NaN where there is no bound."""
        rounding = paths.roundings[:, None] * self._rounding + self._narrowing
        mixes = paths.encoding @ peaks
        mixes[mixes > self._largest / 2] = np.inf
        sent = (mixes > 0) * (self._smallest * ROUNDING_DEPTH)
        if errors is not None:
            mixes, sent = mixes + errors, sent + errors
        sums = paths.decoding @ mixes
        error = rounding * sums + paths.residual @ peaks + paths.decoding @ sent
        slack = self._shares * (paths.demands @ peaks) - error
        return np.where(sums < self._largest / 2, slack, np.nan)


def _roundings(mixed: int, heard: Array, copies: int) -> Array:
    """A term is rounded in its mix, in its user's sum, and in working out the residual."""
    in_sums = min(mixed, ROUNDING_DEPTH) + np.minimum(heard, ROUNDING_DEPTH)
    return np.asarray(in_sums + np.minimum(heard, copies) + 8)


def _residual(plan: Plan, demands: csr_array) -> csr_array:
    """C·A − D. For large tiles of a full matrix, a dense product is several times quicker."""
    users, files = demands.shape
    paths = int(np.diff(plan.listeners.indptr).astype(np.int64) @ np.diff(plan.encoding.indptr))
    if plan.problem.full and users * files * plan.rate <= _DENSE_SPEED_UP * paths:
        product = plan.listeners.toarray().T @ plan.encoding.toarray()
        return with_values(demands, product.ravel() - demands.data)
    return csr_array(plan.decoding @ plan.encoding - demands)


class RoundingBound:
    """The bound of one whole plan. It depends only on the plan, so jobs share it."""

    def __init__(self, plan: Plan, demands: csr_array) -> None:
        residual = _residual(plan, demands)
        mixed = np.diff(plan.encoding.indptr).max(initial=0)
        copies = np.bincount(plan.encoding.indices, minlength=1).max()
        self._factors = plan.decoding, plan.encoding, demands
        self._counts = int(mixed), int(copies)
        self._paths = _Paths(
            magnitudes(plan.decoding),
            magnitudes(plan.encoding),
            magnitudes(demands),
            magnitudes(residual),
            _roundings(mixed, np.diff(plan.decoding.indptr), copies),
        )

    def at_risk(
        self,
        peaks: Array,
        dtypes: list[np.dtype[Any]],
        tolerance: Array | float = 0,
        errors: Array | None = None,
    ) -> Array:
        """The users for whom the promised error can't be shown. A NaN shows nothing.

        `peaks` is files × leaves. `errors` is transmissions × leaves, from rounding to a grid.
        """
        promise, more = _Promise(dtypes, tolerance), 0 if errors is None else _GRID_ROUNDINGS

        def fails(paths: _Paths) -> Array:
            paths = paths._replace(roundings=paths.roundings + more)
            return np.asarray(~(promise.slack(paths, peaks, errors) >= 0).all(axis=1))

        failing = fails(self._paths)
        if failing.any():
            # A closer bound is slow, so it is tried only for users who have missed narrowly.
            halved = self._paths._replace(roundings=self._paths.roundings // 2)
            if len(users := np.flatnonzero(failing & ~fails(halved))):
                failing[users] = fails(self._closer_paths(users))
        return failing

    def _closer_paths(self, users: Array) -> _Paths:
        """Those of some users, with the residual worked out in more than double precision."""
        (decoding, encoding, demands), (mixed, copies) = self._factors, self._counts
        decoding, demands = decoding[users], demands[users]
        wide = np.promote_types(decoding.dtype, np.longdouble)
        residual = abs(decoding.astype(wide) @ encoding - demands).astype(np.float64)
        roundings = _roundings(mixed, np.diff(decoding.indptr), math.ceil(copies * _LONG_ROUNDING))
        return _Paths(
            magnitudes(decoding), self._paths.encoding, magnitudes(demands), residual, roundings
        )


class CodeBound:
    """The bound of one dense part of D, for whichever mixes deliver it in one attempt."""

    def __init__(
        self,
        demands: Array,
        peaks: Array,
        dtypes: list[np.dtype[Any]],
        tolerance: Array | float,
        others: int,
    ) -> None:
        """A user's sum may also have `others` terms, from the other parts of D."""
        self._demands, self._peaks, self._promise = demands, peaks, _Promise(dtypes, tolerance)
        self._more_roundings = min(others, ROUNDING_DEPTH) + _GRID_ROUNDINGS * np.any(tolerance)

    def slack(self, decoding: Array, mixes: Array) -> Array:
        """Users × leaves: the error that is left for rounding to a grid, or else negative."""
        mixed, copies = (int(np.count_nonzero(mixes, axis).max()) for axis in (1, 0))
        # Fewer subsets are refused if the residual is worked out in more than double precision.
        wide = np.promote_types(decoding.dtype, np.longdouble)
        residual = abs(decoding.astype(wide) @ mixes - self._demands).astype(np.float64)
        heard, copies = np.count_nonzero(decoding, 1), math.ceil(copies * _LONG_ROUNDING)
        roundings = _roundings(mixed, heard, copies) + self._more_roundings
        paths = _Paths(abs(decoding), abs(mixes), abs(self._demands), residual, roundings)
        return self._promise.slack(paths, self._peaks)
