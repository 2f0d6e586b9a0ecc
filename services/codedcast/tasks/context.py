"""What a running task is given, and the packets and progress that it gives back."""

import itertools
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from codedcast.errors import Error
from codedcast.fields import Array
from codedcast.storage.blobs import Stored
from codedcast.tasks.cache import OutputKeeper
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
"""A wrapper that gets the user's function and a call's arguments, and makes the call itself."""


class Run(NamedTuple):
    """The worker's action that starts a task, with the blobs that the task needs."""

    assign: pb.Assign
    weights: Buffer
    inputs: list[Stored]
    """The blobs of `assign.inputs`, `file_params` and `outputs`. A missing output is empty."""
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
        return int(self._cells[_CALLS])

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

    @property
    def is_stopped(self) -> bool:
        return bool(self._cells[_STOPPED])

    def check_stopped(self) -> None:
        if self.is_stopped:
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
class TaskContext:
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
    emit: Callable[[Emission], None]
    """Sends a packet at once, from where it can't be yielded."""

    def __post_init__(self) -> None:
        self._reader = FileReader(self.assign, self.inputs, self.progress.blame)
        emit = self.emit  # A cycle through this object would keep its files until a collection.
        self.keeper = OutputKeeper(self.assign, lambda packet: emit(Emission(KEEP, packet)))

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
        if self.caller is None:
            return self._as_they_are(positions, self._reader.files())
        if not self.assign.outputs:
            return self.caller.each(self._calls(positions, None, arguments), through)
        missing = self._reader.uncached()
        wanted, (positions, ahead) = set(missing), itertools.tee(positions)
        calls = self._calls(filter(wanted.__contains__, ahead), missing, arguments)
        return self._with_cached(positions, wanted, self.caller.each(calls, through))

    def _calls(
        self, claimed: Iterator[int], chosen: list[int] | None, arguments: tuple[object, ...]
    ) -> Iterator[Call]:
        """The calls for the `chosen` files, or for all, as far as the task claims them."""
        columns = [self._reader.files(chosen), *map(itertools.repeat, arguments)]
        if self.assign.file_params:
            columns.append(self._reader.params(chosen))
        numbers = unpack_vector(self.assign.streams)
        streams = (numbers if chosen is None else numbers[chosen]).tolist()
        return zip(claimed, streams, zip(*columns, strict=False), strict=False)

    def _with_cached(
        self, positions: Iterator[int], missing: set[int], fresh: Iterator[Any]
    ) -> Iterator[Any]:
        for position in positions:
            if position in missing:
                self.keeper.add(position, output := next(fresh))
                yield output
            else:
                self.progress.blame(position)
                yield self._reader.cached(position)

    def _as_they_are(self, positions: Iterator[int], files: Iterator[Any]) -> Iterator[Any]:
        for position, file in zip(positions, files, strict=False):
            self.progress.begin_call(position)
            yield file
