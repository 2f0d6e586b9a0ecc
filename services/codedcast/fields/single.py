"""Short sums of float32 vectors in single precision, which is three times as fast as double."""

import numpy as np

from codedcast.fields.base import Array

# A term is rounded as a weight, in a product, in adding products, and in its user's result:
# at most 1 + 128 + 3 + 2 times by 2^-24, or 8e-6 in all, against a promise of 1e-5.
_BLOCK, _MOST_TERMS = 128, 512
_LEAST_WEIGHT = float(np.finfo(np.float32).smallest_normal)


@np.errstate(all="ignore")
def mix_in_single(weights: Array, vectors: Array) -> Array | None:
    """`weights @ vectors`, or None where single precision might not do, or would be no faster."""
    if not (1 < len(vectors) <= _MOST_TERMS and weights.size and vectors.size):
        return None
    if weights.dtype.kind != "f" or np.abs(weights).min() < _LEAST_WEIGHT:
        return None
    weights = weights.astype(np.float32)
    mixed: Array = weights[:, :_BLOCK] @ vectors[:_BLOCK]
    for first in range(_BLOCK, len(vectors), _BLOCK):
        mixed += weights[:, first : first + _BLOCK] @ vectors[first : first + _BLOCK]
    # An overflow leaves an infinity or a NaN, and sums that may have underflowed square to zero.
    squares = np.vecdot(mixed, mixed)
    return mixed if np.isfinite(squares).all() and squares.all() else None
