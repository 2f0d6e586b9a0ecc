"""A task as a runner sees it: everything is at hand, and the result is a series of packets."""

import functools
import operator
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xxhash

from codedcast.errors import Error
from codedcast.fields import Array
from codedcast.storage.blobs import Stored, read
from codedcast.tasks.workspace import Workspace
from codedcast.wire import pb, values
from codedcast.wire.arrays import unpack_vector
from codedcast.wire.packet import Buffer, Packet

KEEP: tuple[str, ...] = ()
_MOST_OPEN_BUNDLES = 1024
_CULPRIT, _CALLS, _STOPPED = range(3)


class Run(NamedTuple):
    assign: pb.Assign
    weights: Buffer
    inputs: list[Stored]
    params: Stored | None


class Emission(NamedTuple):
    to: Sequence[str]
    """The recipients, or KEEP for a blob that stays with the worker."""
    packet: Packet

    @property
    def is_outcome(self) -> bool:
        return isinstance(self.packet.header, pb.Outcome)


Emissions = Generator[Emission, None, pb.Outcome]


class StoppedError(Exception):
    """The task was dropped while it ran."""


class Progress:
    """Lives in shared memory where the runner is a process, so that a crash leaves it readable."""

    BYTES = 24

    def __init__(self, memory: Any = None) -> None:
        self._cells = memoryview(memory or bytearray(self.BYTES)).cast("q")
        self.reset()

    def reset(self) -> None:
        self._cells[_CULPRIT], self._cells[_CALLS] = -1, 0

    @property
    def culprit(self) -> int | None:
        """The input or partition that user code is working on."""
        return None if self._cells[_CULPRIT] < 0 else self._cells[_CULPRIT]

    @property
    def calls(self) -> int:
        return self._cells[_CALLS]

    def begin_call(self, culprit: int) -> None:
        if self._cells[_STOPPED]:
            raise StoppedError
        self._cells[_CULPRIT] = culprit
        self._cells[_CALLS] += 1

    def end_calls(self) -> None:
        self._cells[_CULPRIT] = -1

    def stop(self) -> None:
        self._cells[_STOPPED] = 1


def files_in(assign: pb.Assign) -> int:
    """A mix has a row of weights for each file, whether or not its inputs are bundles."""
    return assign.mix.weights.rows or len(assign.inputs)


@dataclass
class Order:
    assign: pb.Assign
    weights: Buffer
    inputs: Sequence[Stored]
    params: Stored | None
    function: Callable[..., Any] | None
    """Raises only `Error`, as `guarded` ensures. With none, a file is its own output."""
    progress: Progress
    workspace: Workspace

    def __post_init__(self) -> None:
        self._params = () if self.params is None else (values.decode(read(self.params)),)
        self._bundle_of = unpack_vector(self.assign.mix.bundle_of)
        self._place_of = unpack_vector(self.assign.mix.place_of)

    def seeds(self) -> Array:
        """A hash for each file, which is the same in every task."""
        hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, self.assign.inputs), np.uint64)
        if not len(self._place_of):
            return hashes
        return np.asarray(hashes[self._bundle_of] + self._place_of.astype(np.uint64))

    def call(self, culprit: int, *arguments: object, through: Callable[..., Any]) -> Any:
        """The value of `through(function, *arguments)`, which calls the function as it needs to."""
        if self.function is None:
            raise Error("this task has no function")
        self.progress.begin_call(culprit)
        return through(self.function, *arguments)

    def evaluations(self, *arguments: object, through: Any = None) -> Iterator[Any]:
        """The function's value on each file, as it is asked for."""
        begin_call, function, files = self.progress.begin_call, self.function, self._files()
        function = functools.partial(through, function) if through else function
        arguments += self._params
        for position in range(files_in(self.assign)):
            begin_call(position)
            yield function(next(files), *arguments) if function else next(files)

    def _files(self) -> Iterator[Any]:
        def decoded(position: int) -> Any:
            return values.decode(read(self.inputs[position]))

        if not len(self._place_of):
            return map(decoded, range(len(self.inputs)))
        bundles = map(functools.lru_cache(_MOST_OPEN_BUNDLES)(decoded), self._bundle_of.tolist())
        return map(operator.getitem, bundles, self._place_of.tolist())
