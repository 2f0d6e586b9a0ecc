"""The base class of the master's jobs: state, report and time-outs."""

import functools
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Generic, NamedTuple, TypeVar

from codedcast.errors import Error, InputError, JobCancelledError, JobError, JobTimeoutError
from codedcast.fields import Array
from codedcast.master import identities
from codedcast.master.attempt import Attempt, Phase
from codedcast.master.dispatch import Dispatcher
from codedcast.master.holders import Holders
from codedcast.master.pool import Pool, Worker, disagreement
from codedcast.master.records import Records, failed_status
from codedcast.planning.cancellation import cancelled_by
from codedcast.runtime.machine import Bug, Effects, outcome_of
from codedcast.wire import pb
from codedcast.wire.addresses import label_of, owner_of
from codedcast.wire.blobs import digest_in, with_params
from codedcast.wire.counts import add_counts
from codedcast.wire.limits import count_files
from codedcast.wire.packet import MalformedError

T = TypeVar("T")
A = TypeVar("A", bound=Attempt)


class Scheduling(NamedTuple):
    """The parts of the master that every kind of job needs, to run tasks and record its ending."""

    effects: Effects
    pool: Pool
    dispatcher: Dispatcher
    attempt_ids: Iterator[int]
    records: Records


class Job(Generic[A]):
    """One job and its attempts. The master's machine owns it from its `Open` until it is closed."""

    outlives_client = False

    def __init__(self, scheduling: Scheduling, client: str, spec: pb.Open) -> None:
        self.effects, self._pool, self.dispatcher, self._attempt_ids, self.records = scheduling
        self.spec = spec
        self.id, self.client, self.owner = spec.job, client, owner_of(client)
        self.functions: Sequence[pb.Function] = [
            pb.Function(name=it.name, version=it.version, seed=it.seed) for it in spec.functions
        ]
        if spec.dataset:
            # A client that chose the seed could draw a site's noise again, and subtract it.
            for function in self.functions:
                function.seed = secrets.token_bytes(16)
        self.files = list(spec.files or spec.dataset_keys)
        """The keys of its files, or of their bundles."""
        self.file_count = count_files(spec)
        self.holders = Holders(self.effects, self._pool, spec, self.functions)
        self.attempts: dict[int, A] = {}
        self.report = pb.Report(dataset_digest=spec.dataset_digest)
        self.ending: pb.Status | None = None
        self.closed = threading.Event()
        """Planning in a background thread watches this too."""
        self.begun = False
        self.opened = self.progressed = self.effects.now
        self.client_heard = self.effects.uptime
        self.to_evaluate = 0
        self._without_workers_since: float | None = None
        self._files_lost_since: dict[bytes, float] = {}
        self._is_saving_versions = False

    @functools.cached_property
    def streams(self) -> Array:
        return identities.streams(self.spec)

    def has_work_to_start(self) -> bool:
        return not self.begun

    def start_work(self, workers: list[Worker]) -> None:
        raise NotImplementedError

    def awaited_users(self) -> list[str]:
        return []

    def workers(self) -> list[Worker]:
        return self.holders.of(())

    def fresh_attempt_id(self) -> int:
        return next(self._attempt_ids)

    def blobs(self) -> list[bytes]:
        return with_params(self.files, self.spec)

    def name_of_file(self, file: int) -> str:
        return f"file {self.spec.file_names[file]!r}" if self.spec.file_names else f"file {file}"

    def add_counts(self, counts: pb.Counts) -> None:
        add_counts(self.report.counts, counts)
        self.progressed = self.effects.now

    def credit(self, worker: str, counts: pb.Counts, seconds: float) -> None:
        self.add_counts(counts)
        share = self.report.shares[label_of(worker)]
        share.evaluations += counts.evaluations
        share.transmitted_bytes += counts.transmitted_bytes
        share.seconds += seconds
        self.effects.meter.credit_worker(label_of(worker), counts.transmitted_bytes)

    def await_files(self, keys: list[bytes]) -> bool:
        lost = sorted(set(keys).intersection(self.blobs()))
        for key in lost:
            since = self._files_lost_since.setdefault(key, self.effects.uptime)
            if self.effects.uptime - since > self.effects.settings.lease:
                is_file = key in self.files and len(self.files) == self.file_count
                what = self.name_of_file(self.files.index(key)) if is_file else "an input"
                text = f"the master's copy of {what} was damaged; open the job again to replace it"
                self.end(JobError(text))
                break
        if lost:
            self.effects.send(
                self.client, pb.Need(job=self.id, keys=map(digest_in, lost), lost=True)
            )
        return bool(lost)

    def advance(self) -> None:
        if self.closed.is_set() or not self.has_work_to_start():
            return
        if self.effects.uptime < self._pool.complete_from or not (workers := self.workers()):
            return
        if self.begun or self._settle_versions(workers):
            self.begun, self.progressed = True, self.effects.now
            self.start_work(workers)

    def _settle_versions(self, workers: list[Worker]) -> bool:
        """Whether the job has one version of each function, which a restart will not change."""
        if disagreement(self.functions, workers):
            return False
        for function, asked in zip(self.functions, self.spec.functions, strict=True):
            if not function.version and (version := workers[0].versions.get(function.name)):
                function.version = asked.version = version
                if self.outlives_client:
                    self._save_versions()
        self.report.versions[:] = [function.version for function in self.functions]
        return not self._is_saving_versions

    def _save_versions(self) -> None:
        def saved() -> None:
            self._is_saving_versions = False

        self._is_saving_versions = True
        self.records.write(lambda: self.records.journal.opened(self.client, self.spec), saved)

    def on_receipt(self, sender: str, receipt: pb.Receipt) -> None:
        if attempt := self.attempts.get(receipt.attempt):
            attempt.on_receipt(sender, receipt)

    def tick(self) -> None:
        settings, uptime, timeout = self.effects.settings, self.effects.uptime, self.spec.timeout
        self.advance()
        self.holders.tick()
        if timeout and not self.ending and self.effects.now - self.opened > timeout:
            self.end(JobTimeoutError(f"the job timed out after {timeout:g} s"))
        elif not self.outlives_client and uptime - self.client_heard > settings.outage:
            self.end(JobCancelledError("the job was cancelled, because its client has gone"))
        elif self.lacks_workers():
            self._wait_for_workers()
        else:
            self._without_workers_since = None
        for attempt in list(self.attempts.values()):
            if not self.closed.is_set():
                attempt.tick()
            if attempt.phase is Phase.CLOSED:
                self.attempts.pop(attempt.id, None)

    def _wait_for_workers(self) -> None:
        settings, uptime = self.effects.settings, self.effects.uptime
        if self._without_workers_since is None:
            self._without_workers_since = uptime
        begun = self.begun or self.spec.resumed or self._is_saving_versions
        if uptime - self._without_workers_since > settings.wait_for_workers(begun=begun):
            self.end(self._why_no_start())

    def _why_no_start(self) -> Error:
        if self._is_saving_versions:
            return JobError(f"the master can't keep this job on its disk: {self.records.fault}")
        if why := disagreement(self.functions, self.workers()):
            return JobError(why)
        if self.spec.dataset and self._pool.eligible(self.functions):
            return self.holders.error_for(0, self.file_count)
        why, own_fault = self._pool.why_none(self.functions, self.effects.uptime)
        return InputError(why) if own_fault else JobError(why)

    def lacks_workers(self) -> bool:
        return self.has_work_to_start() or (
            self.dispatcher.has_unplaced(self) and not self.workers()
        )

    def compute(self, work: Callable[[], T], then: Callable[[T], None], *, slow: bool) -> None:
        """Slow work is done in a background thread, and stops if the job is closed."""

        def cancellable() -> T:
            with cancelled_by(self.closed):
                return work()

        def finish(outcome: Future[T]) -> None:
            if not self.closed.is_set():
                self.guard(lambda: then(outcome.result()))

        if slow:
            self.effects.compute(cancellable, finish)
        else:
            finish(outcome_of(work))

    def guard(self, step: Callable[[], None]) -> None:
        """A step that fails ends its own job, so that nobody waits for it."""
        try:
            step()
        except MalformedError:
            raise
        except Error as error:
            self.end(error)
        except Exception as error:
            self.end(JobError(f"the master could not go on with this job: {error!r}"))
            self.effects.emit(Bug(error))

    def on_failure(self, error: Error, file: int | None = None, attempt: int = 0) -> None:
        self.end(self.with_file(file, error))

    def with_file(self, file: int | None, error: Error) -> Error:
        if file is not None:
            error.file = self.spec.file_names[file] if self.spec.file_names else file
        return error

    def status(self) -> pb.Status:
        if self.ending:
            return self.ending
        starved = self.lacks_workers() or self.holders.is_waiting
        waiting_for = self.awaited_users() or (["workers"] if starved else [])
        evaluated = self.report.counts.evaluations + self.dispatcher.evaluated(self)
        awaited = (it for attempt in self.attempts.values() for it in attempt.awaited_workers())
        busy = sorted(
            dict.fromkeys([*self.dispatcher.awaited_workers(self), *awaited]),
            key=lambda it: not it.silent,
        )
        return pb.Status(
            job=self.id,
            state=pb.Status.WAITING if waiting_for else pb.Status.RUNNING,
            waiting_for=waiting_for,
            busy_workers=[label_of(it.address) for it in busy],
            silent_workers=[label_of(it.address) for it in busy if it.silent],
            report=self.report_so_far(),
            evaluated=min(evaluated, self.to_evaluate),
            to_evaluate=self.to_evaluate,
            function=", ".join(it.name for it in self.functions),
        )

    def report_so_far(self) -> pb.Report:
        self.report.seconds = self.effects.now - self.opened
        return self.report

    def announce(self, error: Error | None, failed_users: Sequence[str] = ()) -> None:
        """Record how the job has ended, and tell its client. Only the first ending counts."""
        if self.ending:
            return
        status = self.ending = self.status()
        del status.waiting_for[:], status.busy_workers[:], status.silent_workers[:]
        status.state = pb.Status.DONE
        status.failed_users.extend(failed_users)
        if error:
            status.MergeFrom(failed_status(self.id, error))
        self.records.announce_ending(self.client, status)
        self.effects.meter.time_job(self.effects.now - self.opened)

    def end(self, error: Error | None) -> None:
        self.announce(error)
        self.closed.set()
        self.holders.clear()
        # Attempts refer to their job, and would keep its plans until the next full collection.
        while self.attempts:
            self.attempts.popitem()[1].close()
