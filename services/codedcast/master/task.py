"""A task is work that any suitable worker can do, any number of times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from codedcast.errors import Error
from codedcast.master.pool import Worker
from codedcast.runtime.machine import Retry
from codedcast.wire import pb
from codedcast.wire.packet import Buffer, Packet


class Owner(Protocol):
    """What the dispatcher needs of a job."""

    id: str
    functions: Sequence[pb.Function]
    report: pb.Report
    tasks: set["Task"]
    progressed: float

    def supply(self, keys: list[bytes], worker: str) -> list["Task"]:
        """Tasks that bring these blobs to a worker again."""

    def guard(self, step: Callable[[], None]) -> None: ...

    def end(self, error: Error | None) -> None: ...


@dataclass
class Batch:
    """Tasks that began together, and so should end at about the same time."""

    size: int
    finished: int = 0
    longest: float = 0.0


@dataclass(eq=False)
class Copy:
    """One worker's run of a task."""

    task: "Task"
    worker: Worker
    started: float
    retry: Retry
    packet: Packet
    supplies: list["Task"] = field(default_factory=list)
    """The tasks that make the blobs which the worker lacks."""
    shortages: int = 0


@dataclass(eq=False)
class Task:
    job: Owner
    assign: pb.Assign
    inputs: Sequence[bytes]
    """Those of `assign`, which are slow to read from there."""
    done: Callable[["Task", str, pb.Outcome], None]
    """Called once, with the worker and the outcome of the first copy that succeeds."""
    name_of: Callable[[int], str]
    """Names the culprit of a failure."""
    payload: Buffer = b""
    preferred: str = ""
    pinned: bool = False
    """It is of use on the preferred worker only."""
    batch: Batch = field(default_factory=lambda: Batch(1))
    supplies: Copy | None = None
    copies: dict[str, Copy] = field(default_factory=dict)
    failed_on: list[str] = field(default_factory=list)
    losses: int = 0
    evaluated: int = 0
