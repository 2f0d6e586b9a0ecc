"""Turn a job's files into blobs. Those of a large folder are read again when they are sent."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from codedcast.data.folders import holds_array
from codedcast.data.library import Library
from codedcast.data.names import quoted
from codedcast.data.reading import VALUE_READERS, reading
from codedcast.data.retrying import retry_parser_race
from codedcast.data.values import arrays
from codedcast.data.values.packing import pack_each
from codedcast.errors import InputError
from codedcast.wire import values
from codedcast.wire.blobs import Streamed, cut
from codedcast.wire.packet import Buffer

_FEWEST_BUNDLED = 256
_LARGEST_BUNDLED = 512
# A worker that needs one file gets its whole bundle, so bundles are small.
_BUNDLE_BYTES, _MOST_PER_BUNDLE = 4096, 256

_KEPT_BYTES = 64 << 20
"""How much of a folder stays in memory, which saves reading a small one twice."""

_LARGEST_READ_WHOLE = 8 << 20
_open_memmap = retry_parser_race(np.lib.format.open_memmap)


def to_blobs(
    library: Library, *, bundled: bool, padded: bool = False
) -> tuple[Sequence[Buffer | Streamed], int]:
    """The blobs, and the number of files in each if they are bundles, or else 0.

    With `padded`, files that are all bytes are made as long as the longest, with zeros.
    """
    if library.paths is not None:
        longest = max(map(_size, library.paths))
        if not bundled or longest > 2 * _LARGEST_BUNDLED:
            padded = padded and not any(_is_parsed(library, path) for path in library.paths)
            return list(_from_folder(library, library.paths, longest if padded else 0)), 0
    if padded:
        library = _padded(library)
    return (in_bundles(library.values) if bundled else None) or (one_by_one(library), 0)


def _padded(library: Library) -> Library:
    files: Sequence[Any] = library.values
    if not all(isinstance(file, bytes | bytearray) for file in files):
        return library
    longest = max(map(len, files))
    return Library([bytes(file).ljust(longest, b"\0") for file in files], library.names)


def one_by_one(library: Library, what: str = "file") -> list[Buffer]:
    blobs: list[Buffer] = []
    try:
        for value in library.values:
            blobs.append(values.encode(value))
    except InputError as error:
        name = quoted(library.names[len(blobs)]) if library.names else len(blobs)
        raise InputError(f"{what} {name}: {error}") from error
    return blobs


def _from_folder(
    library: Library, paths: Sequence[Path], length: int
) -> Iterator[Buffer | Streamed]:
    def encoded(at: int) -> Buffer:
        value: Any = library.values[at]
        with reading(paths[at]):
            return values.encode(value.ljust(length, b"\0") if length else value)

    def read_whole(at: int, step: int) -> Iterator[Buffer]:
        return cut(encoded(at), step)

    room = _KEPT_BYTES
    for at, path in enumerate(paths):
        size = max(_size(path), length)
        if size <= room:
            blob = encoded(at)
            room -= len(blob)
            yield blob
        elif size > _LARGEST_READ_WHOLE and _is_raw(library, path):
            yield Streamed(partial(_read_in_pieces, path, length), str(path))
        else:
            yield Streamed(partial(read_whole, at), str(path))


def _size(path: Path) -> int:
    with reading(path):
        return path.stat().st_size


def _is_parsed(library: Library, path: Path) -> bool:
    return holds_array(path.name) or (library.parsed and path.suffix.lower() in VALUE_READERS)


def _is_raw(library: Library, path: Path) -> bool:
    """Whether the file's blob is a header followed by a stretch of the file as it lies."""
    if not holds_array(path.name):
        return not _is_parsed(library, path)
    with reading(path):
        return bool(_open_memmap(path, "r").flags.c_contiguous)


def _read_in_pieces(path: Path, length: int, step: int) -> Iterator[Buffer]:
    """The blob that `values.encode` would make of the file, `step` bytes at a time."""
    with reading(path), path.open("rb") as file:
        head, size = values.BYTES_TAG, max(path.stat().st_size, length)
        if holds_array(path.name):
            array = _open_memmap(path, "r")  # Only its header is read.
            head, size = arrays.header(arrays.form_of(array) or ""), array.nbytes
            file.seek(array.offset)
        total = len(head) + size
        for start in range(0, total, step):
            wanted, piece = min(step, total - start), head[start : start + step]
            yield (piece + file.read(wanted - len(piece))).ljust(wanted, b"\0")


def in_bundles(files: Sequence[object]) -> tuple[list[Buffer], int] | None:
    """The bundles and the number of files in each, if the files are many and all tiny.

    Naming and storing such a file by itself would cost more than most functions do.
    """
    if len(files) < _FEWEST_BUNDLED:
        return None
    try:
        size, bundle = _bundler(files)
        if size > _LARGEST_BUNDLED:
            return None
        step = min(_BUNDLE_BYTES // size, _MOST_PER_BUNDLE)
        return [bundle(slice(at, at + step)) for at in range(0, len(files), step)], step
    except InputError:  # `one_by_one` meets the same error, and names the file.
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
