"""Which users can trust what they decode, given what the workers saw of the outputs."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields import ROUNDING_DEPTH, Array, promised_error
from codedcast.planning.plan import Plan

# Sums modulo 2^61 − 1 are read as signed. The margin covers the rounding of the bound itself.
INTEGER_RANGE = 2.0**60 * (1 - 1e-6)
_DOUBLE_ROUNDING = 2.0**-53
# A mix on a grid is also rounded in counting its steps, and in multiplying by them.
_GRID_ROUNDINGS = 6


def _with_values(matrix: csr_array, values: Array) -> csr_array:
    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def magnitudes(matrix: csr_array) -> csr_array:
    values = matrix.data.astype(np.result_type(matrix.dtype, np.float64), copy=False)
    return _with_values(matrix, np.abs(values))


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
    least = np.full(plan.rate, np.inf)
    np.minimum.at(least, heard.col, (wanted / magnitudes(in_pieces).sum(axis=1))[pair])
    return least


def hears_twice(plan: Plan, subfunctions: Array) -> Array:
    """The users who hear one of these subfunctions in more than one transmission."""
    heard = _with_values(plan.decoding, np.ones(plan.decoding.nnz))
    mixed = _with_values(plan.encoding, np.ones(plan.encoding.nnz))
    return np.asarray((heard @ mixed[:, subfunctions]).max(axis=1).toarray() > 1)


class RoundingBound:
    """Bounds each user's error by (c·eps·|C||A| + |CA − D|)·max|f| + |C|·errors, leaf by leaf."""

    def __init__(self, plan: Plan, demands: csr_array) -> None:
        self._decoding = magnitudes(plan.decoding)
        self._encoding = magnitudes(plan.encoding)
        self._demands = magnitudes(demands)
        self._residual = magnitudes(csr_array(plan.decoding @ plan.encoding - demands))
        self._heard = np.diff(plan.decoding.indptr)
        mixed = np.diff(plan.encoding.indptr).max(initial=0)
        copies = np.bincount(plan.encoding.indices, minlength=1).max()
        # A term is rounded in its mix, in its user's sum, and in the residual above.
        self._roundings = (
            min(mixed, ROUNDING_DEPTH)
            + np.minimum(self._heard, ROUNDING_DEPTH)
            + np.minimum(self._heard, copies)
            + 8
        )

    @np.errstate(all="ignore")
    def at_risk(
        self,
        peaks: Array,
        dtypes: list[np.dtype[Any]],
        tolerance: float = 0,
        errors: Array | None = None,
    ) -> Array:
        """The users for whom the promised error can't be shown. A NaN shows nothing.

        `peaks` is files × leaves. `errors` is transmissions × leaves, from rounding to a grid.
        """
        numbers = list(map(np.finfo, dtypes))
        eps, largest, smallest = (
            np.array([float(getattr(number, name)) for number in numbers])
            for name in ("eps", "max", "smallest_subnormal")
        )
        # A complex product rounds up to √8 times as much as a real one.
        per_rounding = _DOUBLE_ROUNDING * np.array([3 if it.kind == "c" else 1 for it in dtypes])
        roundings = self._roundings + (0 if errors is None else _GRID_ROUNDINGS)
        # Narrow payloads are rounded once when they are sent, and once as a result.
        rounding = roundings[:, None] * per_rounding + eps * 1.01
        mixes = self._encoding @ peaks
        mixes[mixes > largest / 2] = np.inf
        sent = (mixes > 0) * (smallest * ROUNDING_DEPTH)
        if errors is not None:
            mixes, sent = mixes + errors, sent + errors
        sums = self._decoding @ mixes
        error = rounding * sums + self._residual @ peaks + self._decoding @ sent
        shares = np.maximum(tolerance, list(map(promised_error, dtypes)))
        allowed = shares * (self._demands @ peaks)
        return np.asarray(~((error <= allowed) & (sums < largest / 2)).all(axis=1))
