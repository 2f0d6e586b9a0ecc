"""Cut a worker's share of an uncoded plan into smaller shares, whose sums add up to its own."""

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields import Array
from codedcast.master.prepared import Share
from codedcast.wire.arrays import Rows
from codedcast.wire.parts import part_of


def _part(share: Share, files: slice, wanted: Array | None = None) -> Share:
    """Leaves out the files and transmissions with no weight in it. The rest keep their order."""
    weights = share.weights
    matrix = csr_array((weights.data, weights.indices, weights.indptr), weights.shape)[files]
    used = np.bincount(matrix.indices, minlength=weights.shape[1]) > 0
    columns = np.flatnonzero(used if wanted is None else used & wanted)
    matrix = matrix[:, columns]
    rows = np.flatnonzero(np.diff(matrix.indptr))
    kept = Rows.of(matrix[rows].sorted_indices())
    return Share(share.transmissions[columns], share.files[files][rows], kept)


def cut(share: Share, at: int, number: int) -> tuple[Share, Share]:
    """The share of the first `at` files, and that of the others. `number` is new in the attempt."""
    head, tail = _part(share, slice(at)), _part(share, slice(at, None))
    straddles = np.isin(tail.transmissions, head.transmissions)
    numbers = np.where(straddles, part_of(tail.transmissions, number), tail.transmissions)
    return head, tail._replace(transmissions=numbers)


def only(share: Share, transmissions: Array) -> Share | None:
    """The part of a share that makes any of these transmissions."""
    wanted = np.isin(share.transmissions, transmissions)
    return _part(share, slice(None), wanted) if wanted.any() else None
