"""Saved plans: a versioned .npz of plain arrays."""

import io
import os
import zipfile
import zlib

import numpy as np
from scipy.sparse import csr_array

from codedcast.data.reading import as_path, reading
from codedcast.data.retrying import retry_parser_race
from codedcast.errors import InputError
from codedcast.fields import Array, Field, parse_field
from codedcast.planning.factors import UNCODED, Factors, Lines
from codedcast.planning.plan import Plan
from codedcast.planning.problem import Problem
from codedcast.planning.validation import check_limits, checked_plan
from codedcast.storage.results import atomic_write

FORMAT = "codedcast-plan"
VERSION = 1

MOST_LINES = 100_000_000
"""The most users, or subfunctions, that a saved plan may claim."""

_PARTS = ("data", "indices", "indptr")
_MALFORMED = (KeyError, ValueError, TypeError, OSError, EOFError, zipfile.BadZipFile, zlib.error)


def save_plan(plan: Plan, path: str | os.PathLike[str]) -> None:
    with atomic_write(path) as file:
        file.write(plan_to_bytes(plan))


def load_plan(path: str | os.PathLike[str]) -> Plan:
    """Read a plan, and check that its factors give the demands that it was saved with."""
    file = as_path(path)
    with reading(file):
        plan = plan_from_bytes(file.read_bytes())
        return checked_plan(plan, plan.problem.matrix, plan.problem.field)


def plan_to_bytes(plan: Plan) -> bytes:
    matrices = {"D": plan.problem.matrix, "Ct": plan.listeners, "A": plan.encoding}
    file = io.BytesIO()
    np.savez(
        file,
        allow_pickle=False,
        format=FORMAT,
        version=VERSION,
        scheme=plan.scheme,
        field=plan.field,
        reason=plan.reason,
        sizes=[*plan.problem.matrix.shape, plan.capacity, plan.fanout],
        server_of=plan.server_of,
        piece_of=plan.piece_of,
        **{f"{name}_{part}": getattr(matrices[name], part) for name in matrices for part in _PARTS},
    )
    return file.getvalue()


def plan_from_bytes(data: bytes) -> Plan:
    """Read a plan and check its form and limits. `checked_plan` checks its arithmetic."""
    try:
        arrays = _read(data)
        _require(arrays["format"].item() == FORMAT, "it is some other .npz file")
        version = arrays["version"].item()
        _require(version == VERSION, f"it has version {version}, and this release reads {VERSION}")
        return _restore(arrays)
    except _MALFORMED as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"not a usable saved plan: {cause}") from error


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


@retry_parser_race
def _read(data: bytes) -> dict[str, Array]:
    """Unlike `numpy.load`, take no more memory than the file's size, whatever it claims."""
    arrays = {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        _require(sum(member.file_size for member in members) <= len(data), "it is compressed")
        for member in members:
            _require(member.compress_type == zipfile.ZIP_STORED, "it is compressed")
            _require(not member.flag_bits & 0x61, "it is encrypted or patched")
            with archive.open(member) as file:
                np.lib.format.read_magic(file)
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
                values = np.frombuffer(bytearray(file.read()), dtype)
            arrays[member.filename.removesuffix(".npy")] = values.reshape(shape)
    return arrays


def _restore(arrays: dict[str, Array]) -> Plan:
    scheme, name, reason = (arrays[key].item() for key in ("scheme", "field", "reason"))
    for text in scheme, name, reason:
        _require(isinstance(text, str) and text.isprintable(), "its labels are not plain text")
    field = parse_field(name)
    users, files, capacity, fanout = _integers(arrays, "sizes").tolist()
    _require(max(users, files) <= MOST_LINES, f"it has over {MOST_LINES:,} users or subfunctions")
    _require(1 <= capacity <= files and 1 <= fanout <= users, "its limits are out of range")

    server_of, piece_of = _integers(arrays, "server_of"), _integers(arrays, "piece_of")
    rate = len(server_of)
    demands = _matrix(arrays, "D", (users, files), field)
    heard = _matrix(arrays, "Ct", (rate, users), field)
    mixed = _matrix(arrays, "A", (rate, files), field)
    _require(demands.dtype == heard.dtype == mixed.dtype, "its matrices differ in type")
    _require(len(piece_of) == rate and (piece_of >= UNCODED).all(), "its pieces are mislabelled")
    numbers = np.unique(server_of)
    _require(np.array_equal(numbers, np.arange(len(numbers))), "its servers are misnumbered")
    _require(all(np.diff(it.indptr).all() for it in (heard, mixed)), "a transmission is empty")
    factors = Factors(Lines.of_rows(heard), Lines.of_rows(mixed), piece_of)
    plan = Plan(Problem(demands, field, capacity, fanout), scheme, factors, server_of, reason)
    check_limits(plan, server_of)
    return plan


def _integers(arrays: dict[str, Array], key: str) -> Array:
    _require(arrays[key].ndim == 1 and arrays[key].dtype.kind == "i", f"{key} is not of integers")
    return arrays[key].astype(np.int64)


def _matrix(arrays: dict[str, Array], name: str, shape: tuple[int, int], field: Field) -> csr_array:
    values = arrays[f"{name}_data"]
    if field.order is None:
        valid = values.dtype in (np.float64, np.complex128) and np.isfinite(values).all()
    else:
        valid = values.dtype == np.int64 and ((values > 0) & (values < field.order)).all()
    _require(valid and values.all(), f"{name} has values that are zero or not in {field.name}")
    indices, bounds = _integers(arrays, f"{name}_indices"), _integers(arrays, f"{name}_indptr")
    ordered = len(bounds) and bounds[-1] == len(values) and (bounds[1:] >= bounds[:-1]).all()
    _require(ordered, f"the rows of {name} are out of order")
    matrix = csr_array((values, indices, bounds), shape)
    matrix.check_format(full_check=True)
    _require(matrix.has_canonical_format, f"the indices of {name} are out of order")
    return matrix
