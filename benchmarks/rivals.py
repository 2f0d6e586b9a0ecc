"""codedcast, Celery and Dask on the same unequal workers. One client collects every result.

Within the limits, a peer sends the fewest bytes by sending each output once. It either schedules
those tasks itself, or has them placed by hand for speeds that are known. Its best run counts.
"""

import functools
import statistics

from benchmarks.harness import peers
from benchmarks.harness.figures import Figure, least_of, times
from benchmarks.harness.fleets import UNEQUAL, Fleet
from benchmarks.harness.functions import half_noise, ramp
from benchmarks.harness.measuring import KIB, MIB
from benchmarks.harness.site import Site
from benchmarks.harness.workloads import NoisyWorkload, Workload

CAPACITY = 8
OWN, BY_HAND = "its own scheduling", "placed by hand"


def measure(quick):
    work = Workload(15, 8, 512 * KIB if quick else 4 * MIB)
    with Site(shaped=True) as site:
        fleet, others = Fleet(site, UNEQUAL), [peers.Celery(site), peers.Dask(site)]
        for peer in others:
            peer.add_workers(fleet.hosts)
            peer.spread(half_noise, [(0, KIB)] * len(UNEQUAL))
        case = f"{work}, M=Δ={CAPACITY}, {len(UNEQUAL)} workers at 5 to 20 Mbit/s"
        seconds = {"codedcast": _ours(fleet, work)} | _theirs(others, work, ramp, 1)
        yield from times(case, seconds)
        yield from _speed_ups(case, seconds, 3.5, 1.8)

        for tolerance, bits in (1e-2, 8), (1e-3, 12):
            noisy = NoisyWorkload.like(work, tolerance)
            case = f"The same workers, Gaussian outputs, tolerance={tolerance:g}"
            sent = []
            seconds = {"codedcast": _ours(fleet, noisy, sent, tolerance=tolerance)}
            each = 8 * statistics.median(sent) / (fleet.report.transmissions * work.length)
            yield Figure(case, "bits for each element sent", each, "", most=bits)
        seconds |= _theirs(others, noisy, half_noise, 2, ", float16")
        yield from times(case, seconds)
        yield from _speed_ups(case, seconds, 2, 2)


def _ours(fleet, work, sent=None, **how):
    trial, seconds = fleet.trial(work, CAPACITY, **how), []
    trial()
    for _ in range(3 if sent is None else 5):
        seconds.append(trial())
        if sent is not None:
            sent.append(fleet.report.transmitted_bytes)
    return statistics.median(seconds)


def _theirs(others, work, function, rounds, remark=""):
    seconds = {}
    for peer in others:
        by_hand = functools.partial(peer.placed_by_hand, rates=UNEQUAL)
        for name, way in (OWN, peer.self_scheduled), (BY_HAND, by_hand):
            trial = work.trial(functools.partial(way, function=function))
            seconds[f"{peer}, {name}{remark}"] = min(trial() for _ in range(rounds))
    return seconds


def _speed_ups(case, seconds, over_own, over_by_hand):
    for name, least in (OWN, over_own), (BY_HAND, over_by_hand):
        ratio = least_of(seconds, name) / seconds["codedcast"]
        yield Figure(case, f"speed-up over the better peer, {name}", ratio, least=least)
