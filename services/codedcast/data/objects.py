"""Demands from Python objects: arrays, lists, sparse matrices, mappings and labelled tables."""

import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from codedcast.data import frames
from codedcast.data.matrix import Demands, check_size, from_dense, from_entries, from_pairs
from codedcast.data.names import count_of, positions, quoted
from codedcast.data.table_options import Long, are_positions
from codedcast.data.tables import long_tables
from codedcast.data.values.kinds import is_instance
from codedcast.data.values.tensors import as_ordinary
from codedcast.errors import InputError
from codedcast.fields import INTEGERS, REAL, Array, Field, field_of
from codedcast.fields.checks import WEIGHT, numeric_array


def from_object(source: Any, field: Field | None, long: Long | None) -> Demands:
    """Check any in-memory form of demands. With no `field`, take their own or the reals."""
    if (table := frames.from_table(source, field or REAL, long)) is not None:
        return table
    if isinstance(source, list | tuple) and (records := _records(source)):
        return _from_records(records, _own_field(records, field) or REAL, long)
    if are_positions(long) and isinstance(source, list | tuple | np.ndarray):
        return _from_rows(source, _own_field(source, field) or REAL, long)
    if long is not None:
        raise InputError("--long (long=) names columns, and these demands are not such a table")
    field = _own_field(source, field) or REAL
    if isinstance(source, Demands):
        checked = _from_sparse(source.matrix, field)
        return replace(source, matrix=checked.matrix, field=field)
    if sparse.issparse(source):
        return _from_sparse(source, field)
    if is_instance(source, "pandas", "Series"):
        return frames.from_series(source, field)
    if is_instance(source, "xarray", "DataArray"):
        return frames.from_data_array(source, field)
    if isinstance(source, Mapping):
        return _from_mapping(source, field)
    if hasattr(source, "_asdict") and all(map(is_scalar, source)):
        return from_dense(_as_array(list(source), field), field, None, source._fields)
    if isinstance(source, Sequence) or hasattr(source, "__array__"):
        return from_dense(_as_array(as_ordinary(source), field), field)
    raise InputError(
        "demands must be a matrix, a DataFrame, {user: {file: weight}} or a path, "
        f"not {type(source).__name__}"
    )


def from_user_object(source: Any, user: str, field: Field, long: Long | None) -> Demands:
    """`from_object`, where the source may also hold only the weights of `user`."""
    if isinstance(source, Mapping):
        check_size(1, count_of(source) or 1, 0)
    if long is None and isinstance(source, Mapping) and all(map(is_scalar, source.values())):
        if not source:  # A user who wants nothing names no file, so any files will do.
            return Demands(
                sparse.csr_array((1, 0), dtype=field.weights([0]).dtype), field, None, ()
            )
        return _from_mapping({user: source}, _own_field(source, field) or field)
    listing = None if long else frames.as_file_list(source)
    if listing is not None:
        files, weights = listing
        return frames.from_columns([user] * len(files), files, weights, field)
    return from_object(source, field, long)


def is_scalar(value: object) -> bool:
    """Whether this stands for one weight, as against a user's list or mapping of them."""
    return getattr(value, "ndim", None) == 0 or (
        isinstance(value, str) or not isinstance(value, Iterable)
    )


def _by_file(want: Any) -> Any:
    """One user's weights as something with `items()`, or None if they don't name their files."""
    if isinstance(want, int | float | list | np.ndarray):
        return None
    if isinstance(want, Mapping) or is_instance(want, "pandas", "Series"):
        return want
    if hasattr(want, "_asdict"):
        return want._asdict()
    if is_instance(want, "xarray", "DataArray") and want.ndim == 1:
        labels = frames.dimension_labels(want, 0)
        positions(labels or (), "file")
        return labels and dict(zip(labels, want.to_numpy().tolist(), strict=True))
    if is_instance(want, "pandas", "DataFrame") or frames.columnar(want) is not None:
        raise InputError("a user's weights can't be a table; give one table of all users")
    return None


