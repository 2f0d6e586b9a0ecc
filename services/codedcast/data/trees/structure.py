"""The description of an output, by which a summed vector becomes such a value again."""

import functools
import itertools
import math
import operator
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from codedcast.data.trees.kinds import KINDS
from codedcast.data.trees.members import ARRAY, Leaves, Member, MismatchError
from codedcast.data.values.packing import pack_plain, unpack_plain
from codedcast.errors import Error, JobError
from codedcast.fields import Array


@dataclass
class Structure:
    """All of an output but its numbers.

    A worker makes it, the master merges those of all workers, and a receiver rebuilds from it.
    Only the last step needs the libraries that the output came from.
    """

    members: dict[str, Member]
    """By path, in the order in which they lie in the vector. The root's path is empty."""
    skeleton: bytes = b""
    """The packed containers, with each member's number in its place."""

    @classmethod
    def unpack(cls, packed: bytes, shape: Sequence[int] = (), dtype: str = "f8") -> "Structure":
        """A plain array has no packed structure, but only a shape and a dtype."""
        if not packed:
            return cls({"": Member(ARRAY, shapes=[tuple(shape)], dtypes=[np.dtype(dtype)])})
        members, skeleton = unpack_plain(zlib.decompress(packed))
        return cls({path: Member.from_fields(it) for path, it in members.items()}, skeleton)

    def pack(self) -> bytes:
        if self.is_plain:
            return b""
        members = {path: member.fields() for path, member in self.members.items()}
        return zlib.compress(pack_plain([members, self.skeleton]), 1)

    @property
    def is_plain(self) -> bool:
        return "" in self.members and self.members[""].kind == ARRAY

    @property
    def sizes(self) -> list[int]:
        """The elements of each leaf."""
        return [math.prod(shape) for member in self.members.values() for shape in member.shapes]

    @property
    def dtypes(self) -> list[np.dtype[Any]]:
        return [dtype for member in self.members.values() for dtype in member.dtypes]

    @property
    def nbytes(self) -> int:
        return sum(size * own.itemsize for size, own in zip(self.sizes, self.dtypes, strict=True))

    def widened(self, least: np.dtype[Any]) -> "Structure":
        members = {
            path: replace(member, dtypes=[np.promote_types(own, least) for own in member.dtypes])
            for path, member in self.members.items()
        }
        return Structure(members, self.skeleton)

    def merged(self, other: "Structure") -> "Structure":
        """The structure of their sum, in this one's order, or else MismatchError."""
        if unshared := self.members.keys() ^ other.members.keys():
            path = min(unshared - {""})
            which = "first" if path in self.members else "second"
            raise MismatchError("structure", path, f"only the {which} has a value there")
        members = {path: it.merged(other.members[path], path) for path, it in self.members.items()}
        return Structure(members, self.skeleton)


# All the users of a job have one structure, and its labels are sorted only once for them.
_unpacked = functools.lru_cache(2)(Structure.unpack)


@np.errstate(over="ignore")
def compacted(vector: Array, dtype: str, structure: bytes) -> Array:
    """The bytes of a summed vector, with each leaf in its own dtype and not in the widest."""
    runs = _runs(vector.shape, dtype, structure)
    parts = np.split(vector.reshape(-1), np.cumsum([size for size, _ in runs[:-1]], dtype=int))
    narrow = [
        np.ascontiguousarray(part if own.kind == "c" else part.real, own).view(np.uint8)
        for part, (_, own) in zip(parts, runs, strict=True)
    ]
    return narrow[0] if len(narrow) == 1 else np.concatenate(narrow)


def expanded(data: bytes | memoryview, shape: Sequence[int], dtype: str, structure: bytes) -> Array:
    """Undo `compacted`, into a new array."""
    parts, offset = [], 0
    for size, own in _runs(shape, dtype, structure):
        parts.append(np.frombuffer(data, own, size, offset))
        offset += parts[-1].nbytes
    return np.concatenate(parts, dtype=dtype).reshape(tuple(shape))


def _runs(shape: Sequence[int], dtype: str, structure: bytes) -> list[tuple[int, np.dtype[Any]]]:
    """The elements and the dtype of each run of neighbouring leaves that have one dtype."""
    unpacked = _unpacked(structure) if structure else Structure.unpack(b"", shape, dtype)
    leaves = zip(unpacked.sizes, unpacked.dtypes, strict=True)
    runs = itertools.groupby(leaves, operator.itemgetter(1))
    return [(sum(size for size, _ in run), own) for own, run in runs] or [(0, np.dtype(dtype))]


def rebuild(vector: Array, structure: bytes) -> Any:
    """The value that a summed vector stands for. Its leaves may share the vector's memory."""
    if not structure:
        return vector
    try:
        return _rebuilt(vector, _unpacked(structure))
    except Error:
        raise
    except Exception as error:  # The library here may be of another version than the workers'.
        raise JobError(f"the result can't be rebuilt in the outputs' form: {error!r}") from error


def _rebuilt(vector: Array, unpacked: Structure) -> Any:
    # Where no output is complex, a complex vector comes from the weights.
    all_complex = vector.dtype.kind == "c" and all(it.kind != "c" for it in unpacked.dtypes)
    values, start = [], 0
    for member in unpacked.members.values():
        stop = start + sum(map(math.prod, member.shapes))
        leaves = _leaves(vector.reshape(-1)[start:stop], member, all_complex)
        values.append(KINDS[member.kind].join(member, leaves))
        start = stop
    if not unpacked.skeleton:
        return values[0]
    import optree

    return optree.tree_map(values.__getitem__, unpack_plain(unpacked.skeleton))


def _leaves(flat: Array, member: Member, all_complex: bool) -> Leaves:
    shapes, dtypes = member.shapes, member.dtypes
    if len(set(zip(shapes, dtypes, strict=True))) == 1:
        return _narrowed(flat, dtypes[0], all_complex).reshape(len(shapes), *shapes[0])
    parts = np.split(flat, np.cumsum(list(map(math.prod, shapes)), dtype=int))
    return [
        _narrowed(part, dtype, all_complex).reshape(shape)
        for part, shape, dtype in zip(parts, shapes, dtypes, strict=False)
    ]


def _narrowed(values: Array, dtype: np.dtype[Any], all_complex: bool) -> Array:
    """The vector has the dtype of its widest leaf, and this gives a leaf its own again."""
    if values.dtype == dtype:
        return values
    if values.dtype.kind == "c" and dtype.kind != "c":
        if all_complex or (np.abs(values.imag) > 0).any():
            dtype = np.promote_types(dtype, np.complex64)
        else:
            values = values.real
    with np.errstate(over="ignore"):
        return values.astype(dtype, copy=False)
