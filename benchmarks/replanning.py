"""Planning under limits: rounds with fresh weights on two warm workers, and half-dense demands."""

import numpy as np

import codedcast
from benchmarks.harness.figures import Figure, times
from benchmarks.harness.measuring import race, timed
from benchmarks.harness.services import Services
from benchmarks.harness.site import HERE, Site
from benchmarks.harness.workloads import standard, submitted_to
from codedcast.planning.validation import checked_plan

FREE = "no limits"
# Density, capacity, fanout and field, and the rate that release 0.2.0 reached.
HALF_DENSE = {
    (0.5, 8, 8, "real"): 41_585,
    (0.5, 4, 4, "real"): 71_354,
    (0.5, 16, 4, "real"): 25_231,
    (0.5, 32, 32, "real"): 13_092,
    (0.3, 8, 8, "real"): 27_970,
    (0.7, 8, 8, "real"): 53_742,
    (0.5, 8, 8, "GF(256)"): 41_634,
}


def _ways(work):
    half = {"capacity": work.files // 2}
    ways = {FREE: {}, "auto, half the files each": half, "auto, 2 servers": {"servers": 2}}
    for scheme in "unicast", "broadcast", "tessellated", "nullspace":
        ways[f"{scheme}, half the files each"] = half | {"scheme": scheme}
    return ways | {"auto, M=64, Δ=64": {"capacity": 64, "fanout": 64}}


def rounds(cluster, quick):
    work = standard(quick)["many"]
    trials = {way: work.trial(submitted_to(cluster, **how)) for way, how in _ways(work).items()}
    seconds = race(trials, 1 if quick else 5, turn=0.15)
    yield from times(case := f"many, with fresh weights: {work}", seconds)
    for way in list(seconds)[1:]:
        yield Figure(case, f"{way}: time over no limits", seconds[way] / seconds[FREE], most=1.5)


def half_dense(quick):
    shape = (100, 700) if quick else (300, 3000)
    for (density, capacity, fanout, field), released in HALF_DENSE.items():
        random = np.random.default_rng(0)
        values = (
            random.standard_normal(shape) if field == "real" else random.integers(1, 256, shape)
        )
        weights = values * (random.random(shape) < density)
        how = {"capacity": capacity, "fanout": fanout, "field": field}
        codedcast.plan(weights[:9, :20], **how)
        plan, searching = timed(codedcast.plan, weights, **how)
        packing = timed(getattr, plan, "server_of")[1]
        checked_plan(plan, plan.problem.matrix, plan.problem.field)
        case = f"{shape[0]} × {shape[1]:,}, {density:.0%} full, {field}, M={capacity}, Δ={fanout}"
        yield Figure(case, "planning, with its servers", searching + packing, "s", most=3)
        if not quick:
            yield Figure(case, "rate over that of 0.2.0", plan.rate / released, most=1.02)


def measure(quick):
    yield from half_dense(quick)
    with Site() as site:
        ours = Services(site)
        ours.add_workers([HERE, HERE])
        yield from rounds(ours.cluster, quick)
