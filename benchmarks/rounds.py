"""Rounds of a costly function with `cache=True` and fresh weights, beside the first round."""

import statistics

from benchmarks.harness.costly import CLUSTERS, costly_ramp
from benchmarks.harness.figures import Figure, times
from benchmarks.harness.measuring import KIB, timed
from benchmarks.harness.workloads import Workload


def _round(cluster, work, **how):
    """Its seconds and its evaluations."""
    weights = work.draw()
    result, seconds = timed(
        lambda: cluster.submit(weights, **work.arguments(), cache=True, **how).result()
    )
    work.check(weights, result.values())
    return seconds, result.report.evaluations


def measure(quick):
    work = Workload(8 if quick else 60, 16, 64 * KIB, costly_ramp)
    for place, start in CLUSTERS.items():
        with start() as cluster:
            first, _ = _round(cluster, work)
            later = [_round(cluster, work) for _ in range(5)]
            moved = _round(cluster, work, scheme="unicast")
        assert not any(evaluations for _, evaluations in [*later, moved]), "a file was evaluated"
        seconds = {
            "a cached round": statistics.median(it for it, _ in later),
            "a cached round whose plan moves the outputs": moved[0],
        }
        yield from times(case := f"{place}: {work}", {"the first round": first} | seconds)
        for name, taken in seconds.items():
            yield Figure(case, f"{name}: speed-up", first / taken, least=20)
