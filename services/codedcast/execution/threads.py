"""Run tasks inside the caller's process, and move calls out of it where that is faster."""

import contextlib
import functools
import threading
import time
from collections.abc import AsyncGenerator, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from codedcast.errors import JobError
from codedcast.execution.blas import one_blas_thread
from codedcast.execution.calls import guarded
from codedcast.execution.functions import UserFunction
from codedcast.execution.relay import from_thread
from codedcast.runtime.cores import thread_variables
from codedcast.tasks.order import Emission, Progress, Run, StoppedError, files_in
from codedcast.tasks.perform import perform
from codedcast.tasks.workspace import Workspace

if TYPE_CHECKING:
    from codedcast.execution.offload import Parcel

# A process takes about this long to start, so shorter work stays in threads.
_START_SECONDS = 0.3
# What it costs to make one call in another process.
_CALL_SECONDS, _BYTES_PER_SECOND = 0.001, 500e6
# A first call that lasts longer than this shows the function to be costly.
_PROBE_SECONDS = 0.02
# Threads that make calls this short spend most of their time handing over the GIL.
_TINY_SECONDS = 5e-5
_UNTIMED_CALLS = 15


class SharedFunction:
    """A caller's function, and what its first call showed about it."""

    def __init__(self, function: UserFunction) -> None:
        self.function = function
        self.probing = threading.Lock()
        self.probed = threading.Event()
        self.movable = True
        self.turn = threading.Lock()
        """Held for a run of tiny calls."""

    @functools.cached_property
    def parcel(self) -> "Parcel | None":
        from codedcast.execution import offload

        return offload.pack(self.function)


class _FailedElsewhereError(Exception):
    """The move may be to blame, so the call is made again here."""


class _Execution:
    def __init__(self, run: Run, shared: SharedFunction | None, runners: "ThreadRunners") -> None:
        self._run, self._shared, self._runners = run, shared, runners
        self.progress = Progress()
        self._pool: Any = None
        self._unsent: Parcel | None = None
        self._untimed = 0
        self._has_turn = False
        self._stopped = False

    def emissions(self) -> AsyncGenerator[Emission]:
        return from_thread(self._perform(), self.stop)

    def _perform(self) -> Iterator[Emission]:
        function = functools.partial(self._call, self._shared) if self._shared else None
        try:
            with one_blas_thread():
                for emission in perform(*self._run, function, self.progress, Workspace()):
                    self._take_turn(False)
                    yield emission
        finally:
            self._take_turn(False)
            if self._pool and not self._stopped:
                self._runners.idle_pools.append(self._pool)
                self._pool = None

    def _take_turn(self, wanted: bool) -> None:
        if self._shared and wanted and not self._has_turn:
            self._has_turn = self._shared.turn.acquire(timeout=_PROBE_SECONDS)
        elif self._shared and self._has_turn and not wanted:
            self._has_turn = False
            self._shared.turn.release()

    def _call(self, shared: SharedFunction, *arguments: object) -> object:
        if self._untimed:
            self._untimed -= 1
            return guarded(shared.function, *arguments)
        # Two first calls at once would fight over the GIL, so one waits to see how the other does.
        waits = not (shared.probed.is_set() or shared.probing.acquire(blocking=False))
        if waits and not shared.probed.wait(_PROBE_SECONDS):
            self._consider_moving(shared, 5 * _PROBE_SECONDS)
        if self._pool and shared.movable:
            with contextlib.suppress(_FailedElsewhereError):
                return self._call_in_pool(arguments)
            shared.movable = False
        started, worked = time.perf_counter(), time.thread_time()
        try:
            value = guarded(shared.function, *arguments)
        finally:
            shared.probed.set()
        # A call that mostly waits, as for a network, gains nothing from a process.
        busy, elapsed = time.thread_time() - worked, time.perf_counter() - started
        self._take_turn(elapsed < _TINY_SECONDS)
        self._untimed = _UNTIMED_CALLS if elapsed < _TINY_SECONDS else 0
        if busy > _CALL_SECONDS and busy > elapsed / 8:
            moved = sum(getattr(it, "nbytes", 0) for it in (value, *arguments))
            if busy > 4 * (_CALL_SECONDS + moved / _BYTES_PER_SECOND):
                self._consider_moving(shared, busy)
        return value

    def _consider_moving(self, shared: SharedFunction, seconds: float) -> None:
        if self._run.assign.HasField("reduce") or self._pool or not shared.movable:
            return
        left = files_in(self._run.assign) - self.progress.calls
        if (self._runners.idle_pools or seconds * left > _START_SECONDS) and shared.parcel:
            self._pool, self._unsent = self._runners.take_pool(), shared.parcel

    def _call_in_pool(self, arguments: tuple[object, ...]) -> object:
        from loky import BrokenProcessPool

        from codedcast.execution import offload

        pool, parcel, self._unsent = self._pool, self._unsent, None
        try:
            return pool.submit(offload.call, parcel, arguments).result()
        except Exception as error:
            if not (self._stopped or isinstance(error, BrokenProcessPool)):
                raise _FailedElsewhereError from None
            self._pool = None
            pool.shutdown(kill_workers=True)
            raise StoppedError if self._stopped else JobError(str(error)) from None

    def stop(self) -> None:
        self._stopped = True
        self.progress.stop()
        if pool := self._pool:
            pool.shutdown(wait=False, kill_workers=True)


class ThreadRunners:
    """Serves all the workers of an embedded cluster."""

    def __init__(self) -> None:
        self._functions: dict[str, list[SharedFunction]] = {}
        self.idle_pools: list[Any] = []

    def share(self, job: str, functions: Sequence[UserFunction]) -> None:
        """Take a job's subfunction, or its mapper and reducer."""
        self._functions[job] = [SharedFunction(function) for function in functions]

    def forget(self, job: str) -> None:
        del self._functions[job]

    def start(self, run: Run) -> _Execution:
        functions = self._functions.get(run.assign.job)
        shared = functions[run.assign.HasField("reduce")] if functions else None
        execution = _Execution(run, shared, self)
        if functions is None:  # The job has just been cancelled.
            execution.stop()
        return execution

    def take_pool(self) -> Any:
        import loky

        with contextlib.suppress(IndexError):
            return self.idle_pools.pop()
        return loky.ProcessPoolExecutor(1, env=thread_variables(1))

    def close(self) -> None:
        while self.idle_pools:
            self.idle_pools.pop().shutdown(kill_workers=True)
