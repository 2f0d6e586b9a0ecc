"""Find the workers that hold a job's files, and wait a while for one that is missing."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from codedcast.errors import Error, JobError
from codedcast.fields import Array
from codedcast.master.dispatch import MOST_LOSSES
from codedcast.master.pool import Pool, Worker
from codedcast.runtime.machine import Effects
from codedcast.wire import pb


class Placement(NamedTuple):
    """Workers that can run a job, and a table of workers × files that says who holds which."""

    workers: list[Worker]
    holds: Array


class _Waiting(NamedTuple):
    """Work that can't start until each of its files has a holder."""

    files: Array
    start: Callable[[Placement], None]
    fail: Callable[[Error, int], None]
    since: float


class Holders:
    """One job's view of its dataset's holders. The job owns it, and calls `tick`."""

    def __init__(
        self, effects: Effects, pool: Pool, spec: pb.Open, functions: Sequence[pb.Function]
    ) -> None:
        self._effects, self._pool, self._spec, self._functions = effects, pool, spec, functions
        self._waiting: list[_Waiting] = []
        self._losses = 0

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def of(self, keys: Sequence[bytes]) -> list[Worker]:
        """The workers that can run the job on all of these files."""
        dataset, functions = self._spec.dataset, self._functions
        return self._pool.able(lambda it: it.can_run(functions) and it.holds(dataset, keys))

    def files_on(self, address: str) -> frozenset[bytes]:
        """The keys of the files that one worker holds."""
        return self._pool.workers[address].datasets.get(self._spec.dataset, frozenset())

    def when_held(
        self, files: Array, start: Callable[[Placement], None], fail: Callable[[Error, int], None]
    ) -> None:
        """Call `start` once all these files are held, or else `fail` with one that is not."""
        self._try(_Waiting(files, start, fail, self._effects.uptime))

    def count_loss(self) -> None:
        """The job starts again after a loss, but not for ever, since it may be the cause."""
        self._losses += 1
        self._effects.meter.count("repairs", label="lost_worker")
        if self._losses >= MOST_LOSSES:
            raise JobError(f"{MOST_LOSSES} workers were lost while they ran {self._names()}")

    def tick(self) -> None:
        waiting, self._waiting = self._waiting, []
        for work in waiting:
            self._try(work)

    def clear(self) -> None:
        self._waiting = []

    def _try(self, work: _Waiting) -> None:
        spec, settings = self._spec, self._effects.settings
        able = [it for it in self._pool.workers.values() if it.can_run(self._functions)]
        workers = sorted(
            (it for it in able if spec.dataset in it.datasets), key=lambda it: it.address
        )
        keys = list(spec.dataset_keys)
        holds = np.zeros((len(workers), len(keys)), bool)
        for row, worker in zip(holds, workers, strict=True):
            row[:] = list(map(worker.datasets[spec.dataset].__contains__, keys))
        # A worker with a fault of its own gets only the files that no other has.
        healthy = np.array([it.faulted is None for it in workers], bool)
        holds[~healthy] &= ~holds[healthy].any(axis=0)
        missing = work.files[~np.asarray(holds.any(axis=0))[work.files]]
        longest = settings.wait_for_workers(begun=spec.resumed)
        if not len(missing):
            work.start(Placement(workers, holds))
        elif self._effects.uptime - work.since <= longest or any(map(self._is_listing, able)):
            self._waiting.append(work)
        else:
            file, more = int(missing[0]), f" (nor {len(missing) - 1:,} more)" * (len(missing) > 1)
            text = (
                f"no running worker with {self._names()} holds file {spec.file_names[file]!r} of "
                f"dataset {spec.dataset!r} as it was when the job began{more}"
            )
            work.fail(JobError(text), file)

    def _is_listing(self, worker: Worker) -> bool:
        offered = any(it.name == self._spec.dataset for it in worker.heartbeat.datasets)
        return offered and self._spec.dataset not in worker.datasets

    def _names(self) -> str:
        return " and ".join(it.name for it in self._functions)
