"""Run tasks in threads of the caller's process, and move costly calls to helper processes."""

import contextlib
import itertools
import sys
import time
import weakref
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from codedcast.execution.blas import one_blas_thread
from codedcast.execution.calls import Calls, seed_of
from codedcast.execution.fingerprints import Versions
from codedcast.execution.functions import UserFunction
from codedcast.execution.generators import find_generators
from codedcast.execution.reach import Reach
from codedcast.execution.relay import from_thread
from codedcast.execution.turns import begin_calling_thread, current_turn
from codedcast.tasks.context import Call, Driver, Emission, Progress, Run, files_in
from codedcast.tasks.inputs import read_blob
from codedcast.tasks.perform import perform
from codedcast.tasks.workspace import Workspace
from codedcast.wire.packet import Buffer

if TYPE_CHECKING:
    from codedcast.execution.helpers import Helper
    from codedcast.execution.offload import PackedFunction

# Less work than it takes to start a helper, or to load a function into an idle one, stays here.
_START_SECONDS, _LOAD_SECONDS = 0.3, 0.02
# What it costs to make a call in a helper. A call moves if it takes several times as long.
_CALL_SECONDS, _BYTES_PER_SECOND, _LEAST_GAIN = 2e-5, 500e6, 4
# One call this long shows a function to be costly. A shorter one may only have been interrupted.
_LONG_CALL_SECONDS, _TIMED_CALLS = 0.06, 3
# Calls this short are worth moving only in great numbers, even to an idle helper.
_SHORT_CALL_SECONDS = 0.003
_SLICE_SECONDS = 0.01
_LARGEST_PACKED_EARLY, _LARGE_OUTPUT_BYTES = 8 << 20, 1 << 20
# The code of functions whose calls were short the last time. Packing them would be wasted.
_quick = weakref.WeakSet[object]()


def _owns_much(output: Any) -> bool:
    is_large = type(output) is np.ndarray and output.nbytes > _LARGE_OUTPUT_BYTES
    return is_large and output.flags.owndata and not weakref.getweakrefcount(output)


class SharedFunction:
    """A function of one embedded job, and what its calls have shown. The job's tasks share it."""

    def __init__(self, function: UserFunction, versions: Versions | None) -> None:
        """A job that uses the cache gives the `versions` of its cluster."""
        self.versions = versions
        self.version = versions.of(function) if versions else str(id(function))
        self.function, self.turn, self.reach = function, current_turn(), Reach(function)
        self.seed = self.turn.draw_seed(find_generators(self.reach))
        self.call_seconds, self.call_bytes = 0.0, 0
        self.running_since: float | None = None
        """When the call that is now running in a thread began."""
        self.code = getattr(function, "__code__", type(function))
        self.is_packed = False
        self.packed: PackedFunction | None = None

    def pack(self) -> None:
        """Take a copy for helpers. During a call, the function's state might be half changed."""
        from codedcast.execution import offload

        if not self.is_packed:
            self.packed, self.is_packed = offload.pack(self.reach), True


