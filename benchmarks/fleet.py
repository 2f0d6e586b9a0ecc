"""Coded jobs on unequal and failing workers. One client collects every result.

A limit is the time in which all the links together could carry the plan's transmissions, with no
headers and no computing.
"""

import signal
import statistics

from benchmarks.harness.figures import Figure, times
from benchmarks.harness.fleets import UNEQUAL, Fleet
from benchmarks.harness.functions import WAIT_SECONDS, waiting_ramp
from benchmarks.harness.measuring import KIB, MIB, race
from benchmarks.harness.site import Site
from benchmarks.harness.workloads import Workload

CAPACITY, EQUAL_MBIT = 8, 16
QUARTER = 1, 5, 9
"""The workers that fail: a slow, a middling and a fast one."""


def measure(quick):
    work = Workload(15, 8, 512 * KIB if quick else 4 * MIB)
    rounds = 1 if quick else 3
    with Site(shaped=True) as site:
        fleet = Fleet(site, UNEQUAL)
        yield from _speeds(fleet, work, rounds)
        yield from _shapes(fleet, work)
        yield from _cached_rounds(fleet, work, 2 if quick else 20)
        yield from _failures(fleet, work)
        yield from _fast_links(fleet, work, rounds)


def _over_limit(case, name, seconds, limit, most=None):
    yield Figure(case, name, seconds * 1e3, "ms")
    yield Figure(case, f"{name}, over the limit of {limit:.2f} s", seconds / limit, most=most)


def _speeds(fleet, work, rounds):
    trial, limit = fleet.trial(work, CAPACITY), fleet.limit(work, CAPACITY)
    case = f"{work}, M=Δ={CAPACITY}, {len(UNEQUAL)} workers at 5 to 20 Mbit/s"
    yield from _over_limit(case, "the first job", trial(), limit, 1.5)
    runs = [(trial(), fleet.report.transmitted_bytes) for _ in range(rounds)]
    seconds, sent = zip(*runs, strict=True)
    yield from _over_limit(case, "later jobs", statistics.median(seconds), limit, 1.2)
    planned = fleet.report.rate * work.vector_bytes
    yield Figure(case, "most bytes published, over the plan's", max(sent) / planned, most=1.1)
    fleet.shape(UNEQUAL[::-1])
    yield from _over_limit(case, "just after fast and slow links swap", trial(), limit, 1.5)

    fleet.shape([EQUAL_MBIT] * len(UNEQUAL))
    case = f"{work}, M=Δ={CAPACITY}, {len(UNEQUAL)} workers at {EQUAL_MBIT} Mbit/s"
    seconds = statistics.median(trial() for _ in range(rounds))
    yield from _over_limit(case, "equal links", seconds, fleet.limit(work, CAPACITY), 1.25)
    fleet.shape(UNEQUAL)
    trial()


def _shapes(fleet, work):
    case = "Other jobs on the workers at 5 to 20 Mbit/s, each after a first run"
    for name, other in (
        ("two mixes a worker", work._replace(files=14)),
        ("a tile and a file", work._replace(files=16)),
        ("a woven strip", work._replace(files=20)),
        ("two tiles", work._replace(files=30)),
        ("calls of 100 ms", work._replace(function=waiting_ramp)),
    ):
        trial, limit = fleet.trial(other, CAPACITY), fleet.limit(other, CAPACITY)
        if other.function is waiting_ramp:
            limit += CAPACITY * WAIT_SECONDS
        trial()
        yield from _over_limit(case, f"K={other.files}, {name}", trial(), limit)


def _cached_rounds(fleet, work, rounds):
    case = f"{work}, M=Δ={CAPACITY}, {rounds} rounds with the cache and fresh weights"
    trial, limit = fleet.trial(work, CAPACITY, cache=True), fleet.limit(work, CAPACITY)
    seconds = [trial() for _ in range(rounds)]
    yield from _over_limit(case, "the median round", statistics.median(seconds), limit)
    yield from _over_limit(case, "the longest round", max(seconds), limit)


def _failures(fleet, work):
    case = "A quarter of the workers at 5 to 20 Mbit/s fail"
    trial, limit = fleet.trial(work, CAPACITY), fleet.limit(work, CAPACITY, without=QUARTER)
    for verb, how in ("freeze", signal.SIGSTOP), ("die", signal.SIGKILL):
        for when, after in ("before", 0), ("during", limit / 5):
            trial()
            with fleet.losing(QUARTER, how, after):
                seconds = trial()
            yield from _over_limit(case, f"they {verb} {when} the job", seconds, limit, 1.4)


def _fast_links(fleet, work, rounds):
    """Where stripes can gain nothing. The named scheme has the same plan, and runs it as it is."""
    for host in fleet.hosts:
        host.free_uplink()
    for size in KIB, 256 * KIB, work.vector_bytes:
        sized = work._replace(vector_bytes=size)
        trials = {it: fleet.trial(sized, CAPACITY, scheme=it) for it in ("auto", "nullspace")}
        trials["auto"]()
        seconds = race(trials, rounds, turn=0.2)
        case = f"{sized}, M=Δ={CAPACITY}, {len(UNEQUAL)} workers on links that are not shaped"
        yield from times(case, seconds)
        yield Figure(case, "time, auto over nullspace", seconds["auto"] / seconds["nullspace"])
