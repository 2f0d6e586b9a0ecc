"""The job that most tests disturb, and a gate at which its function waits until they have."""

import contextlib
import fcntl
from typing import NamedTuple

import numpy as np

from tests.support.functions import gated, ramp
from tests.support.waiting import wait_for

WEIGHTS = {"ana": [1, 2, 3, 4, 5, 6], "bo": [2, -1, 7, 1, 8, 3]}
DEMANDS = np.array(list(WEIGHTS.values()), float)
FILES = list(range(6))
# At least three servers, which code for both users.
PLAN = {"capacity": 2, "fanout": 2, "scheme": "nullspace"}


def assert_right(results, outputs=None):
    outputs = np.array([ramp(seed) for seed in FILES]) if outputs is None else outputs
    np.testing.assert_allclose(np.array(results), DEMANDS @ outputs, rtol=1e-12, atol=1e-10)


def assert_users_right(deployment, job):
    job.result(120)
    assert_right([deployment.result(name, job.id) for name in WEIGHTS])


def assert_works(cluster):
    assert_right(cluster.submit(DEMANDS, FILES, ramp, **PLAN).result(120))


def by_url(url, **options):
    """The same broker, with options for pika."""
    query = "&".join(f"{name}={value}" for name, value in options.items())
    return f"{url}{'&' if '?' in url else '?'}{query}"


class Call(NamedTuple):
    file: int
    worker: int
    process: int


class Gate(contextlib.AbstractContextManager):
    """It is shut at first."""

    def __init__(self, folder):
        self.path = str(folder)
        self._folder, self._locks = folder, {}
        folder.mkdir()
        (folder / "calls").touch()
        self._shut("all")

    def _shut(self, name):
        self._locks[name] = (self._folder / name).open("a")
        fcntl.flock(self._locks[name], fcntl.LOCK_EX)

    def open(self, but_for=None):
        if but_for:
            self._shut(str(but_for.pid))
        self._locks["all"].close()

    def calls(self):
        lines = (self._folder / "calls").read_text().splitlines()
        return [Call(*map(int, line.split())) for line in lines]

    def wait_for_calls(self, count):
        wait_for(lambda: len(self.calls()) >= count, f"{count} calls at the gate")
        return self.calls()

    def submit(self, cluster, function=gated, **options):
        return cluster.submit(DEMANDS, FILES, function, params=self.path, **PLAN, **options)

    def invite(self, cluster, **options):
        return cluster.open(WEIGHTS, FILES, gated, params=self.path, **PLAN, **options)

    def __exit__(self, *_):
        for lock in self._locks.values():
            lock.close()
