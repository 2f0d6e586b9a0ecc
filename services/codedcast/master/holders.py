"""Find the workers that hold a job's files, and wait a while for one that is missing."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from codedcast.errors import JobError
from codedcast.fields import Array
from codedcast.master.dispatch import MOST_LOSSES
from codedcast.master.listings import UNHELD, holding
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
    fail: Callable[[Array], None]
    since: float


class Holders:
    """One job's view of its dataset's holders. The job owns it, and calls `tick`."""

    def __init__(
        self, effects: Effects, pool: Pool, spec: pb.Open, functions: Sequence[pb.Function]
    ) -> None:
        self._effects, self._pool, self._spec, self._functions = effects, pool, spec, functions
        self._waiting: list[_Waiting] = []

    @functools.cached_property
    def holdings(self) -> list[bytes]:
        """What a worker must hold, for each of the job's files."""
        return list(map(holding, self._spec.file_names, self._spec.dataset_keys))

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def of(self, files: Sequence[bytes]) -> list[Worker]:
        """The workers that can run the job on all of these files."""
        dataset, functions = self._spec.dataset, self._functions
        return self._pool.able(lambda it: it.can_run(functions) and it.holds(dataset, files))

    def files_on(self, address: str) -> frozenset[bytes]:
        return self._pool.workers[address].datasets.get(self._spec.dataset, frozenset())

    def when_held(
        self, files: Array, start: Callable[[Placement], None], fail: Callable[[Array], None]
    ) -> None:
        """Call `start` once all these files are held, or else `fail` with those that are not."""
        self._try(_Waiting(files, start, fail, self._effects.uptime))

    def count_loss(self, earlier: int) -> int:
        """Work starts again after a loss, but not for ever, since it may be the cause."""
        self._effects.meter.count("repairs", label="lost_worker")
        if earlier + 1 >= MOST_LOSSES:
            raise JobError(f"{MOST_LOSSES} workers were lost while they ran {self._names()}")
        return earlier + 1

    def error_for(self, file: int, missing: int) -> JobError:
        """`file` is one of so many that have no holder."""
        name, more = self._spec.file_names[file], f" (nor {missing - 1:,} more)" * (missing > 1)
        error = JobError(
            f"no running worker with {self._names()} holds file {name!r} of dataset "
            f"{self._spec.dataset!r} as it was when the job began{more}"
        )
        error.file = name
        return error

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
        holds = np.zeros((len(workers), len(self.holdings)), bool)
        for row, worker in zip(holds, workers, strict=True):
            row[:] = list(map(worker.datasets[spec.dataset].__contains__, self.holdings))
        # A worker with a fault of its own gets only the files that no other has.
        healthy = np.array([it.faulted is None for it in workers], bool)
        holds[~healthy] &= ~holds[healthy].any(axis=0)
        missing = work.files[~np.asarray(holds.any(axis=0))[work.files]]
        longest = settings.wait_for_workers(begun=spec.resumed)
        if not len(missing):
            work.start(Placement(workers, holds))
        elif all(spec.dataset_keys[file] == UNHELD for file in missing.tolist()):
            work.fail(missing)  # The job has waited for these before it began.
        elif self._effects.uptime - work.since <= longest or any(map(self._is_listing, able)):
            self._waiting.append(work)
        else:
            work.fail(missing)

    def _is_listing(self, worker: Worker) -> bool:
        return self._spec.dataset in worker.memberships - worker.datasets.keys()

    def _names(self) -> str:
        return " and ".join(it.name for it in self._functions)
