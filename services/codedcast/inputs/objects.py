"""Demands from Python objects: arrays, lists, sparse matrices, mappings and pandas tables."""

import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from codedcast.errors import InputError
from codedcast.fields import INTEGERS, REAL, Field, field_of
from codedcast.fields.base import Array
from codedcast.inputs import long_tables
from codedcast.inputs.matrix import (
    FLOAT_INTEGERS,
    Demands,
    check_size,
    from_dense,
    from_entries,
    from_pairs,
)
from codedcast.inputs.names import Labels


def from_object(source: Any, field: Field | None, long: Sequence[str] | None) -> Demands:
    """Check any in-memory form of demands. With no `field`, take their own or the reals."""
    if _is_pandas(source, "DataFrame"):
        return _from_frame(source, field or REAL, long)
    if isinstance(source, list | tuple) and source and all(isinstance(x, Mapping) for x in source):
        return _from_records(source, field or REAL, long)
    if long is not None:
        raise InputError("--long (long=) names columns, and these demands are not such a table")
    field = _own_field(source, field) or REAL
    if isinstance(source, Demands):
        checked = _from_sparse(source.matrix, field)
        return replace(source, matrix=checked.matrix, field=field)
    if sparse.issparse(source):
        return _from_sparse(source, field)
    if _is_pandas(source, "Series"):
        return _from_series(source, field)
    if isinstance(source, Mapping):
        return _from_mapping(source, field)
    if isinstance(source, Sequence) or hasattr(source, "__array__"):
        return from_dense(_exact_array(source), field)
    raise InputError(
        "demands must be a matrix, a DataFrame, {user: {file: weight}} or a path, "
        f"not {type(source).__name__}"
    )


def is_scalar(value: object) -> bool:
    """Whether this stands for one weight, as against a user's list or mapping of them."""
    return getattr(value, "ndim", None) == 0 or (
        isinstance(value, str) or not isinstance(value, Iterable)
    )


def _is_pandas(value: object, kind: str) -> bool:
    # Whoever holds a pandas object has imported pandas; nobody else should pay for it.
    return isinstance(value, getattr(sys.modules.get("pandas"), kind, ()))


def _own_field(source: object, field: Field | None, depth: int = 2) -> Field | None:
    """The field of the galois arrays in `source`, which must agree with `field`."""
    if isinstance(source, Mapping | list | tuple):
        if depth and "galois" in sys.modules:
            for part in source.values() if isinstance(source, Mapping) else source:
                if not isinstance(part, int | float):
                    field = _own_field(part, field, depth - 1)
        return field
    if isinstance(source, Demands):
        own: Field | None = source.field
    else:
        own = field_of(source) if isinstance(source, np.ndarray) else None
    if own and field and own.name != field.name:
        raise InputError(f"the demands are over {own.name}, but the field is {field.name}")
    return field or own


def _exact_array(values: Any) -> Array:
    """An array of the values, in which no large integer has been rounded to fit a float."""
    if np.ma.is_masked(values) if hasattr(values, "mask") else False:
        raise InputError("the demands have masked weights; fill them, as with .filled(0)")
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(
            "the demands are ragged: every user needs one number for each file"
        ) from None
    if isinstance(values, np.ndarray) or array.dtype.kind in "biuO":
        return array
    if array.dtype.kind in "fc" and not (np.abs(array) >= FLOAT_INTEGERS).any():
        return array
    return np.array(values, dtype=object)


def _from_sparse(matrix: Any, field: Field) -> Demands:
    if matrix.ndim > 2:
        raise InputError(f"demands must be a users × files matrix, not of shape {matrix.shape}")
    shape = (1, *matrix.shape)[-2:]
    check_size(shape[0], shape[1], matrix.nnz)
    entries = sparse.coo_array(matrix).reshape(shape)
    # To scipy, repeated entries mean their ordinary sum, which is not a finite field's sum.
    if field.name in (REAL.name, INTEGERS.name) and not getattr(matrix, "has_canonical_format", 0):
        entries = entries.tocsr().tocoo()
    return from_entries(entries.row, entries.col, entries.data, shape, field)


