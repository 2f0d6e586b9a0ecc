"""A connection on which jobs are submitted. Any number of threads may share it."""

import asyncio
import concurrent.futures
import inspect
import os
import secrets
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, Unpack

from codedcast.api import requests
from codedcast.api.backends import Embedded, Function, Remote, broker_transport
from codedcast.api.job import Job
from codedcast.api.overview import Overview, unpack_overview
from codedcast.api.results import Status, unpack_status
from codedcast.api.user import User
from codedcast.client.machine import Question, Submit
from codedcast.data.datasets import check_dataset_name
from codedcast.errors import Error, InputError, JobError
from codedcast.options import MapReduceOptions, OpenOptions, SubmitOptions, TableOptions, accepts
from codedcast.transport.base import run_loop
from codedcast.user.machine import Received
from codedcast.wire import pb
from codedcast.wire.addresses import USER, check_job_id
from codedcast.wire.fragments import check_job_size
from codedcast.wire.problems import without_surrogates


def connect(
    url: str | None = None,
    *,
    workers: int | None = None,
    ca_file: str | None = None,
    data: Mapping[str, object] | None = None,
) -> "Cluster":
    """Connect to a broker, or with no `url` start an embedded cluster that stays warm.

    An embedded cluster has `workers` workers, by default one for each core. `ca_file` names the
    authority of an `amqps://` broker, if the system does not know it. `data` gives an
    embedded cluster datasets: for each name a folder or a URL, or a list of one for each worker.
    """
    if url is None:
        return Cluster(Embedded(workers, data))
    if data is not None:
        raise InputError("`data` is for an embedded cluster; start a broker's workers with --data")
    if not isinstance(url, str) or workers is not None:
        raise InputError("give either a broker's URL as text, or a number of embedded workers")
    return Cluster(Remote(url, ca_file))


def join(
    url: "str | Cluster",
    name: str | None = None,
    demand: object = None,
    *,
    shared: bool = False,
    long: str | Sequence[str] | Sequence[int] | None = None,
    skip_rows: str | Sequence[int] | None = None,
    sheet: str | None = None,
    save: Callable[[Received], object] | None = None,
    ca_file: str | None = None,
) -> User:
    """Take part, as one user, in every job that invites `name`.

    Args:
        url: a broker's URL, or a cluster, which may be an embedded one.
        name: by default the URL's login.
        demand: this user's weights in any form, or a function that gets each `Invitation` and
            returns them. None declines a job.
        shared: decode here, from mixes that reveal other shared users' results, and reveal this
            one's to them. By default the user is private, and gets its own result alone.
        long: the user, file and weight columns, if the weights are a long table.
        skip_rows: rows to leave out of a file of weights, counted from 1.
        sheet: the sheet to read, if that file is a workbook.
        save: called with each result before the job counts it as delivered.
        ca_file: the authority of an `amqps://` broker, if the system does not know it.
    """
    if not isinstance(url, str | Cluster) or not isinstance(name, str | None):
        raise InputError("give a broker's URL or a cluster, and the user's name as text")
    table: TableOptions = {"long": long, "skip_rows": skip_rows, "sheet": sheet}
    if isinstance(url, str):
        transport = broker_transport(url, ca_file, USER, name)
        return User(transport, demand, shared=shared, save=save, **table)._wait_until_joined()
    return url.join(name or "", demand, shared=shared, save=save, **table)


def _takes_one_argument(function: Function) -> bool:
    if not inspect.isfunction(function):
        return False
    arguments = inspect.getfullargspec(function)
    return len(arguments.args) == 1 and not arguments.varargs


