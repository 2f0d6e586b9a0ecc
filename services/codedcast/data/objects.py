"""Demands from Python objects: arrays, lists, sparse matrices, mappings and pandas tables."""

import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from codedcast.data.matrix import (
    Demands,
    check_size,
    from_dense,
    from_entries,
    from_pairs,
)
from codedcast.data.names import Labels, positions
from codedcast.data.tables import long_tables
from codedcast.data.tables.numerals import is_name
from codedcast.errors import InputError
from codedcast.fields import INTEGERS, REAL, Field, field_of
from codedcast.fields.base import Array
from codedcast.fields.checks import EXACT_IN_FLOAT, WEIGHT, numeric_array

_SAMPLE_ROWS = 1000
_WIDEST_LONG_TABLE = 100


def from_object(source: Any, field: Field | None, long: Sequence[str] | None) -> Demands:
    """Check any in-memory form of demands. With no `field`, take their own or the reals."""
    if _is_pandas(source, "DataFrame"):
        return _from_frame(source, field or REAL, long)
    if isinstance(source, list | tuple) and source and all(map(_names_files, source)):
        records = [dict(record.items()) for record in source]
        return _from_records(records, _own_field(records, field) or REAL, long)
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
        return from_dense(_as_array(source, field), field)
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


def _names_files(want: object) -> bool:
    return isinstance(want, Mapping) or _is_pandas(want, "Series")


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


def _as_array(values: Any, field: Field) -> Array:
    try:
        return numeric_array(values, WEIGHT, field.name)
    except InputError:
        # Keep a stray text or None in its place, so that the error can name its user and file.
        with suppress(ValueError):
            cells = np.array(values, dtype=object)
            if any(cell is None or isinstance(cell, str) for cell in cells.flat):
                return cells
        raise


def _from_sparse(matrix: Any, field: Field) -> Demands:
    if matrix.ndim > 2:
        raise InputError(f"demands must be a users × files matrix, not of shape {matrix.shape}")
    shape = matrix.shape[0] if matrix.ndim == 2 else 1, matrix.shape[-1]
    check_size(*shape, matrix.nnz)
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
    named = [_names_files(want) for want in wants]
    if not any(named):
        return from_dense(_as_array(wants, field), field, users)
    if not all(named):
        raise InputError(
            f"user {users[named.index(True)]!r} names its files, but user "
            f"{users[named.index(False)]!r} does not; use one form for all"
        )
    pairs = [pair for want in wants for pair in want.items()]
    files: dict[Hashable, int] = {}
    columns = long_tables.numbered((file for file, _ in pairs), files)
    rows = np.repeat(np.arange(len(users)), [len(want) for want in wants])
    weights = _flat([weight for _, weight in pairs], field)
    return from_pairs(rows, columns, weights, field, users, tuple(files))


def _flat(weights: list[Any], field: Field) -> Array:
    for weight in weights:
        if not isinstance(weight, int | float) and not is_scalar(weight):
            raise InputError(f"a weight must be one number, not {weight!r:.60}")
    return _as_array(weights, field)


def _from_records(
    records: Sequence[Mapping[Any, Any]], field: Field, long: Sequence[str] | None
) -> Demands:
    """A table as a list of rows, or else one {file: weight} for each unnamed user."""
    first = records[:_SAMPLE_ROWS]
    header = list(dict.fromkeys(name for record in first for name in record))
    chosen = _long_columns(header, ([row.get(name, "") for name in header] for row in first), long)
    if chosen is not None:
        users, files, weights = ([record.get(header[at]) for record in records] for at in chosen)
        return _from_columns(users, files, _flat(weights, field), field)
    key = next(filter(_heads_users, header), None)
    if key is None:
        return replace(_from_mapping(dict(enumerate(records)), field), users=None)
    names = [record.get(key) for record in records]
    _numbered_names(names, "user")
    positions(names, "user")
    wants = ({file: weight for file, weight in row.items() if file != key} for row in records)
    return _from_mapping(dict(zip(names, wants, strict=True)), field)


def _heads_users(title: object) -> bool:
    return bool(long_tables.USER_HEADING.fullmatch(long_tables.heading(str(title))))


def _long_columns(
    header: list[Any], rows: Iterable[Iterable[Any]], long: Sequence[str] | None
) -> long_tables.Columns | None:
    if long is None and len(header) > _WIDEST_LONG_TABLE:
        return None
    sample = [[str(cell) for cell in row] for row in rows] if long is None else []
    return long_tables.find_columns([str(title) for title in header], sample, long)


def _numbered_names(labels: list[Any], kind: str) -> tuple[Array, Labels]:
    names: dict[Hashable, int] = {}
    numbers = long_tables.numbered(labels, names)
    for name, number in names.items():
        if name is None or str(name).strip() in ("", "nan", "<NA>", "NaT"):
            raise InputError(f"row {np.argmax(numbers == number)}, counted from 0, names no {kind}")
    return numbers, tuple(names)


def _from_columns(users: list[Any], files: list[Any], weights: Array, field: Field) -> Demands:
    rows, user_names = _numbered_names(users, "user")
    columns, file_names = _numbered_names(files, "file")
    demands = from_pairs(rows, columns, weights, field, user_names, file_names)
    long_tables.refuse_respellings(demands)
    return demands


def _from_series(series: Any, field: Field) -> Demands:
    if series.index.nlevels == 2:
        users, files = (series.index.get_level_values(level).tolist() for level in (0, 1))
        return _from_columns(users, files, series.to_numpy(), field)
    return from_dense(series.to_numpy(), field, None, _axis_labels(series.index))


def _from_frame(frame: Any, field: Field, long: Sequence[str] | None) -> Demands:
    check_size(len(frame), len(frame.columns), 0)
    titles = frame.columns.tolist()
    # An index of integers may be what is left of row numbers, after sorting or filtering.
    numbered_rows = frame.index.dtype.kind in "iu" and frame.index.name is None
    if long is not None or (numbered_rows and any(isinstance(title, str) for title in titles)):
        chosen = _long_columns(titles, _first_rows(frame), long)
        if chosen is not None:
            user, file, weight = (frame.iloc[:, at] for at in chosen)
            return _from_columns(user.tolist(), file.tolist(), weight.to_numpy(), field)
        first = frame.iloc[:, 0].tolist()
        if _heads_users(titles[0]) or all(isinstance(x, str) and is_name(x) for x in first):
            _numbered_names(first, "user")
            frame = frame.iloc[:, 1:].set_axis(first)
    users, files = _axis_labels(frame.index), _axis_labels(frame.columns)
    if hasattr(frame, "sparse") and all(dtype.fill_value == 0 for dtype in frame.dtypes):
        entries = frame.sparse.to_coo()
        return from_entries(
            entries.row, entries.col, entries.data, frame.shape, field, users, files
        )
    values = frame.to_numpy()
    if values.dtype.kind in "fc" and (np.abs(values) >= EXACT_IN_FLOAT).any():
        values = frame.astype(object).to_numpy()
    return from_dense(values, field, users, files)


def _first_rows(frame: Any) -> Iterator[Any]:
    yield from frame.head(_SAMPLE_ROWS).itertuples(index=False, name=None)


def _axis_labels(axis: Any) -> Labels | None:
    if _is_pandas(axis, "RangeIndex") and axis.start == 0 and axis.step == 1:
        return None
    labels: list[Hashable] = axis.tolist()
    return tuple(labels)
