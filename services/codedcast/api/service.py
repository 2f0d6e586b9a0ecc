"""The client's service, which gives each job's future its result or its error."""

import contextlib
import copy
from concurrent.futures import Future, InvalidStateError
from typing import Any

from codedcast.api.job import Job
from codedcast.api.results import Result, unpack_report, unpack_status
from codedcast.client.machine import (
    Answered,
    Arrived,
    Ask,
    ClientMachine,
    Finished,
    Question,
    Submit,
    Updated,
)
from codedcast.errors import Error, JobCancelledError
from codedcast.runtime.metrics import Meter
from codedcast.runtime.service import Service
from codedcast.runtime.settings import Settings
from codedcast.transport.base import AlarmError, LinkChanged, Transport
from codedcast.wire import pb


def settle(future: Future[Any], outcome: object) -> None:
    with contextlib.suppress(InvalidStateError):  # It was cancelled, or has its outcome.
        if isinstance(outcome, BaseException):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)


class ClientService(Service):
    """Runs the client's machine. A `Cluster` owns it, and its methods run on that one's loop."""

    def __init__(self, settings: Settings, transport: Transport) -> None:
        super().__init__(ClientMachine(settings, Meter()), transport)
        self.joined: Future[None] = Future()
        """How the first try to connect went."""
        self._jobs: dict[str, Job] = {}
        self._questions: set[Future[Any]] = set()
        self.performers |= {
            Updated: self._update,
            Arrived: self._pass_on,
            Finished: self._settle,
            Answered: self._answer,
        }

    def feed(self, event: object) -> None:
        super().feed(event)
        if isinstance(event, LinkChanged):
            # Jobs and questions wait an alarm out, and name it if it lasts.
            settle(self.joined, None if isinstance(event.problem, AlarmError) else event.problem)

    def submit(self, job: Job, submit: Submit) -> None:
        self._jobs[job.id] = job
        self.feed(submit)

    def cancel(self, job: Job) -> None:
        if self._jobs.pop(job.id, None):
            self.feed(Ask(None, pb.Cancel(job=job.id, opening=True)))

    def ask(self, answer: Future[Any], question: Question) -> None:
        self._questions.add(answer)
        self.feed(Ask(answer, question))

    def _update(self, action: Updated) -> None:
        if job := self._jobs.get(action.status.job):
            job.status = unpack_status(action.status)
            if not job.status.ended:
                job._accepted.set()

    def _pass_on(self, action: Arrived) -> None:
        if job := self._jobs.get(action.job):
            job._add_arrivals(action.results)

    def _settle(self, action: Finished) -> None:
        if job := self._jobs.pop(action.job, None):
            try:
                result = Result(job._assemble(action.results), unpack_report(action.report))
            except Exception as error:
                settle(job, error.with_traceback(None))
                return
            # The same error may end several jobs, as when the broker is lost.
            if failure := copy.copy(action.error):
                failure.results = result
            settle(job, failure or result)

    def _answer(self, action: Answered) -> None:
        if isinstance(action.token, Future):
            self._questions.discard(action.token)
            settle(action.token, action.answer)

    def abandon(self, error: Error | None = None) -> None:
        """End every unfinished job and question with an error, so that no caller waits for ever."""
        waiting: list[Future[Any]] = [self.joined, *self._jobs.values(), *self._questions]
        for future in waiting:
            settle(future, error or JobCancelledError("the cluster was closed"))
