"""Demands from the tables of pandas, polars, Arrow and xarray, none of which is required."""

import sys
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from codedcast.data.matrix import Demands, check_size, from_dense, from_entries, from_pairs
from codedcast.data.names import Labels, folded
from codedcast.data.table_options import Long
from codedcast.data.tables import long_tables
from codedcast.data.tables.numerals import is_name
from codedcast.data.values.kinds import is_default_index, is_instance, library_of
from codedcast.errors import InputError
from codedcast.fields import Array, Field
from codedcast.fields.checks import EXACT_IN_FLOAT

SAMPLE_ROWS = 1000
_WIDEST_LONG_TABLE = 100


def columnar(value: Any) -> Any:
    """A polars or Arrow table as a narwhals DataFrame, or None for any other value."""
    if library_of(value) not in ("polars", "pyarrow"):
        return None
    import narwhals

    if is_instance(value, "pyarrow", "RecordBatch"):
        value = sys.modules["pyarrow"].table(value)
    elif is_instance(value, "polars", "Series") and hasattr(value.dtype, "fields"):
        value = value.struct.unnest()
    try:
        frame = narwhals.from_native(value, pass_through=True)
    except narwhals.exceptions.DuplicateError:
        raise InputError("a column is repeated; each needs its own name") from None
    if isinstance(frame, narwhals.LazyFrame):
        return frame.collect()
    return frame if isinstance(frame, narwhals.DataFrame) else None


def axis_labels(axis: Any) -> Labels | None:
    """The labels of a pandas axis. The default one, which only counts, has none."""
    return None if is_default_index(axis) else tuple(axis.tolist())


def dimension_labels(array: Any, axis: int) -> Labels | None:
    """The labels along an axis of an xarray DataArray: its index, or else its only coordinate."""
    dimension = array.dims[axis]
    if dimension in array.indexes:
        return axis_labels(array.indexes[dimension])
    along = [it for it in array.coords.values() if it.dims == (dimension,)]
    if len(along) > 1:
        raise InputError(f"several coordinates label {dimension!r}; choose one with set_index()")
    return tuple(along[0].to_numpy().tolist()) if along else None


def from_table(source: Any, field: Field, long: Long | None) -> Demands | None:
    """None unless the source is a table with named columns."""
    if is_instance(source, "xarray", "Dataset") and (long or any(map(heads_users, source.dims))):
        if len(source.dims) == 1:
            source = source.to_dataframe().reset_index(drop=not source.indexes)
        elif len(source) == 1 and long is None:
            return from_data_array(next(iter(source.values())), field)
    if is_instance(source, "pandas", "DataFrame"):
        return _from_pandas(source, field, long)
    frame = columnar(source)
    return None if frame is None else _from_columnar(frame, field, long)


def as_file_list(source: Any) -> tuple[list[Any], Array] | None:
    """The files and weights of a table that has just those two columns, or else None."""
    if is_instance(source, "pandas", "DataFrame"):
        by_file = axis_labels(source.index) and not heads_users(source.index.name)
        if by_file and source.columns.tolist() == ["weight"]:
            source = source.reset_index()
        titles, cells = source.columns.tolist(), source.iloc
    elif (cells := columnar(source)) is not None:
        titles = cells.columns
    else:
        return None
    if len(titles) != 2 or heads_users(titles[0]):
        return None
    left, right = (folded(title) for title in titles)
    if not (long_tables.FILE_HEADING.fullmatch(left) or right == "weight"):
        return None
    return cells[:, 0].to_list(), cells[:, 1].to_numpy()


def from_series(series: Any, field: Field) -> Demands:
    if series.index.nlevels == 2:
        order = (1, 0) if _is_transposed(series.index.names) else (0, 1)
        users, files = (series.index.get_level_values(level).tolist() for level in order)
        return from_columns(users, files, series.to_numpy(), field)
    return from_dense(series.to_numpy(), field, None, axis_labels(series.index))


def from_data_array(array: Any, field: Field) -> Demands:
    if array.ndim == 1 and array.dims[0] in array.indexes:
        return from_series(array.to_series(), field)
    if array.ndim not in (1, 2):
        return from_dense(array.to_numpy(), field)
    if array.ndim == 2 and _is_transposed(array.dims):
        array = array.T
    users = dimension_labels(array, 0) if array.ndim == 2 else None
    return from_dense(array.to_numpy(), field, users, dimension_labels(array, -1))


def _is_transposed(axes: Sequence[object]) -> bool:
    """Whether the names of two axes say that files come first."""
    users = [heads_users(axis) for axis in axes]
    files = [bool(long_tables.FILE_HEADING.fullmatch(str(axis).casefold())) for axis in axes]
    return (users[1] or files[0]) and not (users[0] or files[1])