def _from_mapping(demands: Mapping[Any, Any], field: Field) -> Demands:
    users, wants = tuple(demands), list(demands.values())
    check_size(len(users), 1, 0)
    for user, want in demands.items():
        if is_scalar(want):
            raise InputError(
                f"user {user!r} has {want!r}, not weights; write {{user: {{file: weight}}}}"
            )
    named = [isinstance(want, Mapping) or _is_pandas(want, "Series") for want in wants]
    if not any(named):
        values = _exact_array(wants)
        return from_dense(values, field, users)
    if not all(named):
        raise InputError(
            f"user {users[named.index(True)]!r} names its files, but user "
            f"{users[named.index(False)]!r} does not; use one form for all"
        )
    pairs = [pair for want in wants for pair in want.items()]
    columns, files = long_tables.numbered(file for file, _ in pairs)
    rows = np.repeat(np.arange(len(users)), [len(want) for want in wants])
    return from_pairs(rows, columns, _flat([weight for _, weight in pairs]), field, users, files)


def _flat(weights: list[Any]) -> Array:
    for weight in weights:
        if not isinstance(weight, int | float) and not is_scalar(weight):
            raise InputError(f"a weight must be one number, not {weight!r:.60}")
    return _exact_array(weights)


def _from_records(
    records: Sequence[Mapping[Any, Any]], field: Field, long: Sequence[str] | None
) -> Demands:
    """A long table as a list of rows, or else one {file: weight} for each unnamed user."""
    header = list(records[0])
    sample = [[str(record.get(name, "")) for name in header] for record in records[:1000]]
    chosen = long_tables.find_columns([str(name) for name in header], sample, long)
    if chosen is None:
        return replace(_from_mapping(dict(enumerate(records)), field), users=None)
    users, files, weights = ([record.get(header[at]) for record in records] for at in chosen)
    return _from_columns(users, files, _flat(weights), field)


def _from_columns(users: list[Any], files: list[Any], weights: Array, field: Field) -> Demands:
    rows, user_names = long_tables.numbered(users)
    columns, file_names = long_tables.numbered(files)
    for kind, numbers, names in ("user", rows, user_names), ("file", columns, file_names):
        for number, name in enumerate(names):
            if name is None or str(name).strip() in ("", "nan", "<NA>", "NaT"):
                raise InputError(f"row {np.argmax(numbers == number)} names no {kind}")
    return from_pairs(rows, columns, weights, field, user_names, file_names)


def _from_series(series: Any, field: Field) -> Demands:
    if series.index.nlevels == 2:
        users, files = (series.index.get_level_values(level).tolist() for level in (0, 1))
        return _from_columns(users, files, series.to_numpy(), field)
    return from_dense(series.to_numpy(), field, None, _axis_labels(series.index))


def _from_frame(frame: Any, field: Field, long: Sequence[str] | None) -> Demands:
    users, files = _axis_labels(frame.index), _axis_labels(frame.columns)
    check_size(len(frame), len(frame.columns), 0)
    if long is not None or (users is None and files is not None) or _has_text(frame):
        sample = [[str(cell) for cell in row] for row in frame.head(1000).to_numpy(dtype=object)]
        chosen = long_tables.find_columns([str(name) for name in frame.columns], sample, long)
        if chosen is not None:
            user, file, weight = (frame.iloc[:, at] for at in chosen)
            return _from_columns(user.tolist(), file.tolist(), weight.to_numpy(), field)
    if _has_text(frame):
        raise InputError(
            "the DataFrame has text among its weights; if a column names the users, "
            "make it the index with .set_index()"
        )
    if hasattr(frame, "sparse") and all(dtype.fill_value == 0 for dtype in frame.dtypes):
        entries = frame.sparse.to_coo()
        return from_entries(
            entries.row, entries.col, entries.data, frame.shape, field, users, files
        )
    values = frame.to_numpy()
    if values.dtype.kind in "fc" and (np.abs(values) >= FLOAT_INTEGERS).any():
        values = frame.astype(object).to_numpy()
    return from_dense(values, field, users, files)


def _has_text(frame: Any) -> bool:
    return any(isinstance(cell, str) for cell in frame.iloc[0])


def _axis_labels(axis: Any) -> Labels | None:
    if _is_pandas(axis, "RangeIndex") and axis.start == 0 and axis.step == 1:
        return None
    labels: list[Hashable] = axis.tolist()
    return tuple(labels)
