"""Where a cluster's jobs run: in this process, or behind a broker."""

import asyncio
import math
import os
from collections.abc import Sequence
from pathlib import Path

from codedcast.api.datasets import open_parts
from codedcast.api.job import Job
from codedcast.api.service import ClientService
from codedcast.errors import InputError
from codedcast.execution.functions import (
    AbsentModuleError,
    UserFunction,
    import_function,
    name_of,
    registration_of,
)
from codedcast.execution.generators import find_generators
from codedcast.execution.reach import Reach
from codedcast.execution.turns import current_turn
from codedcast.runtime.cores import cores
from codedcast.runtime.metrics import Meter
from codedcast.runtime.service import Service
from codedcast.runtime.settings import Settings
from codedcast.storage.blobs import BlobStore
from codedcast.storage.datasets import DatasetSource
from codedcast.transport.base import Transport
from codedcast.transport.memory import Hub, MemoryTransport
from codedcast.wire import pb
from codedcast.wire.addresses import CLIENT, GATEWAY, MASTER, USER, WORKER, fresh_address

Function = UserFunction | str

MOST_EMBEDDED_WORKERS = 64
_LOGIN = "embedded"
_EMBEDDED_SLOTS = 4
_EMBEDDED_BUDGET = 1 << 30
_MEMORY_RATE = 8e9
# Nothing is lost inside one process, and a function that holds the GIL stops every clock alike.
_EMBEDDED = Settings(
    lease=math.inf,
    discovery=0,
    straggler=math.inf,
    first_answer=math.inf,
    outage=math.inf,
    piece_bytes=1 << 31,
    delivery_rate=_MEMORY_RATE,
)


def _check_callable(function: object) -> None:
    if not callable(function):
        raise InputError(f"a function must be callable, or MODULE:NAME, not {function!r}")


class Embedded:
    """A master, a gateway and workers in this process. They last as long as their cluster."""

    def __init__(self, workers: int | None, data: object = None) -> None:
        from codedcast.execution.threads import ThreadRunners
        from codedcast.gateway.machine import GatewayMachine
        from codedcast.master.machine import MasterMachine
        from codedcast.storage.journal import Journal
        from codedcast.worker.machine import WorkerMachine
        from codedcast.worker.service import WorkerService

        self._datasets = {} if data is None else open_parts(data)
        least = max(map(len, self._datasets.values()), default=1)
        self._count = (
            min(max(cores(), least), MOST_EMBEDDED_WORKERS) if workers is None else workers
        )
        if not (isinstance(self._count, int) and 1 <= self._count <= MOST_EMBEDDED_WORKERS):
            raise InputError(f"workers must be from 1 to {MOST_EMBEDDED_WORKERS}, not {workers!r}")
        if self._count < least:
            raise InputError(f"a dataset in {least} parts needs as many workers, not {self._count}")
        hub = self._hub = Hub()
        self._finished: set[str] = set()
        self._runners = ThreadRunners()
        self._master = MasterMachine(_EMBEDDED, Meter(), Journal(), self._store(), 1, [_LOGIN])
        self.client = ClientService(_EMBEDDED, MemoryTransport(hub, f"{CLIENT}.{_LOGIN}.0"))
        gateway = GatewayMachine(_EMBEDDED, Meter())
        self.services: Sequence[Service] = [
            Service(self._master, MemoryTransport(hub, MASTER)),
            Service(gateway, MemoryTransport(hub, f"{GATEWAY}.{_LOGIN}.0")),
        ] + [
            WorkerService(
                WorkerMachine(
                    _EMBEDDED,
                    Meter(),
                    self._store(),
                    None,
                    _EMBEDDED_SLOTS,
                    self._data_of(number),
                    name=str(number),
                ),
                MemoryTransport(hub, f"{WORKER}.{_LOGIN}.{number}"),
                self._runners,
                link_rate=_MEMORY_RATE,
            )
            for number in range(self._count)
        ]

    def _data_of(self, worker: int) -> dict[str, DatasetSource]:
        return {name: parts[worker % len(parts)] for name, parts in self._datasets.items()}

    @staticmethod
    def _store() -> BlobStore:
        return BlobStore(budget=_EMBEDDED_BUDGET, checks=False)

    async def wait_until_ready(self) -> None:
        while len(self._master.pool.workers) < self._count:
            await asyncio.sleep(0)

    def transport_for_user(self, name: str) -> Transport:
        return MemoryTransport(self._hub, fresh_address(USER, name))

    def _forget(self, job: str) -> None:
        """A job that has ended may still serve a user who joins again, and needs its function."""
        self._finished.add(job)
        for name in list(self._finished):
            kept = self._master.jobs.get(name)
            if not (kept and kept.outlives_client) and name in self._finished:
                self._finished.discard(name)
                self._runners.forget(name)

    def provide(self, job: Job, functions: Sequence[Function], spec: pb.Open) -> list[pb.Function]:
        """Name a job's functions as the workers know them."""
        if spec.dataset and spec.dataset not in self._datasets:
            raise InputError(
                f"no embedded worker offers dataset {spec.dataset!r}. Give a broker whose workers "
                f"do, or use `codedcast.connect(data={{{spec.dataset!r}: FOLDER}})`"
            )
        found = [import_function(it) if isinstance(it, str) else it for it in functions]
        for function in found:
            _check_callable(function)
        name = job.id  # A callback that held the job would keep its results until a collection.
        shared = self._runners.share(name, found, spec.linear.cache)
        job.add_done_callback(lambda _: self._forget(name))
        return [
            pb.Function(name=name_of(it.function), version=it.version, seed=it.seed)
            for it in shared
        ]


def broker_transport(
    url: str, ca_file: str | None, role: str, name: str | None = None
) -> Transport:
    """With no `name`, it speaks under the URL's login."""
    from codedcast.transport.amqp import Broker
    from codedcast.transport.rabbitmq import RabbitTransport

    broker = Broker(url, ca_file or os.environ.get("CODEDCAST_CA_FILE"))
    return RabbitTransport(broker, fresh_address(role, broker.login if name is None else name))


class Remote:
    """A broker, whose master and workers are other processes."""

    services: Sequence[Service] = ()

    def __init__(self, url: str, ca_file: str | None) -> None:
        self._url, self._ca_file = url, ca_file
        self.client = ClientService(Settings(), broker_transport(url, ca_file, CLIENT))

    def transport_for_user(self, name: str) -> Transport:
        return broker_transport(self._url, self._ca_file, USER, name)

    async def wait_until_ready(self) -> None:
        pass

    def provide(self, job: Job, functions: Sequence[Function], spec: pb.Open) -> list[pb.Function]:
        return [self._identify(function) for function in functions]

    def _identify(self, function: Function) -> pb.Function:
        if isinstance(function, str):
            module, _, name = function.rpartition(":")
            try:
                function = import_function(function)
            except AbsentModuleError:
                # Only the workers need to have it.
                module = Path(module).stem if module.endswith(".py") else module
                return pb.Function(name=f"{module}:{name}")
        _check_callable(function)
        if registered := registration_of(function):
            seed = current_turn().draw_seed(find_generators(Reach(function)))
            return pb.Function(name=registered.name, version=registered.version, seed=seed)
        raise InputError(
            f"workers can't run {name_of(function)}, because no code is sent over a broker. Define "
            "it in a module with @codedcast.subfunction, and start the workers with "
            "`codedcast worker --module MODULE` or `make up MODULE=...`. "
            "Pass values that change as `params`"
        )
