"""Uncoded jobs with a function of 100 ms or more, on workers that are slow or lost."""

import functools
import signal
import threading

import codedcast
from benchmarks.harness import peers, waits
from benchmarks.harness.figures import Figure, times
from benchmarks.harness.functions import WAIT_SECONDS
from benchmarks.harness.measuring import KIB, race
from benchmarks.harness.services import Services
from benchmarks.harness.site import HERE, Site
from benchmarks.harness.workloads import Workload
from tests.support.processes import COMMAND

_USERS, _VECTOR_BYTES = 8, 64 * KIB
_FAULT_SECONDS = 1


class Fleet:
    """Workers that run the waiting functions, and the report of the last job."""

    def __init__(self, site):
        self._site, self.cluster = site, Services(site).cluster
        self.workers, self.report = [], None

    def add_worker(self, slowness=1):
        command = [*COMMAND, "worker", "--module", waits.__name__]
        own = {"CODEDCAST_BROKER": self._site.url, waits.SLOWNESS: str(slowness)}
        self.workers.append(self._site.start("worker", command, **own))
        self._wait()

    def remove_worker(self):
        self._site.stop(self.workers.pop())
        self._wait()

    def _wait(self):
        def are_known():
            return len(self.cluster.overview().workers) == len(self.workers)

        self._site.wait_for(are_known, self.workers)

    def run(self, work, weights):
        result = self.cluster.submit(weights, **work.arguments()).result()
        self.report = result.report
        return result.values()


def _work(files, function=waits.even):
    return Workload(files, _USERS, _VECTOR_BYTES, function)


def _against_dask(fleet, dask, work, rounds):
    trials = {
        "codedcast": work.trial(fleet.run),
        "Dask, a task per file": work.trial(
            functools.partial(dask.self_scheduled, function=work.function)
        ),
    }
    return race(trials, rounds, warm_up=False)


def _healthy_and_slow(fleet, dask, work, rounds):
    case = f"calls of 100 ms on two workers: {work}"
    seconds = _against_dask(fleet, dask, work, rounds)
    ours, theirs = seconds.values()
    yield from times(case, seconds)
    yield Figure(case, "time over the calls' own", ours * 2 / work.files / WAIT_SECONDS, most=1.1)
    yield Figure(case, "time over Dask's", ours / theirs, most=1)
    sent = fleet.report.transmitted_bytes / (fleet.report.rate * _VECTOR_BYTES)
    yield Figure(case, "bytes published over the plan's", sent, most=1.1)
    fleet.add_worker(slowness=10)
    case = f"the same, with a third worker that is 10 times slower: {work}"
    slow = race({"codedcast": work.trial(fleet.run)}, rounds, warm_up=False)
    yield from times(case, slow)
    yield Figure(case, "time over that without it", slow["codedcast"] / ours, most=1.1)
    fleet.remove_worker()


def _uneven(fleet, dask, embedded, function):
    work = _work(waits.UNEVEN_FILES, function)
    case = f"files of uneven cost, {function.__name__.replace('_', ' ')}: {work}"
    seconds = _against_dask(fleet, dask, work, 1)
    ours, theirs = seconds.values()
    seconds["codedcast, embedded"] = work.trial(embedded)()
    yield from times(case, seconds)
    yield Figure(case, "time over Dask's", ours / theirs, most=1)


def _lost(fleet, work, fault, how):
    """The ideal is that of the two workers that are left, since the third sends nothing."""
    fleet.add_worker()
    threading.Timer(_FAULT_SECONDS, fleet.workers[-1].send_signal, [how]).start()
    seconds = work.trial(fleet.run)()
    case = f"one of three workers is {fault} after {_FAULT_SECONDS} s: {work}"
    yield from times(case, {"codedcast": seconds})
    ideal = work.files * WAIT_SECONDS / 2
    yield Figure(case, "time over the calls' own on the two left", seconds / ideal, most=1.4)
    fleet.remove_worker()


def measure(quick):
    with Site(broker_settings=peers.BROKER_SETTINGS) as site, codedcast.connect(workers=2) as local:
        fleet, dask = Fleet(site), peers.Dask(site)
        fleet.add_worker()
        fleet.add_worker()
        dask.add_workers([HERE, HERE])

        def embedded(work, weights):
            return local.submit(weights, **work.arguments()).result().values()

        _against_dask(fleet, dask, _work(4), 1)
        _work(12).trial(embedded)()
        yield from _healthy_and_slow(fleet, dask, _work(12 if quick else 48), 1 if quick else 2)
        for function in (waits.costly_first, waits.costly_last, waits.long_tail)[
            : 1 if quick else 3
        ]:
            yield from _uneven(fleet, dask, embedded, function)
        if not quick:
            yield from _lost(fleet, _work(72), "killed", signal.SIGKILL)
            yield from _lost(fleet, _work(72), "frozen", signal.SIGSTOP)
