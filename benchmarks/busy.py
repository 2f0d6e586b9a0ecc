"""How soon a tiny job starts while long jobs fill every slot of every worker."""

import time

import numpy as np

from benchmarks.harness.costly import CALL_SECONDS, CLUSTERS, clock, costly_ramp
from benchmarks.harness.figures import Figure
from tests.support.waiting import wait_for

_LONG_FILES = 2000


def _delay(cluster):
    submitted = time.time()
    started = float(cluster.submit([[1]], [0], clock).result()[0])
    assert submitted <= started <= time.time(), "the result is not the time of a call"
    return started - submitted


def _delays(cluster, count, repeats):
    weights, files = np.ones((1, _LONG_FILES)), range(_LONG_FILES)
    jobs = [cluster.submit(weights, files, costly_ramp, params=8) for _ in range(count)]
    try:
        wait_for(lambda: all(cluster.status(it.id).evaluated for it in jobs), "the long jobs")
        return [_delay(cluster) for _ in range(repeats)]
    finally:
        assert all([job.cancel() for job in jobs]), "a long job ended too soon"  # noqa: C419


def measure(quick):
    for place, start in CLUSTERS.items():
        with start() as cluster:
            for count in (4,) if quick else (4, 8):
                case = f"{place}: {count} jobs of {_LONG_FILES} calls of {CALL_SECONDS} s"
                delays = _delays(cluster, count, 1 if quick else 5)
                yield Figure(case, "the longest wait of a tiny job", max(delays), "s", most=1)
