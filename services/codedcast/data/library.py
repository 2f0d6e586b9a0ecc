"""The files that a job's function is applied to, from whatever form they come in."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from codedcast.data.folders import is_pattern, list_folder, list_matches, read_file
from codedcast.data.frames import axis_labels, columnar, dimension_labels
from codedcast.data.names import MAX_NAMES, Labels, as_text, count_of, folded, listed, positions
from codedcast.data.reading import VALUE_READERS, as_path, read_value, reading
from codedcast.data.values.kinds import is_instance, library_of
from codedcast.data.values.packing import pack_plain, unpack_plain
from codedcast.errors import InputError

_IMMUTABLE = frozenset({bool, int, float, complex, str, bytes, type(None)})


class Lazy(Sequence[Any]):
    """`get(key)` for each key, computed when it is asked for and never kept.

    So a file that nobody wants is never read, and a source may give each file in the same buffer.
    """

    def __init__(self, get: Callable[[Any], object], keys: Sequence[Any]) -> None:
        self._get, self._keys = get, keys

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Any]:
        return map(self._get, self._keys)

    def __getitem__(self, index: int | slice) -> Any:
        key = self._keys[index]
        return Lazy(self._get, key) if isinstance(index, slice) else self._get(key)


@dataclass(frozen=True, eq=False)
class Library:
    """A job's files in order, with their names if they have any. It lasts until they are sent."""

    values: Sequence[object]
    names: tuple[str, ...] | None

    paths: Sequence[Path] | None = None
    """Where each file is, if they are those of a folder."""

    parsed: bool = False
    """Whether each path is parsed by its format, as those that a pattern matches are."""

    columns: "Library | None" = None
    """If the files are the rows of a table whose columns have names: those columns as files."""

    is_outline: ClassVar[bool] = False
    """Whether the names are only what a job calls the files, which are on the workers."""

    def take(self, wanted: Sequence[int]) -> "Library":
        """The files at these positions. Those that had no names are named by their positions."""
        names = tuple(self.names[at] if self.names else str(at) for at in wanted)
        paths = self.paths and [self.paths[at] for at in wanted]
        return Library(Lazy(self.values.__getitem__, wanted), names, paths, self.parsed)

    def named_by(self, labels: Labels | None) -> "Library":
        """A table's rows or its columns, whichever the demands' `labels` name."""
        if self.columns is None or labels is None:
            return self
        wanted = set(map(folded, labels))
        rows, columns = (
            len(wanted.intersection(map(folded, it.names or range(len(it.values)))))
            for it in (self, self.columns)
        )
        if rows == columns == len(wanted) and not self._is_symmetric():
            raise InputError(
                f"the demands name {listed(labels)}, which are both rows and columns of the files. "
                "Give the files as a mapping: dict(table.items()) or dict(table.iterrows())"
            )
        return self.columns if columns > rows else self

    def check_rows_are_files(self) -> None:
        """For a job whose demands come later, when it is too late to choose the columns."""
        columns = self.columns
        if not columns or len(columns.values) != len(self.values) or self._is_symmetric():
            return
        if not self.names or set(self.names) == set(columns.names or ()):
            raise InputError(
                "the files are a square table, so users could mean its rows or its columns. "
                "Give them as a mapping: dict(table.items()) or dict(table.iterrows())"
            )

    def _is_symmetric(self) -> bool:
        if self.columns is None or self.columns.names != self.names:
            return False
        pairs: Iterable[tuple[Any, Any]] = zip(self.values, self.columns.values, strict=True)
        return all(np.array_equal(row, column) for row, column in pairs)


def load_library(source: object) -> Library:
    """Check files given as a sequence, an array, a table, a mapping by name, or a path."""
    if not isinstance(source, str | os.PathLike):
        return _from_object(source)
    path = as_path(source)
    with reading(path):
        if path.is_dir():
            return _from_paths(list_folder(path), parsed=False)
        if is_pattern(path):
            return _from_paths(list_matches(path), parsed=True)
        path.stat()
        if path.suffix.lower() not in VALUE_READERS:
            raise InputError(f"files must be a folder, a pattern, or {', '.join(VALUE_READERS)}")
        return _from_object(read_value(path))


def _from_paths(paths: dict[str, Path], *, parsed: bool) -> Library:
    def read(path: Path) -> object:
        with reading(path):
            known = parsed and path.suffix.lower() in VALUE_READERS
            return read_value(path) if known else read_file(path)

    in_order = list(paths.values())
    return Library(Lazy(read, in_order), tuple(paths), in_order, parsed)


