"""See each task through, whatever becomes of workers and messages.

An Assign follows the blobs that it needs into a worker's queue. The worker either starts, or says
what it lacks. Until a heartbeat lists the task or its outcome comes, the Assign is repeated.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from codedcast.errors import JobError
from codedcast.master.outputs import OutputDirectory
from codedcast.master.pool import MISSED_HEARTBEATS, Pool, Worker, place
from codedcast.master.shipping import Shipper
from codedcast.master.task import MOST_TRIES, Owner, Task
from codedcast.runtime.machine import Effects, Retry, Send
from codedcast.wire import pb
from codedcast.wire.packet import MalformedError, Packet

MOST_LOSSES = 10
MOST_SHORTAGES = 40
_FINDINGS: dict[str | None, str] = {"mix": "mixed", "map": "mapped"}


@dataclass
class _Batch:
    """Tasks that began together, and so should end at about the same time."""

    size: int
    finished: int = 0
    longest: float = 0.0


@dataclass(eq=False)
class _Copy:
    """One worker's run of a task."""

    entry: "_Entry"
    worker: Worker
    started: float
    retry: Retry
    packet: Packet
    supplies: list[Task] = field(default_factory=list)
    """The tasks that make the blobs which the worker lacks."""
    shortages: int = 0


@dataclass(eq=False)
class _Entry:
    """What the dispatcher knows of one task, from `submit` until it is done or cancelled."""

    task: Task
    batch: _Batch
    supplies: _Copy | None
    """The copy of another task that waits for this one's blobs."""
    copies: dict[str, _Copy] = field(default_factory=dict)
    failed_on: list[str] = field(default_factory=list)
    losses: int = 0
    evaluated: int = 0
    is_shortened: bool = False


