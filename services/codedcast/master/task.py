"""A task is work that any suitable worker can do, any number of times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from codedcast.errors import Error, InputError, JobError
from codedcast.fields import Array
from codedcast.master.pool import Worker
from codedcast.wire import pb
from codedcast.wire.addresses import label_of
from codedcast.wire.arrays import pack_vector
from codedcast.wire.packet import Buffer

MOST_TRIES = 3


class Owner(Protocol):
    """What the dispatcher needs of a task's job."""

    id: str
    spec: pb.Open
    functions: Sequence[pb.Function]

    @property
    def streams(self) -> Array:
        """For each file, the number of its random stream."""

    def add_counts(self, counts: pb.Counts) -> None:
        """Add what a worker has counted to the report. That also shows progress."""

    def credit(self, worker: str, counts: pb.Counts, seconds: float) -> None:
        """Add the counts to the report, and to the share of the worker that took this long."""

    def name_of_file(self, file: int) -> str: ...

    def await_files(self, keys: list[bytes]) -> bool:
        """Whether any of these blobs are its own files, which the master must then get again."""

    def guard(self, step: Callable[[], None]) -> None: ...

    def on_failure(self, error: Error, file: int | None = None, attempt: int = 0) -> None:
        """A task has failed for good, perhaps on one of the job's files."""


@dataclass(eq=False)
class Task:
    """What to run and whom to tell. The dispatcher keeps track of where it runs."""

    job: Owner
    assign: pb.Assign
    inputs: Sequence[bytes]
    """Those of `assign`, which are slow to read from there."""
    done: Callable[[str, pb.Outcome], None]
    """Called once, with the worker and the outcome of the first copy that succeeds."""
    files: Sequence[int] | Array | None = None
    """The job's file at each position. With none, a failure is that of a partition."""
    payload: Buffer = b""
    preferred: str = ""
    pinned: bool = False
    """It is of use on the preferred worker only."""
    supply: Callable[[list[bytes], str], list["Task"]] = lambda _keys, _worker: []
    """Gives the tasks that bring these inputs to a worker again, if other tasks made them."""
    given_up: Callable[[], None] | None = None
    """If set, other tasks can stand in for this one. It is then never copied, and if its worker is
    lost it is cancelled, and this is called."""
    on_pace: Callable[[Worker, pb.Pace, int], None] | None = None
    """Is told each pace that a worker reports, and how many files it has evaluated."""
    held: Sequence[bytes] = ()
    """The files of the job's dataset that its worker must hold, as `Holders.holdings` has them."""

    def label(self, number: int) -> None:
        """Fill in the parts of its Assign that all kinds of task have."""
        self.assign.task, self.assign.job = number, self.job.id
        if self.files is not None:
            self.assign.streams.CopyFrom(
                pack_vector(self.job.streams[np.asarray(self.files, np.intp)])
            )

    def fail(self, problem: pb.Problem, culprit: int | None, worker: Worker) -> None:
        """Tell the job that this task has failed for good, last on this worker."""
        what, file, where = self.assign.function.name or "the job", None, ""
        if culprit is not None and self.files is None:
            where = f" on partition {culprit}"
        elif culprit is not None and self.files is not None:
            where = f" on {self.job.name_of_file(file := int(self.files[culprit]))}"
        tries = f"{MOST_TRIES} tries, the last by worker {label_of(worker.address)}"
        error: Error = JobError(f"{what} failed{where} ({tries}): {problem.text}")
        if problem.kind == pb.Problem.BAD_INPUT:
            error = InputError(f"{what}{where}: {problem.text}")
        self.job.guard(lambda: self.job.on_failure(error, file, self.assign.mix.attempt))

    def suits(self, worker: Worker) -> bool:
        return worker.can_run(self.job.functions) and worker.holds(self.job.spec.dataset, self.held)
