"""What every kind of job has: a state, a report, patience, and an end."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TypeVar

from codedcast.errors import Error, InputError, JobCancelledError, JobError, JobTimeoutError
from codedcast.master.dispatch import MOST_SHORTAGES, Dispatcher
from codedcast.master.plans import Plans
from codedcast.master.pool import Pool, Worker
from codedcast.master.task import Task
from codedcast.runtime.machine import Bug, Compute, Effects, attempt
from codedcast.storage.blobs import BlobStore
from codedcast.storage.journal import Journal
from codedcast.wire import pb
from codedcast.wire.addresses import owner_of
from codedcast.wire.limits import count_files
from codedcast.wire.packet import MalformedError
from codedcast.wire.problems import to_error, to_problem

T = TypeVar("T")


@dataclass
class Office:
    """The parts of the master that jobs use."""

    effects: Effects
    pool: Pool
    dispatcher: Dispatcher
    journal: Journal
    files: BlobStore
    plans: Plans
    ids: Iterator[int]
    on_end: Callable[["Job"], None]
    open_from: float = 0.0
    """The uptime by which all workers have been heard."""


class Job:
    def __init__(self, office: Office, client: str, spec: pb.Open) -> None:
        self.office, self.effects, self.spec = office, office.effects, spec
        self.id, self.client, self.owner = spec.job, client, owner_of(client)
        self.functions: Sequence[pb.Function] = [
            pb.Function(name=it.name, version=it.version) for it in spec.functions
        ]
        self.files = list(spec.files)
        """The keys of its files, or of their bundles."""
        self.file_count = count_files(spec)
        self.report = pb.Report()
        self.tasks: set[Task] = set()
        self.ending: pb.Status | None = None
        self.begun = False
        self.opened = self.progressed = self.effects.now
        self.client_heard = self.effects.uptime
        self.to_evaluate = 0
        self.starved_since: float | None = None
        self._shortages: Counter[str] = Counter()

    @property
    def hosted(self) -> bool:
        """Whether the results go to the client."""
        return not self.spec.linear.users

    def awaited_users(self) -> list[str]:
        return []

    def can_begin(self) -> bool:
        return True

    def begin(self, workers: list[Worker]) -> None:
        raise NotImplementedError

    def on_receipt(self, sender: str, receipt: pb.Receipt) -> None:
        raise NotImplementedError

    def on_host_failed(self, host: str, problem: pb.Problem) -> None:
        self.end(to_error(problem))

    def may_send_again(self, host: str) -> bool:
        """Counts a host's shortage. A host that nothing reaches fails, in the end."""
        self._shortages[host] += 1
        if self._shortages[host] <= MOST_SHORTAGES:
            return True
        text = f"the workers' messages did not get through in {MOST_SHORTAGES} tries"
        self.on_host_failed(host, to_problem(JobError(text)))
        return False

    def supply(self, keys: list[bytes], worker: str) -> list[Task]:
        return []

    def name_of_file(self, file: int) -> str:
        return f"file {self.spec.file_names[file]!r}" if self.spec.file_names else f"file {file}"

    def workers(self) -> list[Worker]:
        return self.office.pool.eligible(self.functions)

    def advance(self) -> None:
        if self.begun or self.ending or not self.can_begin():
            return
        if self.effects.uptime >= self.office.open_from and (workers := self.workers()):
            # One version serves the whole job: the newest worker's, if the client named none.
            for function in self.functions:
                function.version = function.version or workers[-1].versions.get(function.name, "")
            self.begun, self.progressed = True, self.effects.now
            self.begin(self.workers())

    def tick(self) -> None:
        settings, uptime = self.effects.settings, self.effects.uptime
        self.advance()
        if self.spec.timeout and self.effects.now - self.opened > self.spec.timeout:
            self.end(JobTimeoutError(f"the job timed out after {self.spec.timeout:g} s"))
        elif self.hosted and uptime - self.client_heard > settings.outage:
            self.end(JobCancelledError("the job was cancelled, because its client has gone"))
        elif self.lacks_workers():
            self.starved_since = uptime if self.starved_since is None else self.starved_since
            patience = settings.outage if self.begun or self.spec.resumed else settings.first_worker
            if uptime - self.starved_since > patience:
                why, own_fault = self.office.pool.why_none(self.functions, uptime)
                self.end(InputError(why) if own_fault else JobError(why))
        else:
            self.starved_since = None

    def lacks_workers(self) -> bool:
        if self.begun:
            unplaced = self.office.dispatcher.unplaced.keys()
            return not (unplaced.isdisjoint(self.tasks) or self.workers())
        return self.can_begin()

    def compute(self, work: Callable[[], T], then: Callable[[T], None], *, aside: bool) -> None:
        def finish(outcome: Future[T]) -> None:
            if not self.ending:
                self.guard(lambda: then(outcome.result()))

        if aside:
            self.effects.emit(Compute(work, finish))
        else:
            finish(attempt(work))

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

    def status(self) -> pb.Status:
        if self.ending:
            return self.ending
        waiting_for = self.awaited_users() or (["workers"] if self.lacks_workers() else [])
        evaluated = self.report.counts.evaluations + sum(task.evaluated for task in self.tasks)
        return pb.Status(
            job=self.id,
            state=pb.Status.WAITING if waiting_for else pb.Status.RUNNING,
            waiting_for=waiting_for,
            report=self.report_so_far(),
            evaluated=min(evaluated, self.to_evaluate),
            to_evaluate=self.to_evaluate,
            function=", ".join(it.name for it in self.functions),
        )

    def report_so_far(self) -> pb.Report:
        self.report.seconds = self.effects.now - self.opened
        return self.report

    def end(self, error: Error | None) -> None:
        if self.ending:
            return
        status = self.status()
        del status.waiting_for[:]
        status.state = pb.Status.DONE
        if error:
            cancelled = isinstance(error, JobCancelledError)
            status.state = pb.Status.CANCELLED if cancelled else pb.Status.FAILED
            status.problem.CopyFrom(to_problem(error))
        self.ending = status
        for task in sorted(self.tasks, key=lambda it: it.assign.task):
            self.office.dispatcher.cancel(task)
        self.wind_up(status)
        self.office.on_end(self)

    def wind_up(self, status: pb.Status) -> None:
        """Tell those who wait, other than the client."""
