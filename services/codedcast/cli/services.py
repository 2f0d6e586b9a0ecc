"""The commands that run until they are stopped."""

import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from codedcast.cli import options
from codedcast.cli.datasets import data_option, member_name, open_sources
from codedcast.cli.options import PATH, option
from codedcast.errors import Error, InputError
from codedcast.options import TableOptions
from codedcast.runtime.cores import thread_variables

if TYPE_CHECKING:
    from codedcast.api.user import Invitation
    from codedcast.runtime.service import Service

_GIB = 1 << 30
_THREADS_HELP = "For BLAS and numba, in each job. By default as OMP_NUM_THREADS says, or else 1."
# `codedcast demo` then works on any cluster.
_BUILT_IN = "codedcast.examples.paper"

service_options = options.together(
    options.broker_options(required=True),
    option("--metrics-port", type=click.IntRange(0, 65535), help="/metrics, /healthz and /readyz."),
    option("--metrics-host", default="127.0.0.1", help="The address to serve them on."),
)
cache_option = option(
    "--cache-gib", type=click.FloatRange(0), default=4.0, help="Files to keep for later jobs."
)
memory_option = option(
    "--memory-gib",
    type=click.FloatRange(0),
    default=1.0,
    help="For private users' sums. Past it they go to TMPDIR.",
)


class _Process:
    """The set-up that all services share: signals, logging, the broker, metrics and probes."""

    def __init__(
        self,
        role: str,
        broker: str,
        ca_file: str | None,
        metrics_port: int | None,
        metrics_host: str,
    ) -> None:
        if os.name == "nt":
            raise InputError(
                f"`codedcast {role}` runs on Linux and macOS. On Windows, run it in WSL or in a "
                "container; a user can also take part with codedcast.join"
            )
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        os.environ.update(thread_variables())
        import logging

        from codedcast.runtime import monitoring
        from codedcast.transport.amqp import Broker

        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
        # This process is ours. pika logs a traceback for each failure that we report in one line.
        logging.getLogger("pika").setLevel(logging.CRITICAL)
        # fsspec's tar back end logs an archive's whole URL, which may hold a password.
        logging.getLogger("tar").setLevel(logging.WARNING)
        self.broker = Broker(broker, ca_file)
        self.meter = monitoring.PrometheusMeter(role)
        self.service: Service | None = None
        probes = {
            "/healthz": lambda: not self.service or self.service.is_alive(),
            "/readyz": lambda: bool(self.service and self.service.is_ready()),
        }
        if metrics_port is not None:
            monitoring.serve(metrics_host, metrics_port, self.meter, probes)

    def gateway(self, memory_gib: float, *, standby: bool) -> "Service":
        from codedcast.gateway.machine import GatewayMachine
        from codedcast.runtime.service import Service
        from codedcast.runtime.settings import Settings
        from codedcast.transport.rabbitmq import RabbitTransport
        from codedcast.wire.addresses import GATEWAY, fresh_address

        machine = GatewayMachine(Settings(), self.meter, int(memory_gib * _GIB), standby=standby)
        address = fresh_address(GATEWAY, self.broker.login)
        return Service(machine, RabbitTransport(self.broker, address))

    def serve(self, service: "Service") -> None:
        import asyncio

        async def until_signalled() -> None:
            for number in signal.SIGTERM, signal.SIGINT:
                asyncio.get_running_loop().add_signal_handler(number, service.stopping.set)
            await service.run()

        self.service = service
        asyncio.run(until_signalled())


@click.command()
@service_options
@option("--state", type=PATH, required=True, help="The folder that keeps jobs and files.")
@option("--trust", multiple=True, metavar="LOGIN", help="A login that may speak for any user.")
@cache_option
@memory_option
def master(
    state: Path, trust: tuple[str, ...], cache_gib: float, memory_gib: float, **shared: Any
) -> None:
    """Plan jobs and see them through. A broker has one master.

    It also decodes for private users while no gateway runs.

    \b
    Example:
      codedcast master --broker amqp://localhost --state state/
    """
    process = _Process("master", **shared)
    from codedcast.master.service import MasterService, durable_master
    from codedcast.transport.rabbitmq import RabbitTransport
    from codedcast.wire.addresses import MASTER

    operators = {process.broker.login, *trust}
    with durable_master(state, process.meter, int(cache_gib * _GIB), operators) as machine:
        transport = RabbitTransport(process.broker, MASTER, trust)
        process.serve(MasterService(machine, transport, process.gateway(memory_gib, standby=True)))


@click.command()
@service_options
@memory_option
def gateway(memory_gib: float, **shared: Any) -> None:
    """Decode for private users, and send each its own result. Several share the users.

    \b
    Example:
      codedcast gateway --broker amqp://localhost
    """
    process = _Process("gateway", **shared)
    process.serve(process.gateway(memory_gib, standby=False))


