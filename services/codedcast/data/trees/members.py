"""What is known of one member of an output, and whether two files' members can be added."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from codedcast.data.trees.labels import AxisLabels, label_text
from codedcast.errors import InputError
from codedcast.fields import Array

ARRAY = "array"
Leaves = Sequence[Array] | Array
"""A member's leaves: a list, or one array of them all if they have one shape and dtype."""


class MismatchError(InputError):
    """Two outputs can't be added. The text goes on from "the outputs differ"."""

    position = 0
    """On a worker, which of the task's files differs from the first."""

    def __init__(self, what: str, path: str, how: str) -> None:
        super().__init__(f"in {what}{f' at {path[:200]}' if path else ''}: {how}")


@dataclass
class Member:
    """All of a member but its numbers. It is part of a `Structure`."""

    kind: str
    labels: dict[str, AxisLabels] = field(default_factory=dict)
    """By the name of the axis."""
    dimensions: str = ""
    """The names of the leaves' axes, which must agree between files."""
    layout: bytes = b""
    """How to present the result, which the first file decides."""
    extras: dict[bytes, bytes] = field(default_factory=dict)
    """Names, attributes and the like, packed. The result keeps those that no file contradicts."""
    containers: str = ""
    """The types along its path."""
    shapes: list[tuple[int, ...]] = field(default_factory=list)
    dtypes: list[np.dtype[Any]] = field(default_factory=list)
    """What each leaf is summed and returned in."""

    def fields(self) -> list[Any]:
        labels = {axis: it.fields() for axis, it in self.labels.items()}
        leaves = list(map(list, self.shapes)), [dtype.str for dtype in self.dtypes]
        about = self.dimensions, self.layout, self.extras, self.containers
        return [self.kind, labels, *about, *leaves]

    @classmethod
    def from_fields(cls, fields: list[Any]) -> "Member":
        member = cls(*fields)
        member.labels = {axis: AxisLabels(*it) for axis, it in fields[1].items()}
        member.shapes = list(map(tuple, member.shapes))
        member.dtypes = list(map(np.dtype, member.dtypes))
        return member

    def step_to(self, leaf: int) -> str:
        """On a worker, the end of the path to one of a table's leaves, such as "['price']"."""
        names = self.labels.get("columns") or self.labels.get("variables")
        if names is None:
            return ""
        return f"[{label_text(names.source[int(names.align(np.arange(names.count))[leaf])])}]"

    def merged(self, other: "Member", path: str) -> "Member":
        """The member of their sum. Raises MismatchError if there is none."""
        for what, own, theirs in (
            ("type", self.kind, other.kind),
            ("containers", self.containers, other.containers),
            ("dimensions", self.dimensions, other.dimensions),
            ("labelled axes", sorted(self.labels), sorted(other.labels)),
        ):
            if own != theirs:
                raise MismatchError(what, path, f"the first has {own}, and the second {theirs}")
        labels = {axis: self._merged_labels(other, axis, path) for axis in self.labels}
        if self.shapes != other.shapes:
            pairs = zip(self._shown_shapes(), other._shown_shapes(), strict=False)
            first, second = next(pair for pair in pairs if pair[0] != pair[1])
            raise MismatchError("shape", path, f"the first is {first}, and the second {second}")
        # A contradiction is kept as an empty value, so that a third file can't undo it.
        extras = other.extras | {
            key: value if other.extras.get(key, value) == value else b""
            for key, value in self.extras.items()
        }
        dtypes = list(map(np.promote_types, self.dtypes, other.dtypes))
        return dataclasses.replace(self, labels=labels, extras=extras, dtypes=dtypes)

    def _merged_labels(self, other: "Member", axis: str, path: str) -> AxisLabels:
        own, theirs = self.labels[axis], other.labels[axis]
        if own.digest != theirs.digest:
            raise MismatchError(f"the labels of their {axis}", path, own.difference(theirs))
        if own.order_digest in (0, theirs.order_digest):
            return own
        return dataclasses.replace(own, order_digest=0)

    def _shown_shapes(self) -> list[tuple[int, ...]]:
        several = len(self.shapes) > 1 and not self.labels
        return [(len(self.shapes), *shape) if several else shape for shape in self.shapes]


class Kind(NamedTuple):
    """How one type of member is taken apart and put together."""

    split: Callable[[Any, Member, dict[str, AxisLabels]], list[Any]]
    """Fills in the member and gives its leaves, aligned. It is passed the labels seen before."""
    join: Callable[[Member, Leaves], Any]
