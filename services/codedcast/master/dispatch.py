"""See each task through, whatever becomes of workers and messages.

An Assign follows the blobs that it needs into a worker's queue. The worker either starts, or says
what it lacks. Until a heartbeat lists the task or its outcome comes, the Assign is repeated.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from codedcast.errors import InputError, JobError
from codedcast.master.pool import Pool, Worker, place
from codedcast.master.task import Batch, Copy, Owner, Task
from codedcast.runtime.machine import Effects, Retry, Send, Stream
from codedcast.storage.blobs import BlobStore, read
from codedcast.wire import pb
from codedcast.wire.addresses import label_of
from codedcast.wire.blobs import Blob, pieces
from codedcast.wire.counts import add_counts
from codedcast.wire.packet import MalformedError, Packet

MOST_TRIES = 3
MOST_LOSSES = 10
MOST_SHORTAGES = 40
_FINDINGS: dict[str | None, str] = {"mix": "mixed", "map": "mapped"}


class Dispatcher:
    def __init__(self, effects: Effects, pool: Pool, files: BlobStore, ids: Iterator[int]) -> None:
        self._effects, self._pool, self._files, self._ids = effects, pool, files, ids
        self.tasks: dict[int, Task] = {}
        self.unplaced: dict[Task, None] = {}

    def submit(self, tasks: Sequence[Task]) -> None:
        batch = Batch(len(tasks))
        for task in tasks:
            task.batch = batch
            task.assign.job, task.assign.task = task.job.id, next(self._ids)
            self.tasks[task.assign.task] = task
            task.job.tasks.add(task)
            self._place(task)

    def cancel(self, task: Task) -> None:
        if self.tasks.pop(task.assign.task, None):
            task.job.tasks.remove(task)
            self.unplaced.pop(task, None)
            for copy in list(task.copies.values()):
                self._effects.send(copy.worker.address, pb.Drop(tasks=[task.assign.task]))
                self._remove(copy)

    def _place(self, task: Task) -> None:
        worker = self._pool.workers.get(task.preferred)
        if not (task.pinned or (worker and worker.can_run(task.job.functions))):
            worker = min(
                self._pool.eligible(task.job.functions),
                key=lambda it: (it.address in task.failed_on, len(it.tasks)),
                default=None,
            )
        if worker:
            self._start(task, worker)
        else:
            self.unplaced[task] = None

    def _start(self, task: Task, worker: Worker) -> None:
        effects = self._effects
        copy = Copy(task, worker, effects.uptime, Retry(effects), self._next_assign(task))
        task.copies[worker.address] = copy
        worker.tasks.add(task.assign.task)
        worker.remember(task.inputs)
        self._send(copy)

    def _next_assign(self, task: Task) -> Packet:
        assign = pb.Assign()
        assign.CopyFrom(task.assign)
        assign.serial = next(self._ids)
        return Packet(assign, task.payload)

    def _send(self, copy: Copy) -> None:
        self._effects.emit(Send((copy.worker.address,), copy.packet))

    def _remove(self, copy: Copy) -> None:
        del copy.task.copies[copy.worker.address]
        copy.worker.tasks.remove(copy.task.assign.task)
        if not copy.worker.tasks:
            copy.worker.shipped.clear()
        for supply in copy.supplies:
            self.cancel(supply)

    def _repair(self, task: Task, cause: str) -> None:
        task.assign.repair = True
        self._effects.meter.count("repairs", label=cause)

    def _current_copy(self, sender: str, task: int, serial: int) -> Copy | None:
        copy = self.tasks[task].copies.get(sender) if task in self.tasks else None
        return copy if copy and copy.packet.header.serial == serial else None

    def on_need(self, sender: str, need: pb.Need) -> None:
        copy = self._current_copy(sender, need.task, need.serial)
        if copy is None:
            return
        job, worker = copy.task.job, copy.worker
        copy.shortages += 1
        if copy.shortages > MOST_SHORTAGES:
            job.end(JobError(f"worker {label_of(sender)} can't keep its files; is its disk full?"))
            return
        # A file that was sent after that Assign, for another task, is still on its way.
        files = [key for key in need.keys if key in self._files]
        files = [key for key in files if worker.shipped.get(key, 0) < need.serial]
        worker.shipped |= dict.fromkeys(files, next(self._ids))
        self._effects.emit(Stream(sender, self._ship(job, files)))
        copy.packet = self._next_assign(copy.task)  # A repeat of this Need is now stale.
        supplies = job.supply([key for key in need.keys if key not in self._files], sender)
        for supply in supplies:
            supply.supplies = copy
            self._repair(supply, "lost_data")
        copy.supplies = supplies
        self.submit(supplies)
        self._resume(copy)

    def _ship(self, job: Owner, keys: list[bytes]) -> Iterator[Packet]:
        blobs = (Blob(key, read(self._files[key])) for key in keys if key in self._files)
        for packet in pieces(blobs, self._effects.settings.piece_bytes):
            if not job.tasks:
                return
            job.report.counts.file_bytes += len(packet.payload)
            job.progressed = self._effects.now
            self._effects.meter.count("file_bytes", len(packet.payload))
            yield packet

    def _resume(self, copy: Copy) -> None:
        if not copy.supplies:
            copy.packet = self._next_assign(copy.task)
            copy.retry.reset()
            self._send(copy)

    def on_outcome(self, sender: str, outcome: pb.Outcome) -> None:
        task = self.tasks.get(outcome.task)
        if task is None:
            return
        if outcome.HasField("problem"):
            if copy := self._current_copy(sender, outcome.task, outcome.serial):
                add_counts(task.job.report.counts, outcome.counts)
                self._on_failure(copy, outcome)
            return
        if outcome.WhichOneof("findings") != _FINDINGS.get(task.assign.WhichOneof("work")):
            raise MalformedError("an outcome is not of its task's kind")
        add_counts(task.job.report.counts, outcome.counts)
        task.job.progressed = self._effects.now
        if copy := task.copies.get(sender):
            task.batch.longest = max(task.batch.longest, self._effects.uptime - copy.started)
            self._remove(copy)
        task.batch.finished += 1
        self.cancel(task)
        if task.supplies:
            task.supplies.supplies.remove(task)
            self._resume(task.supplies)
        task.job.guard(lambda: task.done(task, sender, outcome))

    def _on_failure(self, copy: Copy, outcome: pb.Outcome) -> None:
        task, address = copy.task, copy.worker.address
        self._remove(copy)
        task.failed_on.append(address)
        what = task.assign.function.name or "the job"
        where = f" on {task.name_of(outcome.culprit)}" if outcome.HasField("culprit") else ""
        if outcome.problem.kind == pb.Problem.BAD_INPUT:
            task.job.end(InputError(f"{what}{where}: {outcome.problem.text}"))
        elif len(task.failed_on) >= MOST_TRIES:
            tries = f"{MOST_TRIES} tries, the last by worker {label_of(address)}"
            task.job.end(JobError(f"{what} failed{where} ({tries}): {outcome.problem.text}"))
        elif not task.copies:
            self._repair(task, "failure")
            task.preferred = task.preferred if task.pinned else ""
            self._place(task)

    def on_heartbeat(self, worker: Worker) -> list[int]:
        """Returns the tasks that the worker should drop."""
        held = worker.heartbeat.tasks
        for number in sorted(worker.tasks):
            if number not in worker.tasks:
                continue
            task = self.tasks[number]
            copy = task.copies[worker.address]
            if number in held:
                copy.retry.reset()
                if held[number] > task.evaluated:
                    task.evaluated, task.job.progressed = held[number], self._effects.now
            elif worker.heartbeat.leaving:
                self._take_back(copy)
            elif not copy.supplies and copy.retry.is_due():
                self._send(copy)
        return [number for number in held if number not in self.tasks]

    def _take_back(self, copy: Copy) -> None:
        task = copy.task
        if task.pinned and task.supplies:
            self._take_back(task.supplies)
            return
        self._remove(copy)
        if task.evaluated:
            task.assign.repair = True
        if not task.copies:
            self.unplaced[task] = None

    def lose(self, worker: Worker) -> None:
        del self._pool.workers[worker.address]
        while worker.tasks:
            self._on_loss(self.tasks[min(worker.tasks)].copies[worker.address])

    def _on_loss(self, copy: Copy) -> None:
        task, effects = copy.task, self._effects
        # A task that was given to a worker which had already gone is not what killed it.
        task.losses += effects.uptime - copy.started >= effects.settings.heartbeat / 2
        if task.losses >= MOST_LOSSES:
            what = task.assign.function.name or "this job"
            task.job.end(JobError(f"{MOST_LOSSES} workers were lost while they ran {what}"))
        else:
            self._repair(task, "lost_worker")
            self._take_back(copy)

    def tick(self) -> None:
        self._place_waiting()
        idle: list[Worker] | None = None
        for task in self.tasks.values():
            if self._is_straggling(task):
                if idle is None:
                    idle = [it for it in self._pool.workers.values() if not it.tasks]
                if spare := next((it for it in idle if it.can_run(task.job.functions)), None):
                    idle.remove(spare)
                    self._repair(task, "slow_worker")
                    self._start(task, spare)

    def _place_waiting(self) -> None:
        """Together, since many workers may be lost at once."""
        waiting: dict[Owner, list[Task]] = defaultdict(list)
        for task in self.unplaced:
            waiting[task.job].append(task)
        for job, tasks in waiting.items():
            if workers := self._pool.eligible(job.functions):
                placed = place([task.inputs for task in tasks], workers)
                for task, worker in zip(tasks, placed, strict=True):
                    del self.unplaced[task]
                    self._start(task, worker)

    def _is_straggling(self, task: Task) -> bool:
        if len(task.copies) != 1 or task.pinned or 2 * task.batch.finished < task.batch.size:
            return False
        (copy,) = task.copies.values()
        patience = 3 * task.batch.longest + self._effects.settings.straggler
        return self._effects.uptime - copy.started > patience
