"""Demands from a file, with the reader that its extension calls for."""

import io
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from scipy import sparse

from codedcast.data.compression import COMPRESSIONS, unpacked
from codedcast.data.matrix import Demands, check_size, from_entries
from codedcast.data.names import Labels, as_text, listed, positions
from codedcast.data.objects import from_object, from_user_object
from codedcast.data.reading import read_any_frame, read_array, read_arrays
from codedcast.data.table_options import Choices
from codedcast.data.tables.layout import read_sheet
from codedcast.data.tables.sheets import open_text
from codedcast.errors import InputError
from codedcast.fields import REAL, Field
from codedcast.fields.checks import EXACT_IN_FLOAT

_NOT_READ = (".pkl", ".pickle", ".mat", ".h5", ".yaml", ".yml", ".tar", ".tgz", ".zst", ".7z")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def from_path(
    path: Path, field: Field, choices: Choices, user: str | None = None, files: Sequence[str] = ()
) -> Demands:
    """The demands in a file. With `user`, it may also hold just that user's weights for `files`."""
    if not path.is_file():
        path.stat()
        raise InputError("demands must be a regular file, not a folder or a pipe")
    suffix = path.suffix.lower()
    if suffix in _NOT_READ:
        known = ", ".join([*_WORKBOOKS, *_READERS])
        raise InputError(f"{suffix} is not read; use CSV, TSV or one of {known}")
    if suffix in COMPRESSIONS:
        with unpacked(path) as inner:
            return from_path(inner, field, choices, user, files)
    long = choices.long
    if suffix in _WORKBOOKS:
        from codedcast.data.tables.workbooks import open_workbook

        return read_sheet(open_workbook(path, choices), field, long, user, files)
    choices.refuse_unused(has_rows=suffix not in _READERS)
    if suffix not in _READERS:
        return read_sheet(open_text(path, choices.skip_rows), field, long, user, files)
    content = _READERS[suffix](path, field)
    if user is None:
        demands = from_object(content, field, long)
    else:
        demands = from_user_object(content, user, field, long)
    if suffix == ".json":  # JSON's keys are always text, so its other names must be too.
        return replace(demands, users=_texts(demands.users), files=_texts(demands.files))
    return demands


def _archive(path: Path, _: Field) -> object:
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


def _matrix_market(path: Path, field: Field) -> object:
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
    if layout != "coordinate":
        return matrix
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


def _json(path: Path, field: Field) -> object:
    return json.loads(
        path.read_bytes(),
        object_pairs_hook=_without_repeats,
        parse_float=float if field.name == REAL.name else _whole_if_exact,
    )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = positions((name for name, _ in pairs), "user or file")
    values = (as_text(value) if isinstance(value, str) else value for _, value in pairs)
    return dict(zip(names, values, strict=True))


def _whole_if_exact(text: str) -> int | float:
    number = Decimal(text)
    return int(number) if number.adjusted() < 30 and number == int(number) else float(text)


def _texts(labels: Labels | None) -> Labels | None:
    return labels and tuple(map(as_text, labels))


_READERS: dict[str, Callable[[Path, Field], object]] = {
    **dict.fromkeys((".parquet", ".pq"), lambda path, _: read_any_frame(path)),
    **dict.fromkeys((".mtx", ".mm"), _matrix_market),
    ".npy": lambda path, _: read_array(path),
    ".npz": _archive,
    ".json": _json,
}
"""To add a format, add its reader here. It gives anything that `from_object` takes.

A file with any other extension is read as a workbook or as delimited text.
"""
