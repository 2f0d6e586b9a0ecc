"""What the master remembers of jobs, in memory and in its journal."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

from cachetools import FIFOCache

from codedcast.errors import Error, JobCancelledError
from codedcast.runtime.machine import Effects
from codedcast.storage import journal
from codedcast.wire import pb
from codedcast.wire.addresses import owner_of
from codedcast.wire.problems import to_problem


def failed_status(job: str, error: Error) -> pb.Status:
    state = pb.Status.CANCELLED if isinstance(error, JobCancelledError) else pb.Status.FAILED
    return pb.Status(job=job, state=state, problem=to_problem(error))


class Records:
    """The endings of recent jobs, and the journal's writes that have not succeeded yet.

    The master answers from memory, so jobs go on while the disk fails. The writes are then
    repeated, in order, until it works again.
    """

    def __init__(self, effects: Effects, saved: journal.Journal) -> None:
        self._effects, self.journal = effects, saved
        self.endings: FIFOCache[str, tuple[str, pb.Status]] = FIFOCache(journal.KEPT_JOBS)
        """The owner and the last status of each, by its id."""
        self.endings.update((status.job, (owner, status)) for owner, status in saved.endings())
        self.fault: BaseException | None = None
        """Why the journal can't be written at present."""
        self._writes: deque[tuple[Callable[[], None], Callable[[], None]]] = deque()
        self._writing = False

    def announce_ending(self, client: str, status: pb.Status) -> None:
        self.endings[status.job] = owner_of(client), status
        self.write(lambda: self.journal.ended(owner_of(client), status))
        self._effects.meter.count("jobs", label=pb.Status.State.Name(status.state).lower())
        self._effects.send(client, status)

    def write(self, work: Callable[[], None], then: Callable[[], None] = lambda: None) -> None:
        self._writes.append((work, then))
        if not self.fault:
            self.flush()

    def flush(self) -> None:
        done: list[Callable[[], None]] = []

        def write_all() -> None:
            while self._writes:
                self._writes[0][0]()
                done.append(self._writes.popleft()[1])

        def finish(outcome: Future[None]) -> None:
            self._writing, self.fault = False, outcome.exception()
            self._effects.meter.count("storage_errors", bool(self.fault))
            for then in done:
                then()

        if self._writes and not self._writing:
            self._writing = True
            self._effects.store(write_all, finish)
