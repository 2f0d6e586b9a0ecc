"""Turn a job's files into blobs."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from codedcast.errors import InputError
from codedcast.fields import Array
from codedcast.inputs.library import Library
from codedcast.wire import values

_FEWEST_BUNDLED = 256
_LARGEST_BUNDLED = 512
# A worker that needs one file gets its whole bundle, so bundles are small.
_BUNDLE_BYTES, _MOST_PER_BUNDLE = 4096, 256


def one_by_one(library: Library) -> list[bytes]:
    blobs: list[bytes] = []
    try:
        for value in library.values:
            blobs.append(values.encode(value))
    except InputError as error:
        name = repr(library.names[len(blobs)]) if library.names else len(blobs)
        raise InputError(f"file {name}: {error}") from error
    return blobs


def in_bundles(files: Sequence[object]) -> tuple[list[bytes], int] | None:
    """The bundles and the files in each, if they are many and tiny.

    Naming and keeping such a file by itself would cost more than most functions do.
    """
    if len(files) < _FEWEST_BUNDLED:
        return None
    try:
        if (size := len(values.encode(files[0]))) > _LARGEST_BUNDLED:
            return None
        step, bundles = min(_BUNDLE_BYTES // size, _MOST_PER_BUNDLE), []
        for some in _runs(files, step):
            bundles.append(values.encode(some))
            if len(bundles[-1]) > 4 * _BUNDLE_BYTES:
                return None
    except InputError:  # `one_by_one` names the file.
        return None
    return bundles, step


def _runs(files: Sequence[object] | Array, step: int) -> Iterator[object]:
    if isinstance(files, np.ndarray) and files.dtype.kind in "biufc":
        return (files[start : start + step] for start in range(0, len(files), step))
    rest = iter(files)
    return iter(lambda: list(itertools.islice(rest, step)), [])