def _records(rows: Sequence[Any]) -> list[dict[Any, Any]]:
    """The rows as dicts if they name their cells, and otherwise none."""
    named = [row for row in map(_by_file, rows) if row is not None]
    if 0 < len(named) < len(rows):
        raise InputError("some users name their files and some do not; use one form for all")
    return [dict(row.items()) for row in named]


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
    if isinstance(values, Sequence) and values:
        # A range takes no memory until NumPy spells it out, so it is measured first.
        first, count = values[0], count_of(values)
        if is_scalar(first):
            check_size(1, count if isinstance(values, range) else 1, count)
        else:
            check_size(count, 1, 0)
            widths = [count_of(row) for row in values if isinstance(row, Sequence)]
            check_size(count, max([1, *widths]), sum(widths))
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
    check_size(count_of(demands), 1, 0)
    users, wants = tuple(demands), list(demands.values())
    for user, want in demands.items():
        if is_scalar(want):
            raise InputError(
                f"user {quoted(user)} has {quoted(want)}, not weights; "
                "write {user: {file: weight}}"
            )
    by_file = list(map(_by_file, wants))
    named = [want is not None for want in by_file]
    if not any(named):
        return from_dense(_as_array(list(map(as_ordinary, wants)), field), field, users)
    if not all(named):
        raise InputError(
            f"user {quoted(users[named.index(True)])} names its files, but user "
            f"{quoted(users[named.index(False)])} does not; use one form for all"
        )
    pairs = [pair for want in by_file for pair in want.items()]
    files: dict[Hashable, int] = {}
    columns = long_tables.numbered((file for file, _ in pairs), files)
    rows = np.repeat(np.arange(len(users)), [len(want) for want in by_file])
    weights = _flat([weight for _, weight in pairs], field)
    return from_pairs(rows, columns, weights, field, users, tuple(files))


def _flat(weights: list[Any], field: Field) -> Array:
    for weight in weights:
        if not isinstance(weight, int | float) and not is_scalar(weight):
            raise InputError(f"a weight must be one number, not {quoted(weight)}")
    return _as_array(weights, field)


def _from_rows(rows: Any, field: Field, long: Long) -> Demands:
    """A long table as a list or an array of rows, which has no header."""
    if (
        getattr(rows, "ndim", 2) != 2
        or any(map(is_scalar, rows))
        or len(set(map(count_of, rows))) != 1
    ):
        raise InputError("--long (long=) needs a table, with rows that are all of one length")
    chosen = long_tables.chosen_columns([""] * len(rows[0]), long)
    users, files, weights = ([row[at] for row in rows] for at in chosen)
    return frames.from_columns(_ids(users), _ids(files), _flat(weights, field), field)


def _ids(cells: list[Any]) -> list[Any]:
    """In an array of floats, the ids are floats too, and 2.0 stands for 2."""
    plain = (cell.item() if isinstance(cell, np.generic | np.ndarray) else cell for cell in cells)
    return [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in plain]


def _from_records(records: Sequence[Mapping[Any, Any]], field: Field, long: Long | None) -> Demands:
    """A table as a list of rows, or else one {file: weight} for each unnamed user."""
    first = records[: frames.SAMPLE_ROWS]
    header = list(dict.fromkeys(name for record in first for name in record))
    sample = ([row.get(name, "") for name in header] for row in first)
    chosen = frames.long_columns(header, sample, long)
    if chosen is not None:
        users, files, weights = ([record.get(header[at]) for record in records] for at in chosen)
        return frames.from_columns(users, files, _flat(weights, field), field)
    key = next(filter(frames.heads_users, header), None)
    if key is None:
        return replace(_from_mapping(dict(enumerate(records)), field), users=None)
    names = [record.get(key) for record in records]
    frames.numbered_names(names, "user")
    positions(names, "user")
    wants = ({file: weight for file, weight in row.items() if file != key} for row in records)
    return _from_mapping(dict(zip(names, wants, strict=True)), field)
