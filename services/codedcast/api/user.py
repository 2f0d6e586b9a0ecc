"""Take part in jobs as one user, from a program of that user's own."""

import asyncio
import concurrent.futures
import contextlib
import copy
import inspect
import os
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from codedcast.api.service import settle
from codedcast.data.alignment import align
from codedcast.data.demands import load_user_demand
from codedcast.data.table_options import Choices, check_choices
from codedcast.errors import Error, InputError, JobError, JobTimeoutError
from codedcast.options import FLAG
from codedcast.runtime.metrics import Meter
from codedcast.runtime.service import Service
from codedcast.runtime.settings import Settings
from codedcast.transport.base import AlarmError, LinkChanged, Transport, run_loop
from codedcast.user.machine import (
    Admitted,
    Answerer,
    ChangeAnswerer,
    HandOver,
    Leave,
    Received,
    Taken,
    UnsuitedWeightsError,
    UserMachine,
)
from codedcast.wire import pb
from codedcast.wire.addresses import owner_of
from codedcast.wire.arrays import pack_matrix

_JOINING_SECONDS = 120

Launcher = Callable[[Coroutine[Any, Any, None]], object]


class _ClosedError(InputError):
    """Ends a loop over a user's results without an error."""


@dataclass(frozen=True)
class Invitation:
    """What a user is told of a job before it gives its weights."""

    job: str
    label: str | None
    function: str
    field: str
    files: Sequence[str] | range
    """Their names, or their numbers if they have none."""
    users: tuple[str, ...]
    """For a shared user, the other shared users who are present, up to 1,000. Otherwise empty."""


def _as_it_is_now(demand: object) -> object:
    """Invitations are answered in the background, when the caller may have edited its weights."""
    if inspect.iscoroutinefunction(demand):
        raise InputError("demand is called in a thread of its own, so it can't be `async def`")
    try:
        return demand if callable(demand) else copy.deepcopy(demand)
    except (TypeError, RuntimeError):  # Neither a view of a dict nor a computed tensor has a copy.
        return dict(demand) if isinstance(demand, Mapping) else demand


def _deadline(timeout: float | None) -> float | None:
    return (
        None if timeout is None or timeout > threading.TIMEOUT_MAX else time.monotonic() + timeout
    )


def _answerer(name: str, demand: object, choices: Choices) -> Answerer:
    def answer(sent: pb.Invitation) -> pb.Demand:
        names, weights = tuple(sent.file_names), demand
        if callable(demand):
            others = tuple(user for user in sent.users if user != name)
            files = names or range(sent.files)
            weights = demand(
                Invitation(sent.job, sent.label or None, sent.function, sent.field, files, others)
            )
        if weights is None:
            return pb.Demand(declined=True)

        def row_in(field: str) -> csr_array:
            loaded = load_user_demand(weights, name, field, choices, names)
            return align(loaded, names or None, sent.files)

        try:
            return pb.Demand(weights=pack_matrix(row_in(sent.field)))
        except InputError as error:
            # If another field takes the weights, only their values are at fault.
            for field in "real", "int":
                with contextlib.suppress(InputError):
                    stand_ins = (row_in(field) != 0).astype(np.int64)
                    raise UnsuitedWeightsError(error, pack_matrix(stand_ins)) from None
            raise

    return answer


def in_own_thread(serve: Coroutine[Any, Any, None]) -> None:
    threading.Thread(target=run_loop, args=(serve,), name="codedcast user", daemon=True).start()


class _UserService(Service):
    """Runs a `User`'s machine, and settles the futures that its program waits for."""

    def __init__(
        self, machine: UserMachine, transport: Transport, hand_over: Callable[[HandOver], None]
    ) -> None:
        super().__init__(machine, transport)
        self.joined: Future[None] = Future()
        """How the first try to connect went."""
        self.refusal: Error | None = None
        self._admitted = False
        self.performers[Admitted], self.performers[HandOver] = self._on_admitted, hand_over

    def feed(self, event: object) -> None:
        super().feed(event)
        problem = event.problem if isinstance(event, LinkChanged) else None
        if problem and not isinstance(problem, AlarmError):
            settle(self.joined, problem)

    def is_ready(self) -> bool:
        return self._admitted and super().is_ready()

    def _on_admitted(self, action: Admitted) -> None:
        self._admitted = True
        if action.error:
            self.refusal = action.error
            self.stopping.set()
        settle(action.token if isinstance(action.token, Future) else self.joined, action.error)

    async def finish(self) -> None:
        self.feed(Leave())


