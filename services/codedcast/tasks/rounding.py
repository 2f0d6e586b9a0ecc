"""How far a worker may round its mixes, when the job has a tolerance.

A user's error is at most `Σ |C|·error` over the mixes that it hears, and must stay within
`tolerance × Σ |d|·peak` over its own files, in each leaf.
"""

from typing import Any

import numpy as np

from codedcast.data.trees import Structure
from codedcast.fields import Array, promised_error
from codedcast.wire.chunks import LEAST_ROUNDED

# This share of the tolerance is left for the rounding of floats, which a coded plan magnifies.
_RESERVE = 1 / 64
# The smallest leaves are spared up to these shares of all elements: any, and those with one axis.
_SPARED, _SPARED_VECTORS = 1 / 100, 1 / 10


def rounded_leaves(structure: Structure, integral: Array) -> Array:
    """A mask of the leaves that a tolerance applies to. The others keep the usual promise.

    Integers must stay whole. A model's small leaves, such as the variances of a normalisation,
    span many orders of magnitude, so a step that suits their peak would wipe most of them out.
    """
    sizes = np.array(structure.sizes, np.int64)
    shapes = (shape for member in structure.members.values() for shape in member.shapes)
    is_vector = np.array([sum(length > 1 for length in shape) <= 1 for shape in shapes], bool)
    small = _smallest(sizes, _SPARED * sizes.sum())
    small[is_vector] |= _smallest(sizes[is_vector], _SPARED_VECTORS * sizes.sum())
    return np.asarray((sizes >= LEAST_ROUNDED) & ~small & ~integral)


def _smallest(sizes: Array, budget: float) -> Array:
    """A mask of the smallest leaves that fit the budget. Leaves of one size fare alike."""
    distinct, index, counts = np.unique(sizes, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(distinct * counts) <= budget)[index])


class Allowances:
    """The error that each of a task's transmissions may have in each leaf. The mixer owns it.

    An uncoded mix is part of a user's own sum, so it may use the tolerance on its own terms. A
    coded one may err by its `precision`, which the master has chosen, times the least peak among
    its files. Files whose leaf is all zeros don't count, or they would forbid any rounding.
    """

    def __init__(
        self,
        tolerance: float,
        precision: Array | None,
        count: int,
        dtypes: list[np.dtype[Any]],
        rounded: Array,
    ) -> None:
        floats = np.array([promised_error(dtype) for dtype in dtypes])
        self._usable = np.maximum(0, 1 - _RESERVE - floats / tolerance) * rounded
        self._is_coded = precision is not None
        self._precision = np.full(count, tolerance) if precision is None else precision
        self._sizes = np.full((count, len(dtypes)), np.inf if self._is_coded else 0.0)

    @np.errstate(all="ignore")
    def note(self, rows: Array, weights: Array, peaks: Array) -> None:
        """Take in the files × leaves `peaks` of outputs that `rows` mix with these weights."""
        usable = np.isfinite(peaks) & (peaks > 0)
        if not self._is_coded:
            self._sizes[rows] += np.abs(weights) @ np.where(usable, peaks, 0)
            return
        row, file = np.nonzero(weights)
        np.minimum.at(self._sizes, rows[row], np.where(usable, peaks, np.inf)[file])

    @np.errstate(all="ignore")
    def errors(self, rows: Array | slice = slice(None)) -> Array:
        """Rows × leaves. It is final for a row once all of its files have been noted."""
        errors = self._precision[rows, None] * self._sizes[rows] * self._usable
        return np.where(np.isfinite(errors), errors, 0)
