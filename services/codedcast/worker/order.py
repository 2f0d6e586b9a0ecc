"""A task as a runner sees it: everything is at hand, and the result is a series of packets."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from codedcast.errors import Error
from codedcast.node.functions import UserFunction
from codedcast.node.store import Stored, read
from codedcast.wire import pb, values
from codedcast.wire.packet import Packet

KEEP: tuple[str, ...] = ()


class Emission(NamedTuple):
    to: Sequence[str]
    """The recipients, or KEEP for a blob that stays with the worker."""
    packet: Packet


Emissions = Generator[Emission, None, pb.Outcome]


class StoppedError(Exception):
    """The task was dropped while it ran in a thread."""


class Progress:
    """Lives in shared memory where the runner is a process, so that a crash leaves it readable."""

    BYTES = 24
    _CULPRIT, _CALLS, _STOPPED = range(3)

    def __init__(self, memory: Any = None) -> None:
        self._cells = memoryview(memory or bytearray(self.BYTES)).cast("q")
        self.reset()

    def reset(self) -> None:
        self._cells[self._CULPRIT], self._cells[self._CALLS] = -1, 0

    @property
    def culprit(self) -> int | None:
        """The input or partition that user code is working on."""
        return None if self._cells[self._CULPRIT] < 0 else self._cells[self._CULPRIT]

    @property
    def calls(self) -> int:
        return self._cells[self._CALLS]

    def begin_call(self, culprit: int) -> None:
        if self._cells[self._STOPPED]:
            raise StoppedError
        self._cells[self._CULPRIT] = culprit
        self._cells[self._CALLS] += 1

    def end_calls(self) -> None:
        self._cells[self._CULPRIT] = -1

    def stop(self) -> None:
        self._cells[self._STOPPED] = 1


@dataclass
class Order:
    assign: pb.Assign
    inputs: Sequence[Stored]
    params: Stored | None
    function: UserFunction | None
    """Raises only `Error`, as `guarded` ensures. With none, a file is its own output."""
    progress: Progress

    def __post_init__(self) -> None:
        self._params = () if self.params is None else (values.decode(read(self.params)),)

    def call(self, culprit: int, *arguments: object) -> Any:
        if self.function is None:
            raise Error("this task has no function")
        self.progress.begin_call(culprit)
        return self.function(*arguments)

    def evaluate(self, position: int, *arguments: object) -> Any:
        """The function's value on one input."""
        self.progress.begin_call(position)
        file = values.decode(read(self.inputs[position]))
        return self.function(file, *arguments, *self._params) if self.function else file