class User:
    """One user's connection. It answers invitations in the background until it is closed.

    Results wait here until they are received. Any number of threads may share it.
    """

    def __init__(
        self,
        transport: Transport,
        demand: object,
        *,
        shared: bool,
        long: str | Sequence[str] | Sequence[int] | None = None,
        skip_rows: str | Sequence[int] | None = None,
        sheet: str | None = None,
        save: Callable[[Received], object] | None = None,
        settings: Settings | None = None,
        meter: Meter | None = None,
        launch: Launcher = in_own_thread,
    ) -> None:
        """Made by `codedcast.join`."""
        if not FLAG.is_valid(shared):
            raise InputError(f"shared must be {FLAG.requirement}, not {shared!r:.80}")
        if save is not None and (not callable(save) or inspect.iscoroutinefunction(save)):
            raise InputError("save must be a function that takes a result, and not `async def`")
        demand, shared = _as_it_is_now(demand), bool(shared)
        self.name, self.shared = owner_of(transport.address), shared
        self._demand, self._process = demand, os.getpid()
        self._choices = check_choices(long, skip_rows, sheet)
        self._lock = threading.Lock()
        self._inbox: deque[HandOver] = deque()
        self._change: Future[None] = Future()
        """Done when the inbox next gains something, or the connection has ended."""
        self._ended: Future[None] = Future()
        answerer = _answerer(self.name, demand, self._choices)
        machine = UserMachine(
            settings or Settings(), meter or Meter(), answerer, save, shared=shared
        )
        self._service = _UserService(machine, transport, self._on_hand_over)
        self._started = threading.Event()
        launch(self._serve())
        self._started.wait()

    async def _serve(self) -> None:
        self._thread = threading.current_thread()
        asyncio.get_running_loop().call_soon(self._started.set)
        cause: Error = _ClosedError("this user has been closed")
        try:
            await self._service.run()
        except Error as error:
            cause = error
        finally:
            cause = self._service.refusal or cause
            settle(self._service.joined, cause)
            settle(self._ended, cause)
            self._on_hand_over(None)

    def _wait_until_joined(self) -> Self:
        try:
            if concurrent.futures.wait([self._service.joined], _JOINING_SECONDS).not_done:
                raise JobError("the master does not answer; is it running?")
            self._service.joined.result()
        except BaseException:
            self.close()
            raise
        return self

    def _on_hand_over(self, action: HandOver | None) -> None:
        with self._lock:
            self._inbox.extend([action] if action else [])
            change, self._change = self._change, Future()
        change.set_result(None)

    @property
    def demand(self) -> object:
        """The weights for jobs that are opened from now on, or a function that gives them."""
        return self._demand

    @demand.setter
    def demand(self, demand: object) -> None:
        self._check_may_wait()
        demand = _as_it_is_now(demand)
        changed: Future[None] = Future()
        change = ChangeAnswerer(_answerer(self.name, demand, self._choices), changed)
        self._service.call_from_thread(self._service.feed, change)
        concurrent.futures.wait([changed, self._ended], return_when="FIRST_COMPLETED")
        self._demand = demand

    def _check_may_wait(self) -> None:
        if threading.current_thread() is self._thread:
            raise InputError("a job's callback can't wait on a user; use a thread of your own")
        if os.getpid() != self._process:
            raise InputError("this user joined before a fork; call codedcast.join in this process")

    def _next(self) -> Received | Future[None]:
        """The oldest result, or what to wait for before trying again."""
        self._check_may_wait()
        with self._lock:
            if not self._inbox:
                if self._ended.done():
                    self._ended.result()
                return self._change
            job, outcome = self._inbox.popleft()
        if isinstance(outcome, Error):
            outcome.job = job
            raise outcome
        self._service.call_from_thread(self._service.feed, Taken(job))
        return outcome

    def receive(self, timeout: float | None = None) -> Received:
        """The next result. A job that failed for this user raises its error here instead."""
        deadline = _deadline(timeout)
        while isinstance(found := self._next(), Future):
            left = None if deadline is None else deadline - time.monotonic()
            if concurrent.futures.wait([found], left).not_done:
                raise self._nothing_after(timeout)
        return found

    async def receive_async(self, timeout: float | None = None) -> Received:
        """Like `receive`. No result is lost if the wait is cancelled."""
        deadline = _deadline(timeout)
        while isinstance(found := self._next(), Future):
            left = None if deadline is None else deadline - time.monotonic()
            _, waiting = await asyncio.wait([asyncio.wrap_future(found)], timeout=left)
            if waiting:
                raise self._nothing_after(timeout)
        return found

    def _nothing_after(self, timeout: float | None) -> JobTimeoutError:
        return JobTimeoutError(f"no result has come for {self.name!r} in {timeout:g} s")

    def __iter__(self) -> Iterator[Received]:
        """Each result as it comes, until this user is closed."""
        with contextlib.suppress(_ClosedError):
            while True:
                yield self.receive()

    async def __aiter__(self) -> AsyncIterator[Received]:
        with contextlib.suppress(_ClosedError):
            while True:
                yield await self.receive_async()

    def close(self) -> None:
        """Leave. Results that were not received can be had by joining again within the deadline."""
        if os.getpid() == self._process:
            self._service.call_from_thread(self._service.stopping.set)
            if threading.current_thread() is not self._thread:
                concurrent.futures.wait([self._ended])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
