"""codedcast's own services on a site."""

import contextlib
import tempfile
from pathlib import Path

import numpy as np
import requests
from prometheus_client.parser import text_string_to_metric_families

import codedcast
from benchmarks.harness import functions
from benchmarks.harness.measuring import timed
from benchmarks.harness.site import HERE
from codedcast.transport.joining import NoMasterError
from tests.support.processes import COMMAND
from tests.support.waiting import free_port

_MODULES = "--module", functions.__name__, "--module", "codedcast.examples.terasort"
_TIMEOUT = 300


class Services:
    """A master and a client, to which workers and users are added."""

    def __init__(self, site):
        self._site = site
        self._folder = Path(tempfile.mkdtemp(dir=site.folder))
        self.master = self._start("master", "--state", self._folder / "state")
        self.workers, self.users, self._probes = [], {}, {}
        self.cluster = site.wait_for(self._connect, [self.master])
        site.callback(self.cluster.close)
        self.report = None
        """That of the last job for user services."""

    def _connect(self):
        with contextlib.suppress(NoMasterError):
            return codedcast.connect(self._site.url)

    def _start(self, role, *arguments, host=HERE):
        command = [*COMMAND, role, *arguments]
        return self._site.start(role, command, host, CODEDCAST_BROKER=self._site.url)

    def add_workers(self, hosts, mbit=None, options=()):
        told = (*options, "--link-mbit", mbit) if mbit else options
        self.workers += [self._start("worker", *_MODULES, *told, host=host) for host in hosts]
        self._wait_for_workers(set(), len(self.workers))

    def restart_workers(self, hosts):
        """Replace workers that were killed. `hosts` has the host of each, by its number."""
        known = {it.name for it in self.cluster.overview().workers}
        for number, host in hosts.items():
            self._site.stop(self.workers[number])
            self.workers[number] = self._start("worker", *_MODULES, host=host)
        self._wait_for_workers(known, len(hosts))

    def _wait_for_workers(self, known, count):
        self._site.wait_for(
            lambda: len({it.name for it in self.cluster.overview().workers} - known) == count,
            [self.master, *self.workers],
        )

    def add_users(self, hosts, *, shared=False):
        kind, known = "shared" if shared else "private", set(self.users)
        for number, host in enumerate(hosts, len(self.names(shared=shared))):
            name, port = f"{kind}{number}", free_port()
            self._demand(name).touch()
            own = "--name", name, "--demand", self._demand(name), "--out", self._folder / name
            probes = "--metrics-host", host.address, "--metrics-port", port
            self.users[name] = self._start("user", f"--{kind}", *own, *probes, host=host)
            self._probes[name] = f"http://{host.address}:{port}"
        for name in self.users.keys() - known:
            self._site.wait_for(lambda name=name: self._get(name, "readyz"), [self.users[name]])

    def names(self, *, shared=False):
        return [name for name in self.users if name.startswith("shared") == shared]

    def _get(self, name, page):
        with contextlib.suppress(requests.ConnectionError), requests.Session() as session:
            session.trust_env = False  # A proxy can't reach the site's own network.
            return session.get(f"{self._probes[name]}/{page}", timeout=_TIMEOUT)

    def received_bytes(self, name):
        """All the payload that a user has received so far."""
        families = text_string_to_metric_families(self._get(name, "metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(it.value for it in samples if it.name == "codedcast_delivered_bytes_total")

    def _demand(self, name):
        return self._folder / f"{name}.npy"

    def trial(self, work, *, shared=False, **how):
        """A job for user services, timed until each has saved its result."""

        def run(names):
            job = self.cluster.open(names, **work.arguments(), **how, timeout=_TIMEOUT)
            return job.id, job.result().report

        def once():
            self.add_users([HERE] * (work.users - len(self.names(shared=shared))), shared=shared)
            names, weights = self.names(shared=shared)[: work.users], work.draw()
            for name, row in zip(names, weights, strict=True):
                np.save(self._demand(name), row)
            (job, self.report), seconds = timed(run, names)
            paths = [self._folder / name / f"{job}.npy" for name in names]
            work.check(weights, map(np.load, paths))
            for path in paths:
                path.unlink()
            return seconds

        return once

    def close(self):
        """Make way for fresh services on the same site."""
        self.cluster.close()
        for process in self.master, *self.workers, *self.users.values():
            self._site.stop(process)
