"""Celery and Dask on a site, and the ways to arrange a job on them. One client collects."""

import contextlib
import itertools
import sys

import celery
import distributed
import numpy as np

from benchmarks.harness import celery_app
from benchmarks.harness.functions import combine, ramp, weighted_sums
from tests.support.waiting import free_port

# Celery sends a batch's sums as one message, which would be over the default limit.
BROKER_SETTINGS = "max_message_size = 536870912"
_TIMEOUT, _PING_SECONDS = 300, 5


class Peer:
    """Each arrangement takes a workload and weights, and gives every user's result."""

    def __init__(self, site):
        self._site, self.workers = site, []

    def __str__(self):
        return type(self).__name__

    def add_workers(self, hosts):
        names = [f"worker{len(self.workers) + number}" for number in range(len(hosts))]
        processes = [self._start(name, host) for name, host in zip(names, hosts, strict=True)]
        self.workers += names
        self._site.wait_for(self._ready, processes)

    def _dealt(self, calls, workers):
        return zip(calls, itertools.cycle(workers or self.workers), strict=False)

    def batched_by_files(self, work, weights):
        """Each worker sums its share of the files for all users."""
        shares = np.array_split(range(work.files), len(self.workers))
        calls = [(weights[:, files], files.tolist(), work.length) for files in shares]
        return _total(self.spread(weighted_sums, calls))

    def batched_by_users(self, work, weights):
        """Each worker sums all files for its share of the users."""
        shares = np.array_split(weights, len(self.workers))
        calls = [(share, range(work.files), work.length) for share in shares]
        return list(itertools.chain(*self.spread(weighted_sums, calls)))

    def per_user_sums(self, work, weights, capacity):
        """Each task sends one user the sum of at most `capacity` files."""
        shares = [range(work.files)[at : at + capacity] for at in range(0, work.files, capacity)]
        calls = [(row[files], files, work.length) for row in weights for files in shares]
        sums = self.spread(weighted_sums, calls)
        return [_total(sums[at : at + len(shares)]) for at in range(0, len(sums), len(shares))]

    def raw_outputs(self, work, weights, function=ramp, workers=None):
        """Each output is sent once, which serves all users only because they share a client."""
        calls = [(file, work.length) for file in range(work.files)]
        return combine(weights, self.spread(function, calls, workers))

    def placed_by_hand(self, work, weights, rates, function=ramp):
        """Raw outputs, each from the worker that will then have sent it soonest."""
        turns = sorted(
            (count / rate, worker)
            for worker, rate in zip(self.workers, rates, strict=True)
            for count in range(1, work.files + 1)
        )
        return self.raw_outputs(work, weights, function, [worker for _, worker in turns])

    def self_scheduled(self, work, weights, function=ramp):
        """Raw outputs, from whichever workers the peer chooses."""
        return self.raw_outputs(work, weights, function, [self.ANY_WORKER])


def _total(parts):
    return sum(parts[1:], parts[0])


class Celery(Peer):
    ANY_WORKER = "celery"

    def __init__(self, site):
        super().__init__(site)
        celery_app.app.conf.broker_url = site.url
        site.callback(celery_app.app.close)

    def _start(self, name, host):
        command = (
            f"-m celery --app {celery_app.__name__} worker --pool solo --hostname {name} "
            f"--queues celery,{name} --without-gossip --without-mingle --without-heartbeat"
        )
        settings = {"CELERY_BROKER_URL": self._site.url, "C_FORCE_ROOT": "1"}
        return self._site.start("celery", [sys.executable, *command.split()], host, **settings)

    def _ready(self):
        """Whether each answers. A call made while a worker starts may never be answered."""
        calls = (celery_app.call.s(int).set(queue=worker) for worker in self.workers)
        with contextlib.suppress(celery.exceptions.TimeoutError):
            return self._gather(calls, _PING_SECONDS)

    def spread(self, function, calls, workers=None):
        """Deal the calls in turn to these workers or to all, and give their values."""
        return self._gather(
            celery_app.call.s(function, *arguments).set(queue=worker)
            for arguments, worker in self._dealt(calls, workers)
        )

    def task_per_subfunction(self, work, weights):
        tasks = (celery_app.call.s(ramp, file, work.length) for file in range(work.files))
        return combine(weights, self._gather(tasks))

    def _gather(self, tasks, timeout=_TIMEOUT):
        # Asked for one by one, a result that arrives out of turn costs a second's wait.
        return celery.group(list(tasks))().get(timeout)


class Dask(Peer):
    ANY_WORKER = None

    def __init__(self, site):
        super().__init__(site)
        port = free_port()
        self._scheduler = f"tcp://{site.address}:{port}"
        self._run(f"scheduler --port {port}", site.address)
        self.client = distributed.Client(
            self._scheduler, timeout=_TIMEOUT, direct_to_workers=True, set_as_default=False
        )
        site.callback(self.client.close)

    def _run(self, command, address, *host):
        # Its status pages are served even with no dashboard, by default on every address.
        bound = f"--host {address} --no-dashboard --dashboard-address {address}:0"
        return self._site.start(
            "dask",
            [sys.executable, "-m", "dask", *command.split(), *bound.split()],
            *host,
            DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED="False",
            DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL="500ms",
        )

    def _start(self, name, host):
        command = f"worker {self._scheduler} --name {name} --nthreads 1 --no-nanny --memory-limit 0"
        return self._run(command, host.address, host)

    def _ready(self):
        return len(self.client.nthreads()) == len(self.workers)

    def spread(self, function, calls, workers=None):
        futures = [
            self.client.submit(function, *arguments, workers=worker, pure=False)
            for arguments, worker in self._dealt(calls, workers)
        ]
        return self.client.gather(futures)

    def task_per_subfunction(self, work, weights):
        """And a task for each user."""
        outputs = self.client.map(ramp, range(work.files), length=work.length, pure=False)
        sums = [self.client.submit(combine, row, outputs, pure=False) for row in weights]
        return self.client.gather(sums)
