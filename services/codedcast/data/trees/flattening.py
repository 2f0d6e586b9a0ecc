"""Copy each of a task's outputs into a flat row, aligned with the first."""

import itertools
import math
from typing import Any

import numpy as np

from codedcast.data.trees.kinds import KINDS, is_member, is_plain, kind_of
from codedcast.data.trees.labels import AxisLabels, label_text
from codedcast.data.trees.members import ARRAY, Member
from codedcast.data.trees.structure import Structure
from codedcast.data.values.packing import pack_plain
from codedcast.errors import InputError
from codedcast.fields import Array, Field


class MustWidenError(Exception):
    """An output needs a wider dtype than those before it."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype


class _Tree:
    """An output, cut into its members in the order of their paths."""

    def __init__(self, output: object) -> None:
        self.paths, self.containers, self.values, self.skeleton = [""], [""], [output], b""
        self._spec: Any = None
        if is_member(output):
            return
        import optree

        tree: Any = output
        accessors, values, self._spec = optree.tree_flatten_with_accessor(
            tree, is_member, none_is_leaf=True
        )
        paths = ["".join(f"[{label_text(key)}]" for key in it.path) for it in accessors]
        if len(set(paths)) < len(paths):
            raise InputError("an output has two keys that can't be told apart as text")
        self._order = sorted(range(len(paths)), key=paths.__getitem__)
        self.paths = [paths[at] for at in self._order]
        self.values = [values[at] for at in self._order]
        self.containers = [
            " > ".join("dict" if issubclass(it.type, dict) else it.type.__name__ for it in path)
            for path in map(accessors.__getitem__, self._order)
        ]
        self.skeleton = pack_plain(self._spec.unflatten(np.argsort(self._order).tolist()))

    def values_of(self, output: object) -> list[Any] | None:
        """The members of an output with the same containers, or None. This is the quick way."""
        try:
            values = self._spec.flatten_up_to(output) if self._spec else [output]
        except ValueError:
            return None
        if not all(map(is_member, values)):
            return None
        return [values[at] for at in self._order] if self._spec else values


class Flattener:
    """The structure of a task's outputs so far. The task's `Outputs` owns it."""

    def __init__(self, first: object, field: Field, least_dtype: str = "") -> None:
        """Every leaf is mixed in at least `least_dtype`, if the master has named one."""
        self._field, self._least = field, least_dtype
        self._tree = _Tree(first)
        self.first, self.first_leaves, given = self._describe(self._tree)
        self.structure = Structure(dict(self.first.members), self.first.skeleton)
        self.own_dtypes = list(map(_narrower_dtype, given, self.first_leaves))
        """The dtype that the function gave each leaf, where the field has widened that."""
        self.integral = np.array([np.asarray(leaf).dtype.kind in "biu" for leaf in given], bool)
        """For each leaf, whether the first output has integers there."""
        self._tree.values = []
        self.dtypes = self._widened(self.structure.dtypes)
        """What each leaf is mixed in."""
        self.dtype = np.result_type(*set(self.dtypes) or [field.vector(0).dtype])
        """The dtype of the flat vector."""
        members = self.structure.members.values()
        sizes = (sum(map(math.prod, member.shapes)) for member in members)
        self._starts = [0, *itertools.accumulate(sizes)]
        self.length = self._starts[-1]
        self.shape = self.first_leaves[0].shape if self.structure.is_plain else (self.length,)

    def _widened(self, dtypes: list[np.dtype[Any]]) -> list[np.dtype[Any]]:
        return [np.promote_types(it, self._least) for it in dtypes] if self._least else dtypes

    def _describe(
        self, tree: _Tree, like: Structure | None = None
    ) -> tuple[Structure, list[Array], list[Any]]:
        """Its structure, and its leaves as the field has checked them and as they were given."""
        members, leaves, as_given = {}, [], []
        for path, containers, value in zip(tree.paths, tree.containers, tree.values, strict=True):
            known = like.members[path].labels if like and path in like.members else {}
            members[path], given, checked = self._split(value, path, containers, known)
            leaves += checked
            as_given += given
        return Structure(members, tree.skeleton), leaves, as_given

    def _split(
        self, value: object, path: str, containers: str, known: dict[str, AxisLabels]
    ) -> tuple[Member, list[Any], list[Array]]:
        member, given, leaves = Member(ARRAY, containers=containers), [], []
        try:
            member.kind = kind_of(value, nested=bool(path))
            given = KINDS[member.kind].split(value, member, known)
            for leaf in given:
                leaves.append(self._field.vector(leaf))
        except InputError as error:
            path += member.step_to(len(leaves)) if given else ""
            raise InputError(f"at {path[:200]}, {error}" if path else str(error)) from None
        member.shapes, member.dtypes = [it.shape for it in leaves], [it.dtype for it in leaves]
        return member, given, leaves

    def write_first(self, row: Array) -> None:
        leaves, self.first_leaves = self.first_leaves, []
        _copy(leaves, row, 0)

    def write(self, output: object, row: Array) -> None:
        """Raises MismatchError or MustWidenError if the output does not go with the first."""
        members = self.structure.members
        values = self._tree.values_of(output)
        if values is None:
            tree = _Tree(output)
            self.structure.merged(self._describe(tree)[0])
            values = tree.values
        for (path, member), value, start in zip(
            members.items(), values, self._starts, strict=False
        ):
            if member.kind == ARRAY and is_plain(value) and self._copied(value, member, row, start):
                continue
            other, _, leaves = self._split(value, path, member.containers, member.labels)
            merged = members[path] = member.merged(other, path)
            if self._widened(merged.dtypes) != self._widened(member.dtypes):
                raise MustWidenError(np.result_type(self.dtype, *set(merged.dtypes)))
            _copy(leaves, row, start)

    def write_described(self, output: object, row: Array) -> Structure:
        """A slower `write`, which also gives the structure of this output alone."""
        own, leaves, _ = self._describe(_Tree(output), self.first)
        self.structure = self.structure.merged(own)
        if self._widened(self.structure.dtypes) != self.dtypes:
            raise MustWidenError(np.result_type(self.dtype, *set(self.structure.dtypes)))
        _copy(leaves, row, 0)
        return own

    def _copied(self, value: object, member: Member, row: Array, start: int) -> bool:
        """The common case, of an array just like the first file's."""
        try:
            leaf = self._field.vector(value)
        except InputError:
            return False
        if leaf.shape != member.shapes[0] or leaf.dtype != member.dtypes[0]:
            return False
        _copy([leaf], row, start)
        return True


def _narrower_dtype(given: object, checked: Array) -> np.dtype[Any] | None:
    dtype: np.dtype[Any] = getattr(given, "dtype", checked.dtype)
    return dtype if isinstance(dtype, np.dtype) and dtype.itemsize < checked.itemsize else None


def _copy(leaves: list[Array], row: Array, start: int) -> None:
    for leaf in leaves:
        row[start : start + leaf.size].reshape(leaf.shape)[...] = leaf
        start += leaf.size