@click.command()
@service_options
@option("--module", multiple=True, help="A module or a .py file with functions. May be repeated.")
@data_option
@option("--name", help="The name by which its datasets know it, also after a restart.")
@option("--slots", type=click.IntRange(1), default=4, help="The most jobs to run at once.")
@option("--threads", type=click.IntRange(1), help=_THREADS_HELP)
@option("--link-mbit", type=click.FloatRange(1e-6), help="The uplink. By default it is measured.")
@option("--grace", type=float, default=20.0, help="Seconds to finish work in, once stopped.")
@cache_option
def worker(
    module: tuple[str, ...],
    data: tuple[str, ...],
    name: str | None,
    slots: int,
    threads: int | None,
    link_mbit: float | None,
    grace: float,
    cache_gib: float,
    **shared: Any,
) -> None:
    """Compute subfunctions and send their mixes. Start one for each core.

    \b
    Example:
      codedcast worker --broker amqp://localhost --module risk.py
    """
    process = _Process("worker", **shared)
    import contextlib

    from codedcast.execution.processes import ProcessRunners
    from codedcast.runtime.settings import Settings
    from codedcast.storage.blobs import BlobStore
    from codedcast.storage.scratch import scratch_directory
    from codedcast.transport.rabbitmq import RabbitTransport
    from codedcast.wire.addresses import WORKER, fresh_address
    from codedcast.worker.machine import WorkerMachine
    from codedcast.worker.service import WorkerService

    datasets, member = open_sources(data), member_name(name, data)
    runners = ProcessRunners([_BUILT_IN, *module], threads)
    with scratch_directory() as directory, contextlib.closing(runners):
        store = BlobStore(directory, int(cache_gib * _GIB))
        machine = WorkerMachine(
            Settings(), process.meter, store, runners.functions, slots, datasets, module, member
        )
        address = fresh_address(WORKER, process.broker.login, name)
        transport = RabbitTransport(process.broker, address)
        link_rate = link_mbit and link_mbit * 1e6 / 8
        process.serve(WorkerService(machine, transport, runners, grace=grace, link_rate=link_rate))


@click.command()
@service_options
@option("--name", required=True, help="The name by which jobs invite this user.")
@option("--demand", type=PATH, required=True, help="This user's weights. Read for each job.")
@option("--out", type=PATH, required=True, help="The folder for results, JOB.npy or JOB.npz.")
@options.job_options(TableOptions)
@option("--private", is_flag=True, help="Get this user's own result alone. This is the default.")
@option(
    "--shared",
    "consents",
    is_flag=True,
    help="Decode here. Shared users can work out each other's results.",
)
@option("--once", is_flag=True, help="Exit after one job, and print its result's path.")
@option("--keep", type=click.IntRange(1), help="Delete all results but this many of the newest.")
def user(
    name: str,
    demand: Path,
    out: Path,
    long: str | None,
    skip_rows: str | None,
    sheet: str | None,
    private: bool,
    consents: bool,
    once: bool,
    keep: int | None,
    **shared: Any,
) -> None:
    """Take part in each job that names this user.

    \b
    Example:
      codedcast user --broker amqp://localhost --name ana --demand ana.csv --out results/
    """
    process = _Process("user", **shared)
    from codedcast.api.user import User
    from codedcast.runtime.service import log
    from codedcast.transport.rabbitmq import RabbitTransport
    from codedcast.user.folder import ResultsFolder
    from codedcast.wire.addresses import USER, fresh_address

    def answer(invitation: "Invitation") -> Path:
        others = f" with {', '.join(map(repr, invitation.users))}" if invitation.users else ""
        label = f" ({invitation.label!r})" if invitation.label else ""
        function = invitation.function or "no function"
        log.info("%r: invited to job %s%s%s", function, invitation.job, label, others)
        return demand

    if not demand.is_file():
        raise InputError(f"there is no demand file at {demand}")
    transport = RabbitTransport(process.broker, fresh_address(USER, name))
    folder = ResultsFolder(out, keep)
    how: dict[str, Any] = {"shared": consents and not private, "meter": process.meter}
    how |= {"long": long, "skip_rows": skip_rows, "sheet": sheet}
    signal.signal(signal.SIGINT, lambda *_: sys.exit(0))
    with folder.locked(), User(transport, answer, save=folder.save, **how) as me:
        process.service = me._service
        while True:
            try:
                job = me.receive().job
            except Error as error:
                if once or error.job is None:
                    raise
                log.warning("job %s failed: %s", error.job, error)
                continue
            log.info("job %s is done: %s", job, folder.path_of(job))
            if once:
                click.echo(folder.path_of(job))
                return
