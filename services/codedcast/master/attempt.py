"""One run of a job's tasks, and the delivery of what they make. Both kinds of job use it.

Once every task has reported, each receiver gets a verdict. It answers with what it still lacks,
and that is made again.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from codedcast.errors import JobError
from codedcast.master.dispatch import MOST_SHORTAGES, Dispatcher
from codedcast.master.pool import Worker
from codedcast.master.task import Task
from codedcast.runtime.machine import Effects, Retry
from codedcast.wire import pb
from codedcast.wire.arrays import unpack_vector
from codedcast.wire.packet import Header, MalformedError
from codedcast.wire.problems import to_problem


class Phase(Enum):
    """Where an attempt stands. Only `Attempt._move` changes it, by `TRANSITIONS`."""

    COMPUTING = auto()
    DELIVERING = auto()
    REPAIRING = auto()
    CLOSED = auto()


class Event(Enum):
    TASKS_DONE = auto()
    DATA_LOST = auto()
    CLOSE = auto()


TRANSITIONS = {
    (Phase.COMPUTING, Event.TASKS_DONE): Phase.DELIVERING,
    (Phase.DELIVERING, Event.DATA_LOST): Phase.REPAIRING,
    (Phase.REPAIRING, Event.TASKS_DONE): Phase.DELIVERING,
    **{(phase, Event.CLOSE): Phase.CLOSED for phase in Phase},
}


@dataclass
class _Delivery:
    """The exchange of verdicts and receipts with one receiver."""

    retry: Retry
    serial: int = 1
    """The number of the latest verdict. It also counts how often the receiver lacked data."""
    lacking: list[int] | None = None


class Attempt:
    """Owned by its job, until every receiver has its results or the job gives it up.

    A subclass says which tasks to run, what a verdict holds, and how to make lost data again.
    """

    def __init__(
        self, id: int, effects: Effects, dispatcher: Dispatcher, receivers: Iterable[str]
    ) -> None:
        self.id, self.phase = id, Phase.COMPUTING
        self.effects, self._dispatcher = effects, dispatcher
        self.deliveries = {receiver: _Delivery(Retry(effects)) for receiver in receivers}
        """The receivers that do not have their results yet."""
        self._tasks: dict[Task, None] = {}
        self._next_stage: Callable[[], None] | None = None

    def check(self) -> None:
        """Called once, when every task has reported and before the first verdict."""

    def awaited_workers(self) -> list[Worker]:
        """The workers that it waits for, although they run none of its tasks."""
        return []

    def verdict(self, receiver: str, serial: int) -> Header:
        raise NotImplementedError

    def shortage(self, receiver: str, receipt: pb.Receipt) -> list[int]:
        """What must be made again for a receiver that lacks data."""
        raise NotImplementedError

    def repair_tasks(self, lacked_by: dict[int, list[str]]) -> list[Task]:
        raise NotImplementedError

    def repair(self, lacked_by: dict[int, list[str]]) -> None:
        self.run(self.repair_tasks(lacked_by))

    def on_received(self, receiver: str, receipt: pb.Receipt) -> None:
        """A receiver has all that it was sent, or its receipt says why it has given up."""
        raise NotImplementedError

    def _move(self, event: Event) -> None:
        self.phase = TRANSITIONS[self.phase, event]

    def run(self, tasks: list[Task], then: Callable[[], None] | None = None) -> None:
        """Run one stage of tasks. After it comes `then`, or with none the delivery."""
        self._next_stage = then
        self.add(tasks)
        if not tasks:
            self._end_stage()

    def add(self, tasks: list[Task]) -> None:
        """Add tasks to the stage that is running."""
        for task in tasks:
            self._tasks[task] = None
            task.done = self._ending_stage(task, task.done)
        self._dispatcher.submit(tasks)

    def _ending_stage(
        self, task: Task, absorb: Callable[[str, pb.Outcome], None]
    ) -> Callable[[str, pb.Outcome], None]:
        def done(worker: str, outcome: pb.Outcome) -> None:
            del self._tasks[task], task.done  # The task and this closure refer to each other.
            absorb(worker, outcome)
            if not self._tasks and self.phase is not Phase.CLOSED:
                self._end_stage()

        return done

    def _end_stage(self) -> None:
        if self._next_stage:
            self._next_stage()
            return
        was_computing = self.phase is Phase.COMPUTING
        self._move(Event.TASKS_DONE)
        if was_computing:
            self.check()
        for receiver, delivery in self.deliveries.items():
            if delivery.lacking is None:
                delivery.retry.reset()
                self.effects.send(receiver, self.verdict(receiver, delivery.serial))

    def on_receipt(self, receiver: str, receipt: pb.Receipt) -> None:
        delivery = self.deliveries.get(receiver)
        if delivery is None:
            return
        if not (receipt.lacks_decoding or receipt.HasField("lacking")):
            if self.phase is Phase.COMPUTING and not receipt.HasField("problem"):
                raise MalformedError("a receipt came before its verdict")
            self.on_received(receiver, receipt)
            self.dismiss(receiver)
        elif receipt.serial != delivery.serial or self.phase is Phase.COMPUTING:
            return
        elif delivery.serial > MOST_SHORTAGES:
            lost = JobError(f"the workers' messages did not get through in {MOST_SHORTAGES} tries")
            self.on_receipt(receiver, pb.Receipt(problem=to_problem(lost)))
        else:
            delivery.serial += 1
            delivery.lacking = self.shortage(receiver, receipt)

    def dismiss(self, receiver: str) -> None:
        """Expect no more of a receiver. The attempt closes with its last one."""
        self.deliveries.pop(receiver, None)
        if not self.deliveries:
            self.close()

    def make_due(self, receiver: str) -> None:
        """The receiver is back after an absence, so it gets its verdict at once."""
        if receiver in self.deliveries:
            self.deliveries[receiver].retry.make_due()

    def tick(self) -> None:
        if self.phase is not Phase.DELIVERING:
            return
        # Shortages are gathered over a tick, so that one repair serves them all.
        lacked_by: dict[int, list[str]] = defaultdict(list)
        for receiver, delivery in self.deliveries.items():
            if delivery.lacking is not None:
                for item in delivery.lacking:
                    lacked_by[item].append(receiver)
                delivery.lacking = None
                delivery.retry.make_due()
            elif delivery.retry.is_due():
                self.effects.send(receiver, self.verdict(receiver, delivery.serial))
        if lacked_by:
            self.effects.meter.count("repairs", label="lost_data")
            self._move(Event.DATA_LOST)
            self.repair(lacked_by)

    def close(self) -> None:
        self._move(Event.CLOSE)
        for task in self._tasks:
            self._dispatcher.cancel(task)
        self._tasks, self.deliveries, self._next_stage = {}, {}, None


def lacking_among(expected: Iterable[int], receipt: pb.Receipt) -> list[int]:
    return list(np.intersect1d(unpack_vector(receipt.lacking), np.asarray(expected)).tolist())
