"""The one reader of a task's files. No other part of a worker knows that some come in bundles."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import xxhash

from codedcast.errors import WorkerFaultError
from codedcast.fields import Array
from codedcast.storage.blobs import Stored, read
from codedcast.storage.datasets import read_reference
from codedcast.wire import pb, values
from codedcast.wire.arrays import unpack_vector
from codedcast.wire.packet import Buffer

_MOST_OPEN_BUNDLES = 1024


def read_blob(stored: Stored) -> Buffer:
    try:
        return read(stored)
    except OSError as error:
        raise WorkerFaultError(f"the worker can't read its copy of a file: {error}") from None


def reads_dataset(assign: pb.Assign) -> bool:
    """Whether the task's inputs are a dataset's files, and not blobs."""
    return bool(assign.dataset) and assign.WhichOneof("work") in ("mix", "map")


class FileReader:
    """Reads one task's files in order. Each is a fresh copy, which a call may change."""

    def __init__(
        self, assign: pb.Assign, inputs: Sequence[Stored], blame: Callable[[int], None]
    ) -> None:
        """`blame` is told the position of a file that can't be read."""
        self._assign, self._inputs, self._blame = assign, inputs, blame
        self._bundle_of = unpack_vector(assign.mix.bundle_of)
        self._place_of = unpack_vector(assign.mix.place_of)
        self._count = len(assign.inputs)
        self._outputs_start = self._count + len(assign.file_params)

    def _decode(self, start: int, position: int) -> Any:
        try:
            blob = read_blob(self._inputs[start + position])
            is_reference = not start and reads_dataset(self._assign)
            return read_reference(blob) if is_reference else values.decode(blob)
        except Exception:
            self._blame(position)
            raise

    def uncached(self) -> list[int]:
        """The positions of the files whose outputs the worker does not have."""
        return [at for at, it in enumerate(self._inputs[self._outputs_start :]) if not it]

    def cached(self, position: int) -> Any:
        return self._decode(self._outputs_start, position)

    def params(self, positions: Iterable[int] | None = None) -> Iterator[Any]:
        """The params of the files at these positions, or of all."""
        decoded = functools.partial(self._decode, self._count)
        return map(decoded, range(self._count) if positions is None else positions)

    def files(self, positions: Iterable[int] | None = None) -> Iterator[Any]:
        """The files at these positions, or all. Files in bundles are always all read."""
        decoded = functools.partial(self._decode, 0)
        if not len(self._place_of):
            return map(decoded, range(self._count) if positions is None else positions)
        bundles = map(functools.lru_cache(_MOST_OPEN_BUNDLES)(decoded), self._bundle_of.tolist())
        return map(operator.getitem, bundles, self._place_of.tolist())

    def hashes(self) -> Array:
        """A hash for each file, which is the same in every task."""
        hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, self._assign.inputs), np.uint64)
        if not len(self._place_of):
            return hashes
        return np.asarray(hashes[self._bundle_of] + self._place_of.astype(np.uint64))