def _from_pandas(frame: Any, field: Field, long: Long | None) -> Demands:
    if long is None and _is_transposed([frame.index.name, frame.columns.name]):
        frame = frame.T
    check_size(min(len(frame), 1), len(frame.columns), 0)
    titles = frame.columns.tolist()
    # An index of integers may be what is left of row numbers, after sorting or filtering.
    numbered_rows = frame.index.dtype.kind in "iu" and frame.index.name is None
    if long is not None or (numbered_rows and any(isinstance(title, str) for title in titles)):
        chosen = long_columns(titles, _first_rows(frame), long)
        if chosen is not None:
            user, file, weight = (frame.iloc[:, at] for at in chosen)
            return from_columns(user.tolist(), file.tolist(), weight.to_numpy(), field)
        at = _user_column(titles, frame.iloc[:, 0].tolist())
        if at is not None:
            names = frame.iloc[:, at].tolist()
            numbered_names(names, "user")
            frame = frame.iloc[:, np.arange(len(titles)) != at].set_axis(names)
    users, files = axis_labels(frame.index), axis_labels(frame.columns)
    if hasattr(frame, "sparse") and all(dtype.fill_value == 0 for dtype in frame.dtypes):
        entries = frame.sparse.to_coo()
        return from_entries(
            entries.row, entries.col, entries.data, frame.shape, field, users, files
        )
    values = frame.to_numpy()
    if _may_be_rounded(values):
        values = frame.astype(object).to_numpy()
    return from_dense(values, field, users, files)


def _first_rows(frame: Any) -> Iterator[Any]:
    """A generator, so that a very wide table is not taken apart for nothing."""
    yield from frame.head(SAMPLE_ROWS).itertuples(index=False, name=None)


def _from_columnar(frame: Any, field: Field, long: Long | None) -> Demands:
    check_size(min(len(frame), 1), len(frame.columns), 0)
    # This is where pandas puts an index that has no name, on its way to Arrow.
    if "__index_level_0__" in frame.columns and "user" not in frame.columns and long is None:
        numbered = frame.schema["__index_level_0__"].is_integer()
        frame = frame.rename({"__index_level_0__": "user"})
        frame = frame.drop("user") if numbered and len(frame.columns) > 1 else frame
    titles = frame.columns
    sample = (row for part in [frame.head(SAMPLE_ROWS)] for row in part.iter_rows())
    if (chosen := long_columns(titles, sample, long)) is not None:
        user, file, weight = (frame[:, at] for at in chosen)
        return from_columns(user.to_list(), file.to_list(), weight.to_numpy(), field)
    at, users = _user_column(titles, frame[:, 0].to_list()), None
    if at is None:  # These tables have no index, so any one column of text or dates stands for it.
        dtypes = enumerate(frame.schema.dtypes())
        others = [at for at, it in dtypes if not (it.is_numeric() or it.is_boolean())]
        at = others[0] if len(others) == 1 and frame[:, others[0]].null_count() == 0 else None
    if at is not None:
        users = tuple(frame[:, at].to_list())
        numbered_names(users, "user")
        frame = frame.drop(titles[at])
    check_size(len(users or frame), len(frame.columns), 0)
    columns = [column.to_numpy() for column in frame.iter_columns()]
    values = np.column_stack(columns)
    if _may_be_rounded(values):
        values = np.column_stack([column.astype(object) for column in columns])
    # polars gives these titles to the columns of a bare matrix.
    bare = frame.columns == [f"column_{at}" for at in range(len(columns))]
    return from_dense(values, field, users, None if bare else tuple(frame.columns))


def _may_be_rounded(values: Array) -> bool:
    """Stacking a column of large integers with one of floats rounds them."""
    return values.dtype.kind in "fc" and bool((np.abs(values) >= EXACT_IN_FLOAT).any())


def _user_column(titles: list[Any], first_column: list[Any]) -> int | None:
    named = all(isinstance(cell, str) and is_name(cell) for cell in first_column)
    headed = (at for at, title in enumerate(titles) if heads_users(title))
    return next(headed, 0 if named else None)


def heads_users(title: object) -> bool:
    return bool(long_tables.USER_HEADING.fullmatch(folded(title)))


def long_columns(
    header: list[Any], rows: Iterable[Iterable[Any]], long: Long | None
) -> long_tables.Columns | None:
    """The columns of user, file and weight if this is a long table. `rows` are its first rows."""
    if long is not None:
        return long_tables.chosen_columns(header, long)
    if len(header) > _WIDEST_LONG_TABLE:
        return None
    sample = [[str(cell) for cell in row] for row in rows]
    return long_tables.find_columns([str(title) for title in header], sample)


def numbered_names(labels: Sequence[Any], kind: str) -> tuple[Array, Labels]:
    """Each label's number, and the distinct labels. A missing label is an error."""
    names: dict[Hashable, int] = {}
    numbers = long_tables.numbered(labels, names)
    for name, number in names.items():
        if name is None or str(name).strip() in ("", "nan", "<NA>", "NaT"):
            raise InputError(f"row {np.argmax(numbers == number)}, counted from 0, names no {kind}")
    return numbers, tuple(names)


def from_columns(users: list[Any], files: list[Any], weights: Array, field: Field) -> Demands:
    """Demands from the three columns of a long table."""
    rows, user_names = numbered_names(users, "user")
    columns, file_names = numbered_names(files, "file")
    demands = from_pairs(rows, columns, weights, field, user_names, file_names)
    long_tables.refuse_respellings(demands)
    return demands
