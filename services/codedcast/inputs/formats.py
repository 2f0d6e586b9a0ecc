"""Demands from a file, with the reader that its extension calls for."""

import json
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from scipy import sparse

from codedcast.errors import InputError
from codedcast.fields import REAL, Field
from codedcast.inputs.layout import read_sheet
from codedcast.inputs.matrix import FLOAT_INTEGERS, Demands, check_size, from_entries
from codedcast.inputs.names import Labels, as_text, listed, positions
from codedcast.inputs.objects import from_object, is_scalar
from codedcast.inputs.reading import map_array, read_arrays
from codedcast.inputs.sheets import open_text, open_workbook

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_NOT_READ = (".parquet", ".pkl", ".pickle", ".mat", ".h5", ".gz", ".zip", ".yaml", ".yml")


def from_path(
    path: Path, field: Field, long: Sequence[str] | None, user: str | None = None
) -> Demands:
    """The demands in a file. With `user`, it may also hold just that user's weights."""
    if not path.is_file():
        path.stat()
        raise InputError("demands must be a regular file, not a folder or a pipe")
    suffix = ".mtx" if path.name.lower().endswith(".mtx.gz") else path.suffix.lower()
    if suffix in _NOT_READ:
        raise InputError(f"{suffix} is not read; use CSV, TSV, Excel, .npy, .npz, .mtx or JSON")
    if suffix == ".npy":
        return from_object(map_array(path), field, long)
    if suffix == ".npz":
        return from_object(_archive(path), field, long)
    if suffix == ".json":
        return _from_json(path, field, long, user)
    if suffix in (".mtx", ".mm"):
        return _from_matrix_market(path, field, long)
    sheet = open_workbook(path) if suffix in _WORKBOOKS else open_text(path)
    return read_sheet(sheet, field, long, user)


def _archive(path: Path) -> object:
    """A sparse matrix, a single matrix, or one 1-D array for each user."""
    arrays = read_arrays(path)
    if {"format", "shape", "data"} <= arrays.keys() and arrays["format"].dtype.kind in "SU":
        try:
            matrix = sparse.load_npz(path)
        except (KeyError, NotImplementedError) as error:
            raise InputError(f"this is not a whole sparse matrix: {error}") from None
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)  # SciPy's kernels trust the indices
        return matrix
    if len(arrays) == 1 and next(iter(arrays.values())).ndim == 2:
        return next(iter(arrays.values()))
    if any(array.ndim != 1 for array in arrays.values()):
        raise InputError(
            f"it holds {listed(list(arrays))}; save one matrix, or one 1-D array for each user"
        )
    unnamed = list(arrays) == [f"arr_{at}" for at in range(len(arrays))]
    return list(arrays.values()) if unnamed else arrays


def _from_matrix_market(path: Path, field: Field, long: Sequence[str] | None) -> Demands:
    from scipy.io import mminfo, mmread

    users, files, count, layout, kind, _ = mminfo(path)
    check_size(users, files, count)
    if path.suffix.lower() != ".gz" and count > 2 * path.stat().st_size:
        raise InputError(f"it declares {count:,} weights, but is too short to hold them")
    matrix = mmread(path, spmatrix=False)
    values = matrix.data if layout == "coordinate" else matrix
    if field.name != REAL.name and kind == "real" and (abs(values) >= FLOAT_INTEGERS).any():
        raise InputError("its large weights would be rounded; declare it 'integer', not 'real'")
    if layout != "coordinate" or long is not None:
        return from_object(matrix, field, long)
    return from_entries(matrix.row, matrix.col, matrix.data, (users, files), field)


def _from_json(path: Path, field: Field, long: Sequence[str] | None, user: str | None) -> Demands:
    value = json.loads(
        path.read_bytes(),
        object_pairs_hook=_without_repeats,
        parse_float=float if field.name == REAL.name else _whole_if_exact,
    )
    if user is not None and isinstance(value, dict) and all(map(is_scalar, value.values())):
        value, long = {user: value}, None
    demands = from_object(value, field, long)
    return replace(demands, users=_texts(demands.users), files=_texts(demands.files))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = positions((name for name, _ in pairs), "user or file")
    return dict(zip(names, (value for _, value in pairs), strict=True))


def _whole_if_exact(text: str) -> int | float:
    number = Decimal(text)
    return int(number) if number.adjusted() < 30 and number == int(number) else float(text)


def _texts(labels: Labels | None) -> Labels | None:
    return labels and tuple(map(as_text, labels))
