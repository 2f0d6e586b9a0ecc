"""A result as named plain arrays, which is how a .npz or a .csv holds it."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from codedcast.data.values.kinds import is_default_index, library_of, type_name
from codedcast.data.values.tensors import as_ordinary
from codedcast.fields import Array


class Leaf(NamedTuple):
    """One array of a result."""

    path: tuple[str, ...]
    values: Array

    labels: dict[str, Any]
    """For a labelled leaf, the pandas Index of each axis, by the axis's name."""

    def label_arrays(self) -> Iterator[tuple[str, Array]]:
        """The labels of each axis that has any, in a dtype that needs no pickle."""
        for axis, index in self.labels.items():
            if is_default_index(index):
                continue
            native = isinstance(index.dtype, np.dtype) and not index.dtype.hasobject
            yield axis, index.to_numpy() if native else np.array(list(map(_texts, index)))

    def titles(self) -> Iterator[str]:
        """A name for each value, in the order of `ravel`."""
        axes = self.labels.values() or map(range, self.values.shape)
        texts = ([_joined(label) for label in axis] for axis in axes)
        return map("/".join, itertools.product(*zip(self.path), *texts))


def leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[Leaf]:
    """Each array in the value. The columns of a polars or Arrow table count one by one."""
    kind = type_name(value)
    if kind == "numpy.ndarray" and value.dtype.kind in "biufc":
        yield Leaf(path, value, {})
    elif kind == "pandas.Series":
        yield Leaf(path, _numbers(value.to_numpy()), {"index": value.index})
    elif kind == "pandas.DataFrame":
        labels = {"index": value.index, "columns": value.columns}
        yield Leaf(path, _numbers(value.to_numpy()), labels)
    elif kind == "xarray.DataArray":
        yield Leaf(path, value.to_numpy(), {str(dim): value.get_index(dim) for dim in value.dims})
    elif (children := _children(value, path)) is not None:
        for key, child in children:
            yield from leaves(child, (*path, str(key)))
    elif value is not None or not path:
        yield Leaf(path, _plain(value), {})


def _children(value: Any, path: tuple[str, ...]) -> Any:
    """The (key, child) pairs of a container, or None for a leaf."""
    if isinstance(value, Mapping):
        return value.items()
    if type_name(value) in ("polars.DataFrame", "pyarrow.Table"):
        names = value.columns if library_of(value) == "polars" else value.column_names
        return ((name, value[name].to_numpy()) for name in names)
    if isinstance(value, list | tuple) and not _stacks(value, path):
        return enumerate(value)
    return None


def _stacks(items: Any, path: tuple[str, ...]) -> bool:
    """Whether a list is one array: of plain numbers, or a reducer's whole result of like arrays."""
    libraries = {"builtins"} if path else {"builtins", "numpy"}
    if set(map(library_of, items)) <= libraries:
        dtypes = {it.dtype for it in items if isinstance(it, np.ndarray)}
        nested = path and any(isinstance(it, list | tuple) for it in items)
        with suppress(ValueError):
            return len(dtypes) < 2 and not nested and not np.asarray(items).dtype.hasobject
    return False


def _plain(value: Any) -> Array:
    if isinstance(value, bytes):  # NumPy would read them as a string, and drop zeros at the end.
        return np.frombuffer(value, np.uint8)
    # The second call widens a scalar of bfloat16, which a .npy has no name for.
    return _numbers(as_ordinary(np.asarray(as_ordinary(value))))


def _numbers(array: Array) -> Array:
    """pandas and polars give text and nullable numbers as objects."""
    if array.dtype.hasobject and all(isinstance(it, str) for it in array.flat):
        return array.astype(str)
    if array.dtype.hasobject and all(isinstance(it, int | float) for it in array.flat):
        return np.array(array.tolist())
    return array


def _joined(label: object) -> str:
    return "/".join(map(str, label)) if isinstance(label, tuple) else str(label)


def _texts(label: object) -> str | list[str]:
    return [str(part) for part in label] if isinstance(label, tuple) else str(label)
