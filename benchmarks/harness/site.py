"""A broker of the benchmark's own, and the processes around it."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

from threadpoolctl import threadpool_limits

from benchmarks.harness import network
from benchmarks.harness.network import Host
from codedcast.runtime.cores import thread_variables
from tests.support import brokers
from tests.support.processes import ROOT
from tests.support.waiting import wait_for

HERE = Host()
_LOG_TAIL = 2000


class Site(contextlib.ExitStack):
    """On leaving, ends all that it started. Every process has one BLAS thread, this one too."""

    def __init__(self, *, shaped=False, broker_settings=""):
        super().__init__()
        self._shaped, self._broker_settings = shaped, broker_settings
        self.address = network.HUB if shaped else HERE.address
        self._hosts, self._logs = 0, {}

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            stack.enter_context(threadpool_limits(1))
            if self._shaped:
                network.enter_hub()
            self.url = self._start_broker(stack)
            self.push(stack.pop_all())
        self.push(self._show_logs)
        return self

    def _start_broker(self, stack):
        # In a container, every byte would also pass through Docker's proxy.
        server = os.environ.get("CODEDCAST_TEST_SERVER") or shutil.which("rabbitmq-server")
        if not server:
            raise OSError("put rabbitmq-server on PATH, or its path in CODEDCAST_TEST_SERVER")
        settings = self.folder / "broker.conf"
        settings.write_text(self._broker_settings + "\n")
        chosen = {"CODEDCAST_TEST_SERVER": server, "RABBITMQ_CONFIG_FILES": str(settings)}
        with mock.patch.dict(os.environ, chosen):
            broker = stack.enter_context(brokers.own_broker())
        if self._shaped:
            listener = f'{{"{self.address}", {broker.port}}}'
            broker.control("eval", f"ok = rabbit_networking:start_tcp_listener({listener}, 1, 1).")
        return broker.url.replace(HERE.address, self.address)

    def new_hosts(self, count, mbit=None):
        """Each is a namespace of its own, whose uplink carries `mbit` Mbit/s."""
        hosts = [network.new_host(self, self._hosts + number) for number in range(count)]
        self._hosts += count
        for host in hosts if mbit else ():
            host.shape_uplink(mbit)
        return hosts

    def start(self, name, command, host=HERE, **environment):
        log = self.folder / f"{name}-{len(self._logs)}.log"
        path = os.pathsep.join([str(ROOT), str(ROOT / "services")])
        shared = {"PYTHONPATH": path, "TMPDIR": str(self.folder)} | thread_variables(1)
        with log.open("wb") as file:
            process = subprocess.Popen(
                [*host.prefix, *map(str, command)],
                stdout=file,
                stderr=file,
                cwd=ROOT,
                env=os.environ | shared | environment,
            )
        self._logs[process] = log
        self.callback(self.stop, process)
        return process

    def stop(self, process):
        process.kill()
        process.wait()

    def wait_for(self, condition, processes):
        def ready():
            assert all(it.poll() is None for it in processes), "a process has ended"
            return condition()

        return wait_for(ready, "processes to start", 180)

    def _show_logs(self, kind, *_):
        """After a failure, those of the processes that ended by themselves."""
        for process, log in self._logs.items():
            if kind and process.returncode != -signal.SIGKILL:
                print(f"--- {log.name}\n{log.read_text()[-_LOG_TAIL:]}")
