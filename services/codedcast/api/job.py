"""The caller's handle on a job."""

import asyncio
import concurrent.futures
import sys
import threading
from collections.abc import Callable, Generator
from typing import Any, TypeVar

from codedcast.api.results import Result, Status
from codedcast.errors import Error, JobCancelledError, JobTimeoutError

T = TypeVar("T")
_BAR_SECONDS = 0.5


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
        self.status: Status | None = None
        """The master's latest word, which comes twice a second."""
        self._assemble, self._check_may_wait = assemble, check_may_wait
        # A callback that held the job would keep its results until the collector's next full run.
        accepted = self._accepted = threading.Event()
        self.add_done_callback(lambda _: accepted.set())

    def __await__(self) -> Generator[Any, None, Result]:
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
        if not self.done():
            self._check_may_wait()
        try:
            return wait(timeout)
        except Error:
            raise
        except concurrent.futures.CancelledError:
            raise JobCancelledError("the job was cancelled") from None
        except TimeoutError:
            state = f": it is {self.status.state}, {self.status.detail}" if self.status else ""
            raise JobTimeoutError(f"the job has not ended after {timeout:g} s{state}") from None

    def watch(self) -> Result:
        """Wait for the result, with a progress bar if standard error is a terminal."""
        if sys.stderr and sys.stderr.isatty() and self._outlasts(_BAR_SECONDS):
            from tqdm import tqdm

            with tqdm(unit=" evaluations", leave=False) as bar:
                while self._outlasts(_BAR_SECONDS):
                    if status := self.status:
                        waiting = f"waiting {status.detail}" if status.waiting_for else ""
                        bar.total = status.to_evaluate or None
                        bar.set_description_str(waiting or status.function)
                        bar.update(status.evaluated - bar.n)
        return self.result()

    def _outlasts(self, seconds: float) -> bool:
        return bool(concurrent.futures.wait([self], seconds).not_done)
