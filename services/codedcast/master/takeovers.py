"""Give a MapReduce node to an idle worker that would map its files sooner than its own worker.

Both workers then run the node's map task, and the first to finish keeps the node for the shuffle.
"""

import math
from collections import Counter
from collections.abc import Sequence

from codedcast.master.dispatch import Dispatcher
from codedcast.master.pool import Worker
from codedcast.master.task import Task

# Speeds are rough, so a copy must promise a clear gain.
_LEAST_SPEED_UP, _LEAST_GAIN_SECONDS = 1.25, 0.5
# Downlinks are not measured. A copy is taken to fetch its files at 100 Mbit/s.
_ASSUMED_BYTES_PER_SECOND = 12.5e6


class Takeovers:
    """The speeds that one attempt has seen its workers map at. The attempt owns it."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._file_seconds: dict[str, float] = {}

    def note_finished(self, worker: str, files: int, seconds: float) -> None:
        self._file_seconds[worker] = min(seconds / files, self._file_seconds.get(worker, math.inf))

    def consider(self, tasks: Sequence[Task], workers: Sequence[Worker]) -> None:
        """Copy the map tasks that are furthest behind, each at most once."""
        idle = [it for it in workers if it.is_idle]
        runs = {task: self._dispatcher.workers_of(task) for task in tasks} if idle else {}
        owners = {task: running[0] for task, running in runs.items() if len(running) == 1}
        crowding = Counter(owners.values())
        paces = {task: _file_seconds(task, worker) for task, worker in owners.items()}
        slowest = dict.fromkeys(crowding, 0.0)
        for task, worker in owners.items():
            slowest[worker] = max(slowest[worker], paces[task])
        # Tasks that share a worker share its processor, so each would be quicker by itself.
        alone = [paces[task] / crowding[it] for task, it in owners.items() if paces[task]]
        usual = min([*self._file_seconds.values(), *alone], default=math.inf)

        def seconds_left(task: Task) -> float:
            worker, files = owners[task], len(task.inputs)
            if not paces[task]:  # It has to wait for the worker's other tasks.
                return 2 * files * slowest[worker]
            return (files - worker.heartbeat.tasks.get(task.assign.task, 0)) * paces[task]

        def speed_of(worker: Worker) -> float:
            return self._file_seconds.get(worker.address, usual)

        for task in sorted(owners, key=seconds_left, reverse=True):
            spare = min(filter(task.suits, idle), key=speed_of, default=None)
            if spare is None:
                continue
            lacking = [key for key in task.inputs if key not in spare.files]
            fetching = self._dispatcher.size_of(lacking) / _ASSUMED_BYTES_PER_SECOND
            again = len(task.inputs) * speed_of(spare) + fetching
            if _LEAST_SPEED_UP * again + _LEAST_GAIN_SECONDS < seconds_left(task):
                idle.remove(spare)
                self._dispatcher.copy(task, spare)


def _file_seconds(task: Task, worker: Worker) -> float:
    """How long the task takes for each file, or 0 if it has not begun."""
    pace = worker.heartbeat.paces.get(task.assign.task)
    if pace is None:
        return 0
    running = pace.age / max(1, pace.claimed - pace.passed)
    return max(pace.call_seconds or pace.first_seconds / max(1, pace.passed), running)
