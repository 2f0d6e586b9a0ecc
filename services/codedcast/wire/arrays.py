"""Vectors and sparse matrices inside headers. Only NumPy is needed to read them."""

from typing import Any, NamedTuple

import numpy as np

from codedcast.fields import Array
from codedcast.wire import pb
from codedcast.wire.packet import Buffer


def pack_vector(values: Array) -> pb.Vector:
    return pb.Vector(dtype=values.dtype.str, data=values.tobytes())


def unpack_vector(vector: pb.Vector) -> Array:
    """A read-only array. A vector that was never set is an empty list of indices."""
    return np.frombuffer(vector.data, vector.dtype or np.intp)


def raw_bytes(values: Array) -> memoryview:
    """An array's bytes in C order, copied only if they do not already lie that way."""
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8).data


def zeroed(size: int) -> memoryview:
    """NumPy asks for huge pages, which are several times as quick to fill as a bytearray's."""
    return np.zeros(size, np.uint8).data


def ranges(starts: Array, lengths: Array) -> Array:
    """The concatenation of `arange(start, start + length)` for each pair."""
    ends = np.cumsum(lengths)
    return np.asarray(np.arange(lengths.sum()) + np.repeat(starts - (ends - lengths), lengths))


class Rows(NamedTuple):
    """A packed matrix as workers and receivers read it, which spares them the import of SciPy.

    Everything else uses SciPy's `csr_array`, whose attribute names these are.
    """

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]

    @classmethod
    def of(cls, matrix: Any) -> "Rows":
        return cls(matrix.data, matrix.indices, matrix.indptr, matrix.shape)

    @property
    def is_full(self) -> bool:
        return len(self.data) == self.shape[0] * self.shape[1]

    def block(self, rows: Array) -> tuple[Array, Array]:
        """The columns that `rows` touch, and the dense columns × rows transpose of that part."""
        height, width = self.shape
        if self.is_full:
            return np.arange(width), self.data.reshape(height, width)[rows].T
        lengths = self.indptr[rows + 1] - self.indptr[rows]
        entries = ranges(self.indptr[rows], lengths)
        columns, places = np.unique(self.indices[entries], return_inverse=True)
        dense = np.zeros((len(columns), len(rows)), self.data.dtype)
        dense[places, np.repeat(np.arange(len(rows)), lengths)] = self.data[entries]
        return columns, dense


def dense_rows(values: Array) -> Rows:
    """The rows of a 2-D array that has no zeros."""
    rows, columns = values.shape
    indices = np.tile(np.arange(columns, dtype=np.int32), rows)
    starts = np.arange(rows + 1, dtype=np.int32) * columns
    return Rows(values.reshape(-1), indices, starts, (rows, columns))


def pack_outline(matrix: Any) -> pb.Matrix:
    """All but the values of `Rows`, or of a `csr_array` with sorted indices and no repeats."""
    rows, columns = matrix.shape
    packed = pb.Matrix(rows=rows, columns=columns, values={"dtype": matrix.data.dtype.str})
    if len(matrix.data) != rows * columns:
        packed.offsets.CopyFrom(pack_vector(matrix.indptr))
        packed.indices.CopyFrom(pack_vector(matrix.indices))
    return packed


def pack_matrix(matrix: Any) -> pb.Matrix:
    packed = pack_outline(matrix)
    packed.values.data = matrix.data.tobytes()
    return packed


def unpack_matrix(matrix: pb.Matrix, values: Buffer = b"") -> Rows:
    """If the matrix was packed as an outline, `values` has the bytes of its values."""
    shape = rows, columns = matrix.rows, matrix.columns
    data = np.frombuffer(values or matrix.values.data, matrix.values.dtype or np.intp)
    if len(data) == rows * columns:
        return dense_rows(data.reshape(shape))
    return Rows(data, unpack_vector(matrix.indices), unpack_vector(matrix.offsets), shape)
