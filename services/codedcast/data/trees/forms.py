"""The structure of each file's own output, so that a sum's can be made from its own files alone.

The structure of a whole task or attempt would show a private user what others have asked for.
"""

import dataclasses
import zlib
from collections.abc import Iterator
from typing import Any

from codedcast.data.trees.labels import AxisLabels
from codedcast.data.trees.members import Member
from codedcast.data.trees.structure import Structure
from codedcast.data.values.packing import pack_plain, unpack_plain


class Forms:
    """Numbers the different structures that it is given.

    Files often differ only in a name, so labels and other large parts are kept once for them all.
    """

    def __init__(self) -> None:
        self._forms: dict[bytes, int] = {}
        self._parts: dict[bytes, int] = {}
        self._latest: dict[tuple[str, str], tuple[AxisLabels, int]] = {}
        """By path and axis. Most files have the same labels, which then need no packing."""

    def number(self, structure: Structure) -> int:
        members = {path: self._fields(path, member) for path, member in structure.members.items()}
        packed = pack_plain([members, self._part(structure.skeleton)])
        return self._forms.setdefault(packed, len(self._forms))

    def _fields(self, path: str, member: Member) -> list[Any]:
        labels = {axis: self._labels(path, axis, own) for axis, own in member.labels.items()}
        extras = {key: self._part(value) for key, value in member.extras.items()}
        return [dataclasses.replace(member, labels={}, extras={}).fields(), labels, extras]

    def _labels(self, path: str, axis: str, labels: AxisLabels) -> int:
        latest = self._latest.get((path, axis))
        if latest is None or latest[0] is not labels:
            latest = self._latest[path, axis] = labels, self._part(pack_plain(labels.fields()))
        return latest[1]

    def _part(self, packed: bytes) -> int:
        return self._parts.setdefault(packed, len(self._parts))

    def pack(self) -> bytes:
        return zlib.compress(pack_plain([list(self._forms), list(self._parts)]), 1)


def unpack_forms(packed: bytes) -> Iterator[Structure]:
    """The structures of a `Forms`, in the order of their numbers."""
    forms, parts = unpack_plain(zlib.decompress(packed))
    axes: dict[int, AxisLabels] = {}
    for form in forms:
        described, skeleton = unpack_plain(form)
        members = {}
        for path, (fields, labels, extras) in described.items():
            member = members[path] = Member.from_fields(fields)
            member.extras = {key: parts[part] for key, part in extras.items()}
            for axis, part in labels.items():
                if part not in axes:
                    axes[part] = AxisLabels(*unpack_plain(parts[part]))
                member.labels[axis] = axes[part]
        yield Structure(members, parts[skeleton])
