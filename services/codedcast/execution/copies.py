"""Make a fresh copy of a job's params for each call, as cheaply as their type allows."""

import contextlib
import copy
import functools
import mmap
import pickle
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np

from codedcast.execution.reach import ATOMS
from codedcast.fields import Array
from codedcast.wire.arrays import raw_bytes

_LEAST_MAPPED_BYTES = 1 << 20
_ALIGNMENT = 64
# Writing the arrays to a file costs about as much as this many copies.
_COPIES_BEFORE_MAPPING = 3


def _is_immutable(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_immutable, value))
    return type(value) in ATOMS or isinstance(value, np.number | np.bool_)


class Copier:
    """Copies one value again and again. It belongs to a task, which closes it.

    Large arrays are mapped copy-on-write, so a call pays only for the pages that it touches.
    """

    def __init__(self, value: object) -> None:
        self._large: list[Array] = []
        self._offsets: list[int] = []
        self._copies = 0
        self._file = contextlib.ExitStack()
        self._descriptor: int | None = None
        self._mapping: mmap.mmap | None = None
        self._copy = self._compile(value)

    def copy(self) -> Any:
        if not self._large:
            return self._copy()
        if self._copies == _COPIES_BEFORE_MAPPING:
            # Plain copies need no disk, so they go on if it is full.
            with contextlib.suppress(OSError):
                self._write_large_arrays()
        self._copies += 1
        if self._descriptor is not None:
            self._mapping = mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_COPY)
        return self._copy()

    def close(self) -> None:
        self._file.close()
        # The functions that copy refer to this object, and would keep it until a collection.
        self._copy, self._mapping = lambda: None, None
        self._large.clear()

    def _write_large_arrays(self) -> None:
        with contextlib.ExitStack() as held:
            file = held.enter_context(tempfile.TemporaryFile())
            for array in self._large:
                self._offsets.append(file.tell())
                file.writelines([raw_bytes(array), bytes(-array.nbytes % _ALIGNMENT)])
            file.flush()
            self._descriptor, self._file = file.fileno(), held.pop_all()

    def _copy_large(self, number: int) -> Array:
        array = self._large[number]
        if self._mapping is None:
            return array.copy()
        return np.ndarray(array.shape, array.dtype, self._mapping, self._offsets[number])

    def _compile(self, value: Any) -> Callable[[], Any]:
        """A function that copies the value. All decisions are made here, once."""
        kind = type(value)
        if _is_immutable(value):
            return lambda: value
        if kind is np.ndarray and value.dtype.hasobject:
            is_flat = value.dtype == object and all(map(_is_immutable, value.flat))
            return value.copy if is_flat else functools.partial(copy.deepcopy, value)
        if kind is np.ndarray and value.nbytes >= _LEAST_MAPPED_BYTES:
            self._large.append(value)
            return functools.partial(self._copy_large, len(self._large) - 1)
        if kind is np.ndarray:
            return functools.partial(np.ndarray.copy, value)
        if kind is tuple:
            copy_items = self._compile(list(value))
            return lambda: tuple(copy_items())
        if kind is list or isinstance(value, dict):
            return self._compile_container(value)
        if kind.__module__.startswith("pandas"):
            # The copies that pandas makes share the objects in their cells.
            return functools.partial(pickle.loads, pickle.dumps(value, protocol=5))
        return functools.partial(copy.deepcopy, value)

    def _compile_container(self, container: Any) -> Callable[[], Any]:
        items = container.items() if isinstance(container, dict) else enumerate(container)
        mutable = [(key, self._compile(it)) for key, it in items if not _is_immutable(it)]

        def copy_container() -> Any:
            copied = container.copy()
            for key, copy_item in mutable:
                copied[key] = copy_item()
            return copied

        return copy_container
