"""The plan that is chosen when no limits are given, beside fixed schemes on the same workers."""

import math

from benchmarks.harness.figures import Figure, least_of, times
from benchmarks.harness.measuring import KIB, MIB, race
from benchmarks.harness.services import Services
from benchmarks.harness.site import HERE, Site
from benchmarks.harness.workloads import Workload, standard, submitted_to

MBIT = 40
CHOSEN = "no limits"


def _ways(work, workers):
    """Each scheme with the files shared evenly among the workers, and one with the users."""
    capacity = math.ceil(work.files / workers)
    ways = {CHOSEN: {}}
    for scheme in "unicast", "broadcast", "tessellated", "nullspace":
        ways[f"{scheme}, M={capacity}"] = {"scheme": scheme, "capacity": capacity}
    fanout = math.ceil(work.users / workers)
    ways[f"unicast, M={work.files}, Δ={fanout}"] = {"scheme": "unicast", "fanout": fanout}
    return ways


def _compared(case, seconds):
    yield from times(case, seconds)
    ratio = seconds[CHOSEN] / least_of(seconds, "M=")
    yield Figure(case, "time over the best fixed scheme", ratio, most=1.15)


def measure(quick):
    with Site(shaped=True) as site:
        ours = Services(site)
        ours.add_workers([HERE, HERE])
        for name, work in standard(quick).items():
            ways = _ways(work, 2).items()
            trials = {way: work.trial(submitted_to(ours.cluster, **how)) for way, how in ways}
            seconds = race(trials, 1 if quick else 5, turn=0.1)
            yield from _compared(f"2 workers on loopback, one client, {name}: {work}", seconds)
        ours.close()

        ours = Services(site)
        ours.add_workers(site.new_hosts(4, MBIT), MBIT)
        size = 256 * KIB if quick else MIB
        for work in Workload(16, 4, size), Workload(4, 8, size):
            trials = {way: ours.trial(work, **how) for way, how in _ways(work, 4).items()}
            trials[CHOSEN]()
            seconds = race(trials, 1 if quick else 3, warm_up=False)
            yield from _compared(f"4 workers at {MBIT} Mbit/s, user services: {work}", seconds)