class Cluster:
    """A caller's connection, or its embedded workers. It owns the thread that serves them."""

    def __init__(self, backend: Embedded | Remote) -> None:
        self._backend, self._client = backend, backend.client
        self._lock = threading.Lock()
        self._closed, self._process = False, os.getpid()
        self._awaited_jobs: set[Job] = set()
        self._users: set[User] = set()
        self._thread = threading.Thread(target=self._serve, name="codedcast", daemon=True)
        self._thread.start()
        try:
            self._client.joined.result()
        except BaseException:
            self.close()
            raise

    def _serve(self) -> None:
        async def serve() -> None:
            others = [asyncio.create_task(service.run()) for service in self._backend.services]
            await self._backend.wait_until_ready()
            await self._client.run()
            for service in self._backend.services:
                service.stopping.set()
            await asyncio.gather(*others)

        try:
            run_loop(serve())
        except Error as error:
            self._client.abandon(error)
        except Exception as error:
            self._client.abandon(JobError(f"the client stopped unexpectedly: {error!r}"))
            raise
        finally:
            with self._lock:
                self._closed = True
            self._client.abandon()

    @accepts(SubmitOptions)
    def submit(
        self,
        demands: object,
        files: object,
        function: Function | None = None,
        **options: Unpack[SubmitOptions],
    ) -> Job:
        """Start a job whose results all come back here. `codedcast.run` explains the arguments."""
        request = requests.hosted_request(demands, files, function is not None, options)
        return self._start(request, [] if function is None else [function])

    @accepts(OpenOptions)
    def open(
        self,
        users: Iterable[str],
        files: object,
        function: Function | None = None,
        **options: Unpack[OpenOptions],
    ) -> Job:
        """Open a job for users who send their own demands and keep their results. See `join`.

        Returns once the master has the job, which then goes on without this client. A user who is
        absent for `deadline` seconds is left out. The job's result holds only a report.
        """
        self._check_may_wait()
        request = requests.invited_request(users, files, function is not None, options)
        job = self._start(request, [] if function is None else [function])
        job._accepted.wait()
        if job.done():
            job.result()
        return job

    def join(
        self,
        name: str,
        demand: object = None,
        *,
        shared: bool = False,
        long: str | Sequence[str] | Sequence[int] | None = None,
        skip_rows: str | Sequence[int] | None = None,
        sheet: str | None = None,
        save: Callable[[Received], object] | None = None,
    ) -> User:
        """Take part as a user until it or this cluster is closed. See `codedcast.join`."""
        self._check_may_wait()
        if self._closed:
            raise InputError("this cluster has been closed")
        if not (name and isinstance(name, str)):
            raise InputError("to join a cluster, give the user's name as text")
        user = User(
            self._backend.transport_for_user(name),
            demand,
            shared=shared,
            long=long,
            skip_rows=skip_rows,
            sheet=sheet,
            save=save,
            settings=self._client.machine.effects.settings,
            launch=lambda serve: self._call(asyncio.ensure_future, serve),
        )
        self._users.add(user)
        user._ended.add_done_callback(lambda _: self._users.discard(user))
        return user._wait_until_joined()

    @accepts(MapReduceOptions)
    def mapreduce(
        self,
        files: object,
        mapper: Function,
        reducer: Function,
        **options: Unpack[MapReduceOptions],
    ) -> Job:
        """Start a MapReduce job. `codedcast.mapreduce` explains the arguments."""
        if not options["by_key"] and _takes_one_argument(mapper):
            raise InputError("a mapper takes (file, partitions), or only a file with by_key=True")
        return self._start(requests.mapreduce_request(files, options), [mapper, reducer])

    def _start(self, request: requests.Request, functions: Sequence[Function]) -> Job:
        self._check_process()
        if isinstance(self._backend, Remote):
            check_job_size(request.spec, request.weights)
        job = Job(request.spec.job, request.assemble, self._check_may_wait)
        job.users = request.users
        if isinstance(self._backend, Embedded) and (loans := request.lend_files()):
            job.add_done_callback(lambda _: loans.clear())
        request.spec.functions.extend(self._backend.provide(job, functions, request.spec))
        self._call(self._client.submit, job, Submit(request.spec, request.blobs, request.weights))
        if not request.spec.linear.users:
            self._awaited_jobs.add(job)
        job.add_done_callback(self._on_done)
        return job

    def _on_done(self, job: Any) -> None:
        self._awaited_jobs.discard(job)
        if job.cancelled():
            job.set_running_or_notify_cancel()
            self._client.call_from_thread(self._client.cancel, job)

    def _call(self, method: Callable[..., Any], *arguments: object) -> None:
        self._check_process()
        with self._lock:
            if self._closed:
                raise InputError("this cluster has been closed")
            self._client.call_from_thread(method, *arguments)

    def _check_process(self) -> None:
        if os.getpid() != self._process:
            raise InputError(
                "this cluster was made before a fork, and its thread was not copied; "
                "call codedcast.connect again in this process"
            )

    def _check_may_wait(self) -> None:
        self._check_process()
        if threading.current_thread() is self._thread:
            raise InputError("a job's callback can't wait on its cluster; use a thread of your own")

    def _ask(self, question: Question) -> Any:
        self._check_may_wait()
        answer: concurrent.futures.Future[Any] = concurrent.futures.Future()
        self._call(self._client.ask, answer, question)
        return answer.result()

    def status(self, job: str) -> Status:
        """The state of a job that this account opened."""
        return unpack_status(self._ask(pb.Query(jobs=[check_job_id(job)])))

    def jobs(self) -> list[Status]:
        """This account's active jobs, then the last few that ended."""
        return self.overview().jobs

    def overview(self) -> Overview:
        """The master's release, its workers, their functions and datasets, and the jobs."""
        return unpack_overview(self._ask(pb.Query()))

    def cancel(self, job: str) -> Status:
        """Cancel a job by its id, and give its state afterwards."""
        return unpack_status(self._ask(pb.Cancel(job=check_job_id(job))))

    def add_member(self, dataset: str, member: str) -> None:
        """Let the workers called `member`, or ACCOUNT/NAME, into a dataset. For operators."""
        self._change_member(dataset, member, add=True)

    def remove_member(self, dataset: str, member: str) -> None:
        """Forget a member's files, and keep it out until it is added again. For operators."""
        self._change_member(dataset, member, add=False)

    def _change_member(self, dataset: str, member: str, *, add: bool) -> None:
        names = {"dataset": check_dataset_name(dataset), "member": without_surrogates(str(member))}
        self._ask(pb.ChangeMember(serial=secrets.randbits(63), add=add, **names))

    def close(self) -> None:
        """Cancel the jobs whose results would come here, and disconnect."""
        if os.getpid() != self._process:  # The jobs and the connection are the parent's.
            return
        for job in list(self._awaited_jobs):
            job.cancel()
        for user in list(self._users):
            user.close()
        with self._lock:
            self._closed = True
            self._client.call_from_thread(self._client.stopping.set)
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Like an executor, wait for unfinished jobs, unless an exception is on its way."""
        try:
            if kind is None and os.getpid() == self._process:
                concurrent.futures.wait(list(self._awaited_jobs))
        finally:
            self.close()
