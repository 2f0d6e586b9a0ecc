"""A task as a runner sees it: everything is at hand, and the result is a series of packets."""

import itertools
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from codedcast.errors import Error
from codedcast.fields import Array
from codedcast.storage.blobs import Stored
from codedcast.tasks.claims import Claims
from codedcast.tasks.inputs import FileReader
from codedcast.tasks.workspace import Workspace
from codedcast.wire import pb
from codedcast.wire.arrays import unpack_vector
from codedcast.wire.packet import Buffer, Packet

KEEP: tuple[str, ...] = ()
_CULPRIT, _CALLS, _STOPPED, _PAUSED = range(4)
_PAUSE_SECONDS = 0.02

Call = tuple[int, int, tuple[Any, ...]]
"""What to blame if a call fails, the number of its random stream, and its arguments."""
Driver = Callable[..., Any]
"""Is given the user's function and a call's arguments, and calls the function as it needs to."""


class Run(NamedTuple):
    """The worker's action that starts a task, with the blobs that the task needs."""

    assign: pb.Assign
    weights: Buffer
    inputs: list[Stored]
    params: Stored | None


class Emission(NamedTuple):
    """A packet that a task has made."""

    to: Sequence[str]
    """The recipients, or KEEP for a blob that stays with the worker."""
    packet: Packet

    @property
    def is_outcome(self) -> bool:
        return isinstance(self.packet.header, pb.Outcome)


Emissions = Generator[Emission, None, pb.Outcome]


class Caller(Protocol):
    """Calls the user's function for one task, with the job's params as the last argument."""

    def each(self, calls: Iterable[Call], through: Driver | None) -> Iterator[Any]:
        """The outputs, as they are asked for. Raises only `Error` for a call that fails."""


class StoppedError(Exception):
    """The task was dropped while it ran."""


class Progress:
    """How far a task has come, and whether it should go on. The task and its worker share it.

    Where the task runs in a process this is shared memory, so that a crash leaves it readable.
    """

    BYTES = 32 + Claims.BYTES

    def __init__(
        self, memory: Any = None, on_calls_ended: Callable[[], None] | None = None
    ) -> None:
        memory = memoryview(memory or bytearray(self.BYTES))
        self._cells = memory[: -Claims.BYTES].cast("q")
        self.claims = Claims(memory[-Claims.BYTES :])
        self.on_calls_ended = on_calls_ended
        self.reset()

    def reset(self) -> None:
        self._cells[_CULPRIT], self._cells[_CALLS], self._cells[_PAUSED] = -1, 0, 0
        self.claims.reset()

    @property
    def culprit(self) -> int | None:
        """The input or partition that user code is working on."""
        return None if self._cells[_CULPRIT] < 0 else self._cells[_CULPRIT]

    @property
    def calls(self) -> int:
        """The calls that have begun."""
        return self._cells[_CALLS]

    @property
    def finished(self) -> int:
        """The calls that have ended."""
        return max(0, self.calls - (self.culprit is not None))

    def blame(self, culprit: int) -> None:
        self._cells[_CULPRIT] = culprit

    def begin_call(self, culprit: int) -> None:
        cells = self._cells
        if cells[_STOPPED]:
            raise StoppedError
        cells[_CULPRIT] = culprit
        cells[_CALLS] += 1

    def end_calls(self) -> None:
        """The last output has been copied, so another task may now call the function."""
        self._cells[_CULPRIT] = -1
        if self.on_calls_ended:
            self.on_calls_ended()

    def stop(self) -> None:
        self._cells[_STOPPED] = 1

    def check_stopped(self) -> None:
        if self._cells[_STOPPED]:
            raise StoppedError

    def set_paused(self, paused: bool) -> None:
        self._cells[_PAUSED] = paused

    def wait_while_paused(self) -> None:
        while self._cells[_PAUSED]:
            self._cells[_CULPRIT] = -1
            self.check_stopped()
            time.sleep(_PAUSE_SECONDS)


def files_in(assign: pb.Assign) -> int:
    return assign.mix.weights.rows or len(assign.inputs)


@dataclass
class Order:
    """All that one task works with. It lives as long as the task runs.

    A function may reuse its output. So copy each output before you ask for the next, emit a
    packet, or call `progress.end_calls`.
    """

    assign: pb.Assign
    weights: Buffer
    inputs: Sequence[Stored]
    caller: Caller | None
    """With none, a file is its own output."""
    progress: Progress
    workspace: Workspace

    def __post_init__(self) -> None:
        self._reader = FileReader(self.assign, self.inputs)

    def seeds(self) -> Array:
        """A hash for each file, which is the same in every task."""
        return self._reader.hashes()

    def call(self, partition: int, *arguments: object, through: Driver) -> Any:
        """Reduce one partition."""
        if self.caller is None:
            raise Error("this task has no function")
        (output,) = self.caller.each([(partition, partition, arguments)], through)
        return output

    def evaluations(self, *arguments: object, through: Driver | None = None) -> Iterator[Any]:
        """The function's value on each file, as it is asked for, until the task is trimmed."""
        positions = self.progress.claims.positions(files_in(self.assign))
        files = self._reader.files(self.progress.blame)
        if self.caller is None:
            return self._as_they_are(positions, files)
        own_params = [self._reader.params(self.progress.blame)] if self.assign.file_params else []
        each = zip(files, *map(itertools.repeat, arguments), *own_params, strict=False)
        # Files that the master has not numbered still get streams that no other file has.
        streams = unpack_vector(self.assign.files).tolist() or itertools.count(
            self.assign.task << 20
        )
        return self.caller.each(zip(positions, streams, each, strict=False), through)

    def _as_they_are(self, positions: Iterator[int], files: Iterator[Any]) -> Iterator[Any]:
        for position, file in zip(positions, files, strict=False):
            self.progress.begin_call(position)
            yield file
