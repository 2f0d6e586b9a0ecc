"""Functions for the parts that time rounds and busy clusters, and the clusters that run them."""

import contextlib
import time

import numpy as np

import codedcast

CALL_SECONDS = 0.1


@codedcast.subfunction
def costly_ramp(file, length):
    """Takes a fixed amount of processor time."""
    until = time.thread_time() + CALL_SECONDS
    while time.thread_time() < until:
        pass
    return np.arange(length, dtype=float) * (file + 1)


@codedcast.subfunction
def clock(_file):
    return time.time()


@contextlib.contextmanager
def on_a_broker(workers=2):
    # Workers import this module, and should not pay for the harness.
    from benchmarks.harness.services import Services
    from benchmarks.harness.site import Site
    from tests.support.processes import COMMAND

    with Site() as site:
        cluster, command = Services(site).cluster, [*COMMAND, "worker", "--module", __name__]
        started = [site.start("worker", command, CODEDCAST_BROKER=site.url) for _ in range(workers)]
        site.wait_for(lambda: len(cluster.overview().workers) == workers, started)
        yield cluster


CLUSTERS = {"embedded": codedcast.connect, "on a broker": on_a_broker}
