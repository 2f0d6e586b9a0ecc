"""Turn a job's files into blobs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from codedcast.data.library import Library
from codedcast.data.values.packing import pack_each
from codedcast.errors import InputError
from codedcast.wire import values
from codedcast.wire.packet import Buffer

_FEWEST_BUNDLED = 256
_LARGEST_BUNDLED = 512
# A worker that needs one file gets its whole bundle, so bundles are small.
_BUNDLE_BYTES, _MOST_PER_BUNDLE = 4096, 256


def one_by_one(library: Library) -> list[Buffer]:
    blobs: list[Buffer] = []
    try:
        for value in library.values:
            blobs.append(values.encode(value))
    except InputError as error:
        name = repr(library.names[len(blobs)]) if library.names else len(blobs)
        raise InputError(f"file {name}: {error}") from error
    return blobs


def in_bundles(files: Sequence[object]) -> tuple[list[Buffer], int] | None:
    """The bundles and the files in each, if they are many and all tiny.

    Naming and keeping such a file by itself would cost more than most functions do.
    """
    if len(files) < _FEWEST_BUNDLED:
        return None
    try:
        size, bundle = _bundler(files)
        if size > _LARGEST_BUNDLED:
            return None
        step = min(_BUNDLE_BYTES // size, _MOST_PER_BUNDLE)
        return [bundle(slice(at, at + step)) for at in range(0, len(files), step)], step
    except InputError:  # `one_by_one` names the file.
        return None


def _bundler(files: Any) -> tuple[int, Callable[[slice], Buffer]]:
    """The size of the largest file, or of one that is too large, and what makes a bundle."""
    if isinstance(files, np.ndarray) and files.dtype.kind in "biufc":
        return max(files[:1].nbytes, 1), lambda some: values.encode(files[some])
    if isinstance(files, range):
        size = max(map(len, pack_each((files[0], files[-1]))))
        return size, lambda some: values.encode(list(files[some]))
    packed, size = [], 0
    for file in pack_each(files):
        if (size := max(size, len(file))) > _LARGEST_BUNDLED:
            break
        packed.append(file)
    return size, lambda some: values.encode_packed(packed[some])
