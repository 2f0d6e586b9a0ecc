"""A task as a runner sees it: everything is at hand, and the result is a series of packets."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from codedcast.errors import Error
from codedcast.node.functions import UserFunction
from codedcast.node.store import Stored, read
from codedcast.wire import pb, values
from codedcast.wire.packet import Buffer, Packet
from codedcast.worker.workspace import Workspace

KEEP: tuple[str, ...] = ()
_FILES_AT_ONCE, _BYTES_AT_ONCE = 512, 1 << 18
_CULPRIT, _CALLS, _STOPPED = range(3)


class Emission(NamedTuple):
    to: Sequence[str]
    """The recipients, or KEEP for a blob that stays with the worker."""
    packet: Packet

    @property
    def is_outcome(self) -> bool:
        return isinstance(self.packet.header, pb.Outcome)


Emissions = Generator[Emission, None, pb.Outcome]


class StoppedError(Exception):
    """The task was dropped while it ran in a thread."""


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


@dataclass
class Order:
    assign: pb.Assign
    weights: Buffer
    inputs: Sequence[Stored]
    params: Stored | None
    function: UserFunction | None
    """Raises only `Error`, as `guarded` ensures. With none, a file is its own output."""
    progress: Progress
    workspace: Workspace

    def __post_init__(self) -> None:
        self._params = () if self.params is None else (values.decode(read(self.params)),)

    def call(self, culprit: int, *arguments: object) -> Any:
        if self.function is None:
            raise Error("this task has no function")
        self.progress.begin_call(culprit)
        return self.function(*arguments)

    def evaluations(self, *arguments: object) -> Iterator[Any]:
        """The function's value on each input, as it is asked for."""
        begin_call, function, files = self.progress.begin_call, self.function, self._files()
        arguments += self._params
        for position in range(len(self.inputs)):
            begin_call(position)
            yield function(next(files), *arguments) if function else next(files)

    def _files(self) -> Iterator[Any]:
        for start in range(0, len(self.inputs), _FILES_AT_ONCE):
            some: Sequence[Any] = self.inputs[start : start + _FILES_AT_ONCE]
            tiny = set(map(type, some)) == {bytes} and sum(map(len, some)) <= _BYTES_AT_ONCE
            yield from values.decode_all(some) if tiny else map(values.decode, map(read, some))