def _from_object(source: Any) -> Library:
    if isinstance(source, Mapping):
        _check_count(count_of(source))
        keys = tuple(source)
        plain = type(source) is dict
        return _named(tuple(source.values()) if plain else Lazy(source.__getitem__, keys), keys)
    if (table := _from_table(source)) is not None:
        return table
    if library_of(source) == "pyarrow" and hasattr(source, "to_pylist"):
        source = source.to_pylist()
    if sparse.issparse(source):
        raise InputError("files can't be one sparse matrix; give a dense array or a list")
    if isinstance(source, Set):
        raise InputError("files can't be a set, which has no order; give a list or a mapping")
    if (
        isinstance(source, str | bytes | bytearray)
        or not isinstance(source, Iterable)
        or getattr(source, "ndim", None) == 0
    ):
        raise InputError(
            "files must be a sequence, an array with a first axis, a mapping or a path, "
            f"not a single {type(source).__name__}"
        )
    if not isinstance(source, np.ndarray | Sequence):
        source = _copies(islice(source, MAX_NAMES + 1))
    return _named(source, None)


def _copies(files: Iterable[Any]) -> list[object]:
    """Copy each file before the next is asked for, since an iterator may refill one buffer."""
    copies: list[object] = []
    for file in files:
        try:
            if type(file) is np.ndarray and not file.dtype.hasobject:
                file = file.copy()
            elif type(file) not in _IMMUTABLE:
                file = unpack_plain(pack_plain(file))
        except InputError as error:
            raise InputError(f"file {len(copies)}: {error}") from error
        copies.append(file)
    return copies


def _from_table(table: Any) -> Library | None:
    """Rows are files, as for an array. Iterating over a table would give its titles or columns."""
    if is_instance(table, "pandas", "Series"):
        numeric = isinstance(table.dtype, np.dtype) and table.dtype.kind in "biufc"
        return _named(table.to_numpy() if numeric else list(table), _row_labels(table.index))
    if is_instance(table, "pandas", "DataFrame"):
        rows, labels = table.to_numpy(), _row_labels(table.index)
        titles, column = axis_labels(table.columns), lambda at: table.iloc[:, at]
    elif is_instance(table, "xarray", "DataArray") and table.ndim:
        rows, labels = Lazy(table.__getitem__, range(len(table))), dimension_labels(table, 0)
        titles = dimension_labels(table, 1) if table.ndim > 1 else None
        column = lambda at: table[:, at]  # noqa: E731
    elif (frame := columnar(table)) is not None:
        rows, labels = _rows(frame), None
        titles, column = tuple(frame.columns), lambda at: frame[:, at].to_native()
    else:
        return None
    columns = None
    if titles and len(set(map(as_text, titles))) == len(titles):
        columns = Library(Lazy(column, range(len(titles))), tuple(map(str, titles)))
    return _named(rows, labels, columns)


def _rows(frame: Any) -> Any:
    """The rows of a polars or Arrow table. As in pandas, unlike columns give arrays of objects."""
    dtypes = frame.schema.dtypes()
    numeric = all(dtype.is_integer() or dtype.is_float() or _is_flag(dtype) for dtype in dtypes)
    alike = all(dtype == dtypes[0] and not getattr(dtype, "time_zone", None) for dtype in dtypes)
    if numeric or alike:
        return frame.to_numpy()
    columns = functools.cache(lambda: list(map(_cells, frame.iter_columns())))
    return Lazy(
        lambda row: np.fromiter((cells[row] for cells in columns()), object), range(len(frame))
    )


def _is_flag(dtype: object) -> bool:
    return is_instance(dtype, "narwhals", "Boolean")


def _cells(column: Any) -> Any:
    """Python's own times would drop nanoseconds."""
    dtype = column.dtype
    is_fine = getattr(dtype, "time_unit", "") == "ns" and not getattr(dtype, "time_zone", None)
    return column.to_numpy() if is_fine else column.to_list()


def _row_labels(index: Any) -> Labels | None:
    labels = tuple(index.tolist())
    return None if labels == tuple(range(len(labels))) else labels


def _named(values: Any, labels: Labels | None, columns: Library | None = None) -> Library:
    _check_count(count_of(values))
    positions(labels or (), "file")
    names = None if labels is None else tuple(map(str, labels))
    return Library(values, names, columns=columns)


def _check_count(count: int) -> None:
    if not count:
        raise InputError("there are no files")
    if count > MAX_NAMES:
        raise InputError(f"there are more files than the limit of {MAX_NAMES:,}")
