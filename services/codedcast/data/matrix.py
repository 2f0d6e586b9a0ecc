"""Checked demands, built from a dense array or from (row, column, weight) entries."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from codedcast.data.names import MAX_NAMES, Labels, positions, quoted
from codedcast.errors import InputError
from codedcast.fields import Array, Field

MAX_WEIGHTS = 500_000_000
"""The most weights that a source may spell out, whether or not they are zero."""

_FILL_HINT = (
    ". If a missing cell means no weight, as in a pivot, fill it first: "
    "fillna(0) in pandas and xarray, or fill_null(0) in polars"
)


@dataclass(frozen=True, eq=False)
class Demands:
    """Each user's weight for each file, checked. It belongs to whoever loaded it."""

    matrix: csr_array
    """Users × files, with sorted indices and no stored zeros. Shared with no caller's data."""

    field: Field
    users: Labels | None
    files: Labels | None

    ordered: bool = True
    """Whether the source gave the files an order, as a header does and scattered pairs do not."""


def check_size(users: int, files: int, weights: int) -> None:
    """Refuse an empty or oversized matrix, before any memory is taken for it."""
    for count, kind in (users, "users"), (files, "files"):
        if count < 1:
            raise InputError(f"the demands have no {kind}")
        if count > MAX_NAMES:
            raise InputError(f"the demands have {count:,} {kind}; the limit is {MAX_NAMES:,}")
    if weights > MAX_WEIGHTS:
        raise InputError(f"the demands have {weights:,} weights; the limit is {MAX_WEIGHTS:,}")


def checked_weights(values: Array, field: Field, place: Callable[[int], str]) -> Array:
    """`field.weights` of flat values. On an error, bisect to name the first bad one."""
    try:
        return field.weights(values)
    except InputError as error:
        cause, start, stop = error, 0, len(values)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            field.weights(values[start:middle])
            start = middle
        except InputError:
            stop = middle
    try:
        field.weights(values[start:stop].reshape(()) if stop else values)
    except InputError as error:
        missing = stop and str(values[start]) in ("nan", "None", "<NA>")
        cause = InputError(f"{place(start)}: {error}{_FILL_HINT if missing else ''}")
    raise cause


def from_dense(
    values: Array, field: Field, users: Labels | None = None, files: Labels | None = None
) -> Demands:
    """Demands from a users × files array, or from one user's 1-D array."""
    if values.ndim not in (1, 2):
        raise InputError(f"demands must be a users × files matrix, not of shape {values.shape}")
    height, width = shape = np.atleast_2d(values).shape
    check_size(height, width, values.size)
    weights = checked_weights(
        values.reshape(-1), field, lambda at: _pair(at // width, at % width, users, files)
    )
    wanted = weights != 0
    columns = np.tile(np.arange(width, dtype=np.int32), height)
    starts = np.arange(height + 1, dtype=np.int32) * np.int32(width)
    if wanted.all():
        parts = weights.copy(), columns, starts
    else:
        kept = np.flatnonzero(wanted)
        parts = weights[kept], columns[kept], np.searchsorted(kept, starts).astype(np.int32)
    return _labelled(csr_array(parts, shape=shape), field, users, files)


def from_entries(
    rows: Array,
    columns: Array,
    values: Array,
    shape: tuple[int, int],
    field: Field,
    users: Labels | None = None,
    files: Labels | None = None,
) -> Demands:
    """Demands from entries in any order. A repeated (row, column) is an error."""
    check_size(*shape, len(values))

    def place(at: int) -> str:
        return _pair(int(rows[at]), int(columns[at]), users, files)

    weights = checked_weights(values, field, place)
    matrix = csr_array((weights, (rows, columns)), shape=shape, copy=True)
    if matrix.nnz < len(weights):
        keys = rows.astype(np.int64) * shape[1] + columns
        order = np.argsort(keys, kind="stable")
        repeats = order[1:][np.diff(keys[order]) == 0]
        raise InputError(f"{place(repeats.min())}: this pair is repeated; give it one weight")
    matrix.eliminate_zeros()
    return _labelled(matrix, field, users, files)


def from_pairs(
    rows: Array, columns: Array, values: Array, field: Field, users: Labels, files: Labels
) -> Demands:
    """Demands from entries whose files were numbered as they first appeared."""
    shape = len(users), len(files)
    demands = from_entries(rows, columns, values, shape, field, users, files)
    return Demands(demands.matrix, field, users, files, ordered=False)


def _labelled(
    matrix: csr_array, field: Field, users: Labels | None, files: Labels | None
) -> Demands:
    positions(users or (), "user")
    positions(files or (), "file")
    return Demands(matrix, field, users, files)


def _pair(row: int, column: int, users: Labels | None, files: Labels | None) -> str:
    user, file = users[row] if users else row, files[column] if files else column
    return f"user {quoted(user)}, file {quoted(file)}"
