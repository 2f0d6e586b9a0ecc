"""The caller's handle on a job."""

import asyncio
import concurrent.futures
import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, TypeVar

from codedcast.api.results import Result, Status
from codedcast.errors import Error, JobCancelledError, JobTimeoutError

T = TypeVar("T")
_BAR_SECONDS = 0.5


def _notify(condition: threading.Condition) -> None:
    with condition:
        condition.notify_all()


class Job(concurrent.futures.Future[Result]):
    """A future that can also be awaited. It can be cancelled until it has ended."""

    def __init__(
        self,
        id: str,
        assemble: Callable[[dict[int, Any]], dict[Any, Any]],
        check_may_wait: Callable[[], None],
    ) -> None:
        super().__init__()
        self.id = id
        self.users: Sequence[Any] = ()
        """The users whose results will come back here, in the order of the demands."""
        self.status: Status | None = None
        """How the job stands, as the master says twice a second."""
        self._assemble, self._check_may_wait = assemble, check_may_wait
        # A callback that held the job would keep its results until the collector's next full run.
        accepted = self._accepted = threading.Event()
        self.add_done_callback(lambda _: accepted.set())
        self._arrivals: list[dict[int, Any]] = []
        changed = self._changed = threading.Condition()
        self.add_done_callback(lambda _: _notify(changed))
        self._process = os.getpid()

    def __await__(self) -> Generator[Any, None, Result]:
        self._check_process()
        return asyncio.wrap_future(self).__await__()

    def __repr__(self) -> str:
        failed = self.done() and not self.cancelled() and self.exception()
        state = "cancelled" if self.cancelled() else "done" if self.done() else "running"
        return f"<Job {self.id} {'failed' if failed else state}>"

    def running(self) -> bool:
        return not self.done()

    def result(self, timeout: float | None = None) -> Result:
        """A `timeout` here ends only the wait. The job's own is a keyword of `submit`."""
        return self._translated(super().result, timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        return self._translated(super().exception, timeout)

    def _translated(self, wait: Callable[[float | None], T], timeout: float | None) -> T:
        self._check_process()
        if not self.done():
            self._check_may_wait()
        try:
            return wait(timeout)
        except Error:
            raise
        except concurrent.futures.CancelledError:
            raise JobCancelledError("the job was cancelled") from None
        except TimeoutError:
            raise self._still_running(timeout) from None

    def _still_running(self, timeout: float | None) -> JobTimeoutError:
        state = f": it is {self.status.state}, {self.status.detail}" if self.status else ""
        return JobTimeoutError(f"the job has not ended after {timeout:g} s{state}")

    def _check_process(self) -> None:
        """A fork does not copy the thread that would end this job, and that may hold its locks."""
        if os.getpid() != self._process:
            self._condition, self._changed = threading.Condition(), threading.Condition()
            if not self.done():
                self._check_may_wait()

    def _add_arrivals(self, results: dict[int, Any]) -> None:
        self._arrivals.append(results)
        _notify(self._changed)

    def as_completed(self, timeout: float | None = None) -> Iterator[tuple[Any, Any]]:
        """Each user with its value, as soon as that has passed its check.

        If the job fails, its error comes after the users who were finished. `timeout` is for the
        whole of the wait.
        """
        self._check_process()
        deadline = None if timeout is None else time.monotonic() + timeout
        given = 0
        while fresh := self._arrivals_after(given, deadline, timeout):
            given += len(fresh)
            for results in fresh:
                yield from self._assemble(results).items()
        result = self.result()
        if not given:  # The results of MapReduce all come at its end.
            yield from result.items()

    def _arrivals_after(
        self, given: int, deadline: float | None, timeout: float | None
    ) -> list[dict[int, Any]]:
        """Empty once the job has ended and there are no more."""
        if not self.done():
            self._check_may_wait()
        left = None if deadline is None else deadline - time.monotonic()
        with self._changed:
            if not self._changed.wait_for(lambda: self.done() or self._arrivals[given:], left):
                raise self._still_running(timeout)
            return self._arrivals[given:]

    def watch(self) -> Result:
        """Wait for the result, with a progress bar if standard error is a terminal."""
        self._check_process()
        if sys.stderr and sys.stderr.isatty() and self._still_runs_after(_BAR_SECONDS):
            from tqdm import tqdm

            with tqdm(unit=" evaluations", leave=False) as bar:
                while self._still_runs_after(_BAR_SECONDS):
                    if status := self.status:
                        waiting = f"waiting {status.detail}" if status.waiting_for else ""
                        bar.total = status.to_evaluate or None
                        bar.set_description_str(waiting or status.function)
                        bar.update(status.evaluated - bar.n)
        return self.result()

    def _still_runs_after(self, seconds: float) -> bool:
        return bool(concurrent.futures.wait([self], seconds).not_done)
