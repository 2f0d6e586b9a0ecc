"""Demands from a file, with the reader that its extension calls for."""

import io
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from scipy import sparse

from codedcast.data.matrix import Demands, check_size, from_entries
from codedcast.data.names import Labels, as_text, listed, positions
from codedcast.data.objects import from_object, is_scalar
from codedcast.data.reading import read_array, read_arrays
from codedcast.data.tables.layout import read_sheet
from codedcast.data.tables.sheets import open_text
from codedcast.errors import InputError
from codedcast.fields import REAL, Field
from codedcast.fields.checks import EXACT_IN_FLOAT

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_NOT_READ = (".parquet", ".pkl", ".pickle", ".mat", ".h5", ".gz", ".zip", ".yaml", ".yml")


def from_path(
    path: Path, field: Field, long: Sequence[str] | None, user: str | None = None
) -> Demands:
    """The demands in a file. With `user`, it may also hold just that user's weights."""
    if not path.is_file():
        path.stat()
        raise InputError("demands must be a regular file, not a folder or a pipe")
    suffix = path.suffix.lower()
    if suffix in _NOT_READ:
        raise InputError(f"{suffix} is not read; use CSV, TSV, Excel, .npy, .npz, .mtx or JSON")
    if suffix == ".npy":
        return from_object(read_array(path), field, long)
    if suffix == ".npz":
        return from_object(_archive(path), field, long)
    if suffix == ".json":
        return _from_json(path, field, long, user)
    if suffix in (".mtx", ".mm"):
        return _from_matrix_market(path, field, long)
    if suffix in _WORKBOOKS:
        from codedcast.data.tables.workbooks import open_workbook

        return read_sheet(open_workbook(path), field, long, user)
    return read_sheet(open_text(path), field, long, user)


def _archive(path: Path) -> object:
    """A sparse matrix, a single matrix, or one 1-D array for each user."""
    arrays = read_arrays(path)
    if {"format", "shape", "data"} <= arrays.keys() and arrays["format"].dtype.kind in "SU":
        try:
            matrix = sparse.load_npz(path)
        except KeyError as error:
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

    # Text mode gives the reader the line ends that it expects, and drops a byte-order mark.
    data = (path.read_text(encoding="utf-8-sig") + "\n").encode()
    users, files, count, layout, kind, _ = mminfo(io.BytesIO(data))
    check_size(users, files, count)
    if count > 2 * len(data):
        raise InputError(f"it declares {count:,} weights, but is too short to hold them")
    _check_entries(data, layout, kind)
    matrix = mmread(io.BytesIO(data), spmatrix=False)
    values = matrix.data if layout == "coordinate" else matrix
    if field.name != REAL.name and kind == "real" and (abs(values) >= EXACT_IN_FLOAT).any():
        raise InputError("its large weights would be rounded; declare it 'integer', not 'real'")
    if layout != "coordinate" or long is not None:
        return from_object(matrix, field, long)
    return from_entries(matrix.row, matrix.col, matrix.data, (users, files), field)


def _check_entries(data: bytes, layout: str, kind: str) -> None:
    """SciPy's reader ignores the rest of a line, so it would read "2,5" as 2."""
    whole, real = r"[-+]?\d+", r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
    value = {"pattern": [], "complex": [real, real], "real": [real], "double": [real]}
    parts = [whole, whole] * (layout == "coordinate") + value.get(kind, [whole])
    entry = r"[ \t]+".join(parts)
    sizes = re.compile(rb"^[ \t]*\d.*", re.MULTILINE).search(data)
    pattern = re.compile(rf"\n(?![ \t]*+(?:{entry})?[ \t]*+(?:\n|\Z))(.*)".encode())
    if sizes and (bad := pattern.search(data, sizes.end())):
        line = data.count(b"\n", 0, bad.end()) + 1
        raise InputError(f"line {line}, {bad[1].decode()!r:.60}, is not a valid {kind} entry")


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
    values = (as_text(value) if isinstance(value, str) else value for _, value in pairs)
    return dict(zip(names, values, strict=True))


def _whole_if_exact(text: str) -> int | float:
    number = Decimal(text)
    return int(number) if number.adjusted() < 30 and number == int(number) else float(text)


def _texts(labels: Labels | None) -> Labels | None:
    return labels and tuple(map(as_text, labels))
