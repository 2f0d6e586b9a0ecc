"""The labels along one axis, and the order that all workers put them in."""

import functools
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

from codedcast.data.values.kinds import is_instance
from codedcast.data.values.packing import pack_plain, unpack_plain
from codedcast.fields import Array

# A master may have no pandas, so it gets this many labels as text, to name one in an error.
_MOST_TEXTS = 1000


def label_text(label: object) -> str:
    """Text that is the same for equal labels or keys, such as 1, 1.0 and `np.int64(1)`."""
    if type(label) is str:
        return repr(label)
    if isinstance(label, tuple):
        return f"({', '.join(map(label_text, label))})"
    if isinstance(label, np.number | np.bool_ | np.character):
        label = label.item()
    if isinstance(label, numbers.Integral) or (isinstance(label, float) and label.is_integer()):
        return str(int(label))
    if is_instance(label, "cftime", "datetime"):  # Two of its classes can hold the same date.
        return f"{label} ({getattr(label, 'calendar', '')})"
    return repr(label)


@dataclass
class AxisLabels:
    """A pandas Index or a list of names, as part of a structure."""

    digest: int
    """The same for two axes that can be aligned."""
    count: int
    texts: list[str]
    """Each label, if there are few."""
    order_digest: int
    """Tells apart two orders of the same labels. It is 0 once both have been seen."""
    source: Any
    """The labels themselves on a worker, and their packed bytes elsewhere."""
    order: Array | None = None
    """On a worker, the positions of the labels in sorted order. None if they are so already."""

    @classmethod
    def of(cls, source: Any, known: "AxisLabels | None" = None) -> "AxisLabels":
        """Most outputs have the labels of the first, which are `known` and sorted already."""
        if known and _are_identical(source, known.source):
            return known
        order, digest = _sorted(source)
        texts = list(map(label_text, source)) if len(source) <= _MOST_TEXTS else []
        order_digest = 1 if order is None else xxhash.xxh3_64_intdigest(order.data)
        return cls(digest, len(source), texts, order_digest, source, order)

    def fields(self) -> list[Any]:
        packed = self.source if isinstance(self.source, bytes) else pack_plain(self.source)
        return [self.digest, self.count, self.texts, self.order_digest, packed]

    def difference(self, other: "AxisLabels") -> str:
        for which, own, rest in ("first", self, other), ("second", other, self):
            if rest.count <= _MOST_TEXTS and (only := set(own.texts) - set(rest.texts)):
                return f"only the {which} has {min(only)[:100]}"
        if self.count != other.count:
            return f"the first has {self.count:,}, and the second {other.count:,}"
        if self.texts and len(set(self.texts)) < self.count:
            return "some labels repeat, so they must come in one order"
        return f"each has {self.count:,}, but not the same ones"

    def align(self, array: Array, axis: int = 0) -> Array:
        return array if self.order is None else array.take(self.order, axis)

    @functools.cached_property
    def _restored(self) -> tuple[Any, Array | None]:
        source = unpack_plain(self.source)
        order, _ = _sorted(source)
        return source, None if order is None else np.argsort(order)

    def unpacked(self) -> Any:
        """The labels as the function gave them."""
        return self._restored[0].copy()

    def unalign(self, array: Array, axis: int = 0) -> Array:
        """Undo `align`."""
        places = self._restored[1]
        return array if places is None else array.take(places, axis)


def _are_identical(one: Any, other: Any) -> bool:
    if isinstance(one, list) or isinstance(other, list):
        return type(one) is type(other) and bool(one == other)
    return one is other or bool(one.identical(other))


def _sorted(source: Any) -> tuple[Array | None, int]:
    """The order that sorts the labels, and their digest. Labels that repeat are left in place."""
    levels = [("", _as_texts(source))] if isinstance(source, list) else _levels(source)
    columns = [column for _, column in levels]
    order = None
    is_unique = (
        len(set(columns[0])) == len(source) if isinstance(source, list) else source.is_unique
    )
    if is_unique and (len(columns) > 1 or not (columns[0][1:] > columns[0][:-1]).all()):
        order = np.lexsort(columns[::-1])
        order = None if (np.diff(order) == 1).all() else order
    digest = xxhash.xxh3_64()
    for tag, column in levels:
        ordered = np.ascontiguousarray(column if order is None else column[order])
        digest.update(tag.encode(errors="surrogatepass"))
        digest.update("\n".join(ordered).encode() if ordered.dtype.hasobject else ordered.data)
    return order, digest.intdigest() if len(source) else 0


def _levels(index: Any) -> list[tuple[str, Array]]:
    """pandas matches the levels of a MultiIndex by name, if each has its own."""
    levels = [_sortable(index.get_level_values(level)) for level in range(index.nlevels)]
    names = [label_text(name) for name in index.names if name is not None]
    if len(levels) == 1 or len(set(names)) < len(levels):
        return levels
    named = sorted(zip(names, levels, strict=True), key=lambda it: it[0])
    return [(name + tag, column) for name, (tag, column) in named]


def _sortable(level: Any) -> tuple[str, Array]:
    """An array that does not depend on how pandas stores these labels, and what it measures."""
    if level.dtype.name == "category":
        level = level.astype(object)
    level = level.infer_objects() if level.dtype == object else level
    kind = level.dtype.kind
    if kind in "mM" and hasattr(level, "as_unit"):
        zone = "utc" if getattr(level, "tz", None) else ""
        coarse = level.as_unit("us")
        exact = coarse if level.unit != "ns" or coarse.equals(level) else level
        return f"{kind}{exact.unit}{zone}", np.asarray(exact.asi8)
    if kind in "iuf" and not level.hasnans:
        values = np.asarray(level)
        with np.errstate(invalid="ignore"):
            whole = values.astype(np.int64)
        return ("whole", whole) if (whole == values).all() else (kind, values.astype(f"{kind}8"))
    return "", _as_texts(level.tolist())


def _as_texts(labels: list[Any]) -> Array:
    return np.array(list(map(label_text, labels)), object)
