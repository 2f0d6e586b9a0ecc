"""Which users can trust what they decode, given what the workers saw of the outputs."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields import ROUNDING_DEPTH, Array
from codedcast.planning.plan import Plan

# The promised error, as a share of the sum of |weight| × max|output| over a user's own terms.
TOLERANCES = {4: 1e-5, 8: 1e-12}
# Sums modulo 2^61 − 1 are read as signed. The margin covers the rounding of the bound itself.
INTEGER_RANGE = 2.0**60 * (1 - 1e-6)
_DOUBLE_ROUNDING = 2.0**-53


def _with_values(matrix: csr_array, values: Array) -> csr_array:
    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def magnitudes(matrix: csr_array) -> csr_array:
    values = matrix.data.astype(np.result_type(matrix.dtype, np.float64), copy=False)
    return _with_values(matrix, np.abs(values))


def may_overflow(demands: csr_array, peaks: Array) -> Array:
    """The users whose integer sums might wrap."""
    return np.asarray(magnitudes(demands) @ peaks >= INTEGER_RANGE)


def hears_twice(plan: Plan, subfunctions: Array) -> Array:
    """The users who hear one of these subfunctions in more than one transmission."""
    heard = _with_values(plan.decoding, np.ones(plan.decoding.nnz))
    mixed = _with_values(plan.encoding, np.ones(plan.encoding.nnz))
    return np.asarray((heard @ mixed[:, subfunctions]).max(axis=1).toarray() > 1)


class RoundingBound:
    """Bounds each user's error by (c·eps·|C||A| + |CA − D|)·max|f|."""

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

    def at_risk(self, peaks: Array, dtype: np.dtype[Any]) -> Array:
        """The users for whom the promised error can't be shown. A NaN shows nothing."""
        number = np.finfo(dtype)
        # A complex product rounds up to √8 times as much as a real one.
        per_rounding = _DOUBLE_ROUNDING * (3 if dtype.kind == "c" else 1)
        # Narrow payloads are rounded once when they are sent, and once as a result.
        rounding = self._roundings * per_rounding + float(number.eps) * 1.01
        with np.errstate(all="ignore"):
            mixes = self._encoding @ peaks
            mixes[mixes > float(number.max) / 2] = np.inf
            underflow = (mixes > 0) * (float(number.smallest_subnormal) * ROUNDING_DEPTH)
            sums = self._decoding @ mixes
            error = rounding * sums + self._residual @ peaks + self._decoding @ underflow
            allowed = TOLERANCES[number.bits // 8] * (self._demands @ peaks)
            return np.asarray(~((error <= allowed) & (sums < float(number.max) / 2)))
