"""The processes to which an embedded cluster moves costly calls."""

import itertools
import pickle
import time
from collections.abc import Callable, Iterator
from typing import Any

import loky

from codedcast.errors import JobError
from codedcast.execution import offload
from codedcast.runtime.cores import thread_variables
from codedcast.tasks.context import Call, Driver, Progress, StoppedError

_MOST_BATCH_BYTES = 8 << 20
_MOST_PER_BATCH = 4096
# loky would replace a process that has grown by 300 MB, and the new one would lack the function.
_NO_RESTARTS = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}


class Helper:
    """One process. It serves one task at a time, and its cluster keeps it between tasks."""

    def __init__(self) -> None:
        # Unlike multiprocessing, loky does not run the caller's script again.
        self._pool = loky.ProcessPoolExecutor(1, env=thread_variables(1) | _NO_RESTARTS)
        self._killed = False

    @property
    def is_alive(self) -> bool:
        return not self._killed

    def load(self, packed: offload.PackedFunction, params: bytes | None, seed: bytes) -> bool:
        """Prepare for a task. Returns False if its function can't be rebuilt there."""
        return bool(self._ask(offload.load, packed, params, seed))

    def each(
        self, calls: Iterator[Call], through: Driver | None, progress: Progress, call_bytes: int
    ) -> Iterator[Any]:
        """Short calls are sent in batches, since a round trip would cost more than each does."""
        size, batch = 1, list[Call]()
        while batch := batch + list(itertools.islice(calls, max(0, size - len(batch)))):
            progress.wait_while_paused()
            progress.begin_call(batch[0][0])
            started = time.perf_counter()
            try:
                outputs, error = self._ask(offload.call, batch, through)
            except JobError:
                if len(batch) > 1:  # Any of these calls may have ended the process.
                    progress.end_calls()
                raise
            seconds = (time.perf_counter() - started) / max(1, len(outputs))
            for number, output in enumerate(outputs):
                if number:
                    progress.begin_call(batch[number][0])
                call_bytes = max(call_bytes, len(output))
                yield pickle.loads(output)
            batch = batch[len(outputs) :]
            if error:
                if outputs:
                    progress.begin_call(batch[0][0])
                raise error
            most = min(_MOST_PER_BATCH, 4 * size, _MOST_BATCH_BYTES // max(1, call_bytes))
            size = max(1, min(most, int(offload.BATCH_SECONDS / seconds)))

    def _ask(self, function: Callable[..., Any], *arguments: object) -> Any:
        try:
            return self._pool.submit(function, *arguments).result()
        except Exception as error:
            if self._killed:
                raise StoppedError from None
            self.kill(wait=True)
            raise JobError(str(error)) from None

    def kill(self, *, wait: bool) -> None:
        self._killed = True
        self._pool.shutdown(wait=wait, kill_workers=True)