class Dispatcher:
    """Places, repeats and repairs the tasks of all jobs. The master has one."""

    def __init__(
        self, effects: Effects, pool: Pool, shipper: Shipper, serials: Iterator[int]
    ) -> None:
        self._effects, self._pool, self._shipper, self._serials = effects, pool, shipper, serials
        self.entries: dict[int, _Entry] = {}
        self._of_job: dict[Owner, dict[int, _Entry]] = {}
        self._unplaced: dict[_Entry, None] = {}
        self._outputs = OutputDirectory()

    def submit(self, tasks: Sequence[Task], supplies: _Copy | None = None) -> None:
        batch = _Batch(len(tasks))
        for task in tasks:
            task.label(number := next(self._serials))
            entry = self.entries[number] = _Entry(task, batch, supplies)
            self._of_job.setdefault(task.job, {})[number] = entry
            self._place(entry, task.preferred)

    def cancel(self, task: Task) -> None:
        number = task.assign.task
        if entry := self.entries.pop(number, None):
            del self._of_job[task.job][number]
            if not self._of_job[task.job]:
                del self._of_job[task.job]
            self._unplaced.pop(entry, None)
            for copy in list(entry.copies.values()):
                self._drop(copy)

    def _drop(self, copy: _Copy) -> None:
        self._effects.send(copy.worker.address, pb.Drop(tasks=[copy.entry.task.assign.task]))
        self._remove(copy)

    def workers_of(self, task: Task) -> list[Worker]:
        entry = self.entries.get(task.assign.task)
        return [copy.worker for copy in entry.copies.values()] if entry else []

    def copy(self, task: Task, worker: Worker) -> None:
        """Run a task on one more worker. The first to finish it counts."""
        self._count_repair(task, "slow_worker")
        self._start(self.entries[task.assign.task], worker)

    def shorten(self, task: Task, shorter: Task, worker: Worker) -> None:
        """A worker has trimmed its run of a task, so no other run may go further."""
        shorter.label(task.assign.task)
        task.assign, task.payload = shorter.assign, shorter.payload
        entry = self.entries[task.assign.task]
        entry.is_shortened = True
        for copy in list(entry.copies.values()):
            if copy.worker is not worker:
                self._drop(copy)

    def size_of(self, keys: list[bytes]) -> int:
        return self._shipper.size_of(keys)

    def awaited_workers(self, job: Owner) -> list[Worker]:
        """Those that run the job's tasks, with the one that has most files left first."""
        left: dict[Worker, int] = defaultdict(int)
        for entry in self._of_job.get(job, {}).values():
            for copy in entry.copies.values():
                left[copy.worker] += entry.task.assign.mix.weights.rows - entry.evaluated
        return sorted(left, key=lambda it: -left[it])

    def evaluated(self, job: Owner) -> int:
        """The evaluations that the job's unfinished tasks have made so far."""
        return sum(entry.evaluated for entry in self._of_job.get(job, {}).values())

    def has_unplaced(self, job: Owner) -> bool:
        return not self._unplaced.keys().isdisjoint(self._of_job.get(job, {}).values())

    def _candidates(self, task: Task) -> list[Worker]:
        return self._pool.able(task.suits)

    def _place(self, entry: _Entry, preferred: str) -> None:
        task, worker = entry.task, self._pool.workers.get(preferred)
        if not (task.pinned or (worker and task.suits(worker))):
            worker = min(
                self._candidates(task),
                key=lambda it: (it.silent, it.address in entry.failed_on, len(it.tasks)),
                default=None,
            )
        if worker:
            self._start(entry, worker)
        else:
            self._unplaced[entry] = None

    def _start(self, entry: _Entry, worker: Worker) -> None:
        effects, task = self._effects, entry.task
        copy = _Copy(entry, worker, effects.uptime, Retry(effects), self._next_assign(task, worker))
        entry.copies[worker.address] = copy
        worker.tasks.add(task.assign.task)
        worker.remember(task.inputs)
        self._send(copy)

    def _next_assign(self, task: Task, worker: Worker) -> Packet:
        assign = pb.Assign()
        assign.CopyFrom(task.assign)
        assign.serial = next(self._serials)
        self._outputs.complete(assign, worker.address, self._pool.workers)
        return Packet(assign, task.payload)

    def _send(self, copy: _Copy) -> None:
        self._effects.emit(Send((copy.worker.address,), copy.packet))

    def _remove(self, copy: _Copy) -> None:
        del copy.entry.copies[copy.worker.address]
        copy.worker.tasks.remove(copy.entry.task.assign.task)
        if not copy.worker.tasks:
            copy.worker.shipped.clear()
        for supply in copy.supplies:
            self.cancel(supply)

    def _count_repair(self, task: Task, cause: str) -> None:
        task.assign.repair = True
        self._effects.meter.count("repairs", label=cause)

    def _current_copy(self, sender: str, task: int, serial: int) -> _Copy | None:
        copy = self.entries[task].copies.get(sender) if task in self.entries else None
        return copy if copy and copy.packet.header.serial == serial else None

    def on_need(self, sender: str, need: pb.Need) -> None:
        copy = self._current_copy(sender, need.task, need.serial)
        if copy is None:
            return
        task, job = copy.entry.task, copy.entry.task.job
        if copy.shortages >= MOST_SHORTAGES:
            text = "it can't keep its files; is its disk full?"
            self._on_failure(copy, pb.Problem(kind=pb.Problem.WORKER_FAULT, text=text), None)
            return
        absent = self._shipper.ship(job, copy.worker, need, lambda: job in self._of_job)
        copy.packet = self._next_assign(task, copy.worker)  # A repeat of this Need is now stale.
        if absent and job.await_files(absent):
            return
        copy.shortages += 1
        copy.supplies = task.supply(absent, sender)
        for supply in copy.supplies:
            self._count_repair(supply, "lost_data")
        self.submit(copy.supplies, copy)
        self._resume(copy)

    def _resume(self, copy: _Copy) -> None:
        if not copy.supplies:
            copy.packet = self._next_assign(copy.entry.task, copy.worker)
            copy.retry.reset()
            self._send(copy)

    def on_outcome(self, sender: str, outcome: pb.Outcome) -> None:
        entry = self.entries.get(outcome.task)
        if entry is None:
            return
        task = entry.task
        if task.assign.outputs:
            self._outputs.record(outcome.keys, sender)
        if outcome.HasField("problem"):
            if copy := self._current_copy(sender, outcome.task, outcome.serial):
                task.job.credit(sender, outcome.counts, outcome.seconds)
                culprit = outcome.culprit if outcome.HasField("culprit") else None
                self._on_failure(copy, outcome.problem, culprit)
            return
        if outcome.WhichOneof("findings") != _FINDINGS.get(task.assign.WhichOneof("work")):
            raise MalformedError("an outcome is not of its task's kind")
        task.job.credit(sender, outcome.counts, outcome.seconds)
        if copy := entry.copies.get(sender):
            entry.batch.longest = max(entry.batch.longest, self._effects.uptime - copy.started)
            self._remove(copy)
        for copy in entry.copies.values():  # The report also shows who was overtaken.
            task.job.credit(copy.worker.address, pb.Counts(), self._effects.uptime - copy.started)
        entry.batch.finished += 1
        self.cancel(task)
        if entry.supplies:
            entry.supplies.supplies.remove(task)
            self._resume(entry.supplies)
        task.job.guard(lambda: task.done(sender, outcome))

    def _on_failure(self, copy: _Copy, problem: pb.Problem, culprit: int | None) -> None:
        entry, task, worker = copy.entry, copy.entry.task, copy.worker
        own_fault = problem.kind == pb.Problem.WORKER_FAULT
        if own_fault:
            worker.faulted = self._effects.uptime
        # A worker's own fault counts against the task only once no healthy worker is left.
        if own_fault and any(it.faulted is None for it in self._candidates(task)):
            self._count_repair(task, "worker_fault")
            self._take_back(copy)
            return
        self._remove(copy)
        entry.failed_on.append(worker.address)
        if problem.kind == pb.Problem.BAD_INPUT or len(entry.failed_on) >= MOST_TRIES:
            task.fail(problem, None if own_fault else culprit, worker)
        elif not entry.copies:
            self._count_repair(task, "failure")
            self._place(entry, task.preferred if task.pinned else "")

    def on_heartbeat(self, worker: Worker) -> list[int]:
        """Returns the tasks that the worker should drop."""
        held, paces = worker.heartbeat.tasks, worker.heartbeat.paces
        for number in sorted(worker.tasks):
            if number not in worker.tasks:
                continue
            entry = self.entries[number]
            copy = entry.copies[worker.address]
            if number in held:
                copy.retry.reset()
                if held[number] > entry.evaluated:
                    entry.evaluated = held[number]
                    entry.task.job.add_counts(pb.Counts())
                if (on_pace := entry.task.on_pace) and number in paces:
                    step = functools.partial(on_pace, worker, paces[number], held[number])
                    entry.task.job.guard(step)
            elif worker.heartbeat.leaving:
                self._take_back(copy)
            elif not copy.supplies and copy.retry.is_due():
                self._send(copy)
        # A run that was given up for lost may still win, unless the task has been cut since.
        strays = (number for number in held if number not in worker.tasks)
        return [it for it in strays if it not in self.entries or self.entries[it].is_shortened]

    def _take_back(self, copy: _Copy) -> None:
        entry = copy.entry
        if entry.task.pinned and entry.supplies:
            self._take_back(entry.supplies)
            return
        self._remove(copy)
        if entry.task.given_up:
            self.cancel(entry.task)
            entry.task.given_up()
            return
        if entry.evaluated:
            entry.task.assign.repair = True
        if not entry.copies:
            self._unplaced[entry] = None

    def lose(self, worker: Worker) -> None:
        """Take back the tasks of a worker that has left the pool."""
        effects = self._effects
        while worker.tasks:
            entry = self.entries[min(worker.tasks)]
            task, copy = entry.task, entry.copies[worker.address]
            # A task that was given to a worker which had already gone is not what killed it.
            entry.losses += effects.uptime - copy.started >= effects.settings.heartbeat / 2
            self._count_repair(task, "lost_worker")
            self._take_back(copy)
            if entry.losses >= MOST_LOSSES:
                what = task.assign.function.name or "this job"
                lost = JobError(f"{MOST_LOSSES} workers were lost while they ran {what}")
                task.job.on_failure(lost)

    def tick(self) -> None:
        settings, uptime = self._effects.settings, self._effects.uptime
        if math.isfinite(settings.lease):
            for worker in self._pool.workers.values():
                worker.silent = uptime - worker.heard > MISSED_HEARTBEATS * settings.heartbeat
        self._place_waiting()
        idle: list[Worker] | None = None
        for entry in filter(self._is_straggling, self.entries.values()):
            if idle is None:
                idle = [it for it in self._pool.workers.values() if it.is_idle]
            if spare := next(filter(entry.task.suits, idle), None):
                idle.remove(spare)
                self.copy(entry.task, spare)

    def _place_waiting(self) -> None:
        """A job's tasks are placed together, since many workers may be lost at once."""
        waiting: dict[Owner, list[_Entry]] = defaultdict(list)
        for entry in self._unplaced:
            waiting[entry.task.job].append(entry)
        for job, entries in waiting.items():
            if workers := self._pool.eligible(job.functions):
                placed = place([entry.task.inputs for entry in entries], workers)
                for entry, worker in zip(entries, placed, strict=True):
                    del self._unplaced[entry]
                    self._place(
                        entry, entry.task.preferred if entry.task.pinned else worker.address
                    )

    def _is_straggling(self, entry: _Entry) -> bool:
        batch = entry.batch
        if entry.task.pinned or entry.task.given_up or not entry.copies:
            return False
        # The later stages of MapReduce would have to map all of a node's files again.
        reads_files = entry.task.files is not None
        if reads_files and all(copy.worker.silent for copy in entry.copies.values()):
            return True
        if len(entry.copies) > 1 or 2 * batch.finished < batch.size:
            return False
        (copy,) = entry.copies.values()
        longest_expected = 3 * batch.longest + self._effects.settings.straggler
        return self._effects.uptime - copy.started > longest_expected