class _Execution:
    """One embedded task. It makes its calls on its own thread, in turn, or else in a helper."""

    def __init__(self, run: Run, shared: SharedFunction | None, runners: "ThreadRunners") -> None:
        self._run, self._shared, self._runners = run, shared, runners
        self.progress = Progress(on_calls_ended=self._release)
        self._calls: Calls | None = None
        self._helper: Helper | None = None
        self._durations = deque[float](maxlen=_TIMED_CALLS)
        self._has_turn = False
        self._slice_end = 0.0

    def emissions(self) -> AsyncGenerator[Emission]:
        return from_thread(self._perform, self.stop)

    def _perform(self, emit: Callable[[Emission], None]) -> Iterator[Emission]:
        begin_calling_thread()
        caller = self if self._shared else None
        with contextlib.ExitStack() as held:
            held.enter_context(one_blas_thread())
            held.callback(self._finish)
            for emission in perform(self._run, caller, self.progress, Workspace(), emit):
                if emission.is_outcome:
                    held.close()
                self._release()
                yield emission

    def _finish(self) -> None:
        self._release()
        if self._calls:
            self._calls.close()
            if self._shared and max(self._durations, default=1) < _LONG_CALL_SECONDS:
                _quick.add(self._shared.code)
            if (shared := self._shared) and shared.versions and not self.progress.is_stopped:
                shared.versions.note_after_calls(shared.function, shared.version)
        if (helper := self._helper) and helper.is_alive:
            self._helper = None
            self._runners.idle_helpers.append(helper)
        # The progress refers to this object, which would keep the job's files until a collection.
        self.progress.on_calls_ended = self._shared = self._calls = None

    def each(self, calls: Iterable[Call], through: Driver | None) -> Iterator[Any]:
        """The turn is kept after a call, until its output has been taken."""
        shared, calls, function, now = self._shared, iter(calls), None, time.perf_counter
        assert shared is not None
        for call in calls:
            if now() > self._slice_end:
                self._next_slice(shared)
                if self._helper:
                    rest = itertools.chain([call], calls)
                    yield from self._helper.each(rest, through, self.progress, shared.call_bytes)
                    return
            assert self._calls is not None
            function = function or self._calls.driven(through)
            started = shared.running_since = now()
            try:
                output = self._calls.make(function, call)
            finally:
                shared.running_since = None
            self._durations.append(seconds := now() - started)
            if seconds > _LEAST_GAIN * _CALL_SECONDS:
                self._measure(shared, call, output)
                # Nothing can change a large array that only this variable refers to.
                alone = object()
                if _owns_much(output) and sys.getrefcount(output) == sys.getrefcount(alone):
                    self._release()
            yield output
            del output  # The next one can then have its memory.

    def _measure(self, shared: SharedFunction, call: Call, output: object) -> None:
        seconds = min(self._durations)
        if self._durations[-1] > _START_SECONDS:
            seconds = sum(self._durations) / len(self._durations)
        elif len(self._durations) < _TIMED_CALLS and sum(self._durations) < _LONG_CALL_SECONDS:
            return
        shared.call_seconds = seconds
        if seconds > _LONG_CALL_SECONDS:
            _quick.discard(shared.code)
        if not shared.call_bytes and seconds > _LEAST_GAIN * _CALL_SECONDS:
            shared.call_bytes = Reach((call, output)).size

    def _next_slice(self, shared: SharedFunction) -> None:
        """Let other tasks have a turn. Afterwards this one has the turn, or else a helper."""
        if self._helper:
            return
        self._release()
        self.progress.wait_while_paused()
        waiting_since = time.perf_counter()
        while not (self._has_turn or self._helper):
            self._has_turn = shared.turn.acquire(
                lambda: self._may_leave(shared, waiting_since), first=not self.progress.calls
            )
            costly = self._is_worth_moving(shared, shared.call_seconds)
            if self._has_turn and (costly or self._should_pack_early(shared)):
                shared.pack()
            if shared.packed and (costly or not self._has_turn):
                self._release()
                self._move(shared, shared.packed)
        if self._has_turn:
            self._calls = self._calls or Calls(
                shared.reach, self._params(), seed_of(self._run.assign), self.progress
            )
            shared.turn.borrow(self._calls.generators)
            self._slice_end = time.perf_counter() + _SLICE_SECONDS

    def _should_pack_early(self, shared: SharedFunction) -> bool:
        """If the first call turns out to be long, other tasks can then start without waiting."""
        is_new = not (shared.is_packed or shared.code in _quick)
        return is_new and shared.reach.size < _LARGEST_PACKED_EARLY

    def _may_leave(self, shared: SharedFunction, waiting_since: float) -> bool:
        """Whether to stop waiting for the turn, and go to a helper."""
        self.progress.check_stopped()
        now, since = time.perf_counter(), shared.running_since
        if now - waiting_since > _START_SECONDS:
            if since is None:  # Another job's call is in the way.
                shared.pack()
            return bool(shared.packed)
        running = now - since if since else 0
        # A first call that has not ended yet will probably take as long again.
        seconds = shared.call_seconds or (2 * running if running > _LONG_CALL_SECONDS else 0)
        return bool(shared.packed) and self._is_worth_moving(shared, seconds)

    def _is_worth_moving(self, shared: SharedFunction, seconds: float) -> bool:
        left = max(1, files_in(self._run.assign) - self.progress.calls)
        if self._run.assign.HasField("reduce"):
            left = max(1, len(self._run.assign.reduce.deliver) - self.progress.calls)
        overhead = _CALL_SECONDS + shared.call_bytes / _BYTES_PER_SECOND
        is_ready = self._runners.idle_helpers and seconds > _SHORT_CALL_SECONDS
        setup = _LOAD_SECONDS if is_ready else _START_SECONDS
        setup += shared.reach.size / _BYTES_PER_SECOND
        return seconds > _LEAST_GAIN * overhead and seconds * left > setup

    def _move(self, shared: SharedFunction, packed: "PackedFunction") -> None:
        helper = self._helper = self._runners.take_helper()
        self.progress.check_stopped()
        params = self._params()
        if not helper.load(packed, bytes(params) if params else None, seed_of(self._run.assign)):
            shared.packed = self._helper = None
            self._runners.idle_helpers.append(helper)

    def _params(self) -> Buffer | None:
        return None if self._run.params is None else read_blob(self._run.params)

    def _release(self) -> None:
        if self._has_turn and self._shared:
            self._has_turn, self._slice_end = False, 0.0
            self._shared.turn.release()

    def stop(self) -> None:
        self.progress.stop()
        if helper := self._helper:
            helper.kill(wait=False)


class ThreadRunners:
    """Runs the tasks of all the workers of one embedded cluster, and owns its helpers."""

    def __init__(self) -> None:
        self._functions: dict[str, list[SharedFunction]] = {}
        self._versions = Versions()
        self.idle_helpers: list[Helper] = []

    def share(
        self, job: str, functions: Sequence[UserFunction], cache: bool
    ) -> list[SharedFunction]:
        """Take a job's subfunction, or its mapper and reducer."""
        self._functions[job] = [
            SharedFunction(function, self._versions if cache else None) for function in functions
        ]
        return self._functions[job]

    def forget(self, job: str) -> None:
        del self._functions[job]

    def start(self, run: Run) -> _Execution:
        functions = self._functions.get(run.assign.job)
        shared = functions[run.assign.HasField("reduce")] if functions else None
        execution = _Execution(run, shared, self)
        if functions is None:  # The job has just been cancelled.
            execution.stop()
        return execution

    def take_helper(self) -> "Helper":
        from codedcast.execution.helpers import Helper

        with contextlib.suppress(IndexError):
            return self.idle_helpers.pop()
        return Helper()

    def close(self) -> None:
        while self.idle_helpers:
            self.idle_helpers.pop().kill(wait=True)
