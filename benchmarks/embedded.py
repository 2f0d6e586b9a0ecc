"""Jobs with no broker, through `codedcast.run` and on a warm `connect()`."""

import functools

from threadpoolctl import ThreadpoolController

import codedcast
from benchmarks.harness.figures import Figure, least_of, times
from benchmarks.harness.functions import slow_ramp
from benchmarks.harness.measuring import KIB, race
from benchmarks.harness.workloads import Workload, in_numpy, standard, submitted_to

OURS = "codedcast.run", "a warm connect()"


def _run(work, weights):
    return codedcast.run(weights, **work.arguments()).values()


def _race(work, cluster, others, rounds, turn):
    runs = dict(zip(OURS, (_run, submitted_to(cluster)), strict=True)) | others
    return race({name: work.trial(run) for name, run in runs.items()}, rounds, turn=turn)


def measure(quick):
    with codedcast.connect() as cluster:
        work = standard(quick)["large"]
        limited = functools.partial(ThreadpoolController().wrap, user_api="blas")
        numpys = {"NumPy": in_numpy, "NumPy, one BLAS thread": limited(limits=1)(in_numpy)}
        seconds = _race(work, cluster, numpys, 1 if quick else 5, 0.4)
        yield from times(case := f"large: {work}", seconds)
        for name in OURS:
            ratio = seconds[name] / least_of(seconds, "NumPy")
            yield Figure(case, f"{name}: time over NumPy's best", ratio, most=2)

        work = Workload(8 if quick else 60, 16, 8 * KIB, slow_ramp)
        seconds = _race(work, cluster, {"a plain loop": in_numpy}, 1 if quick else 3, 0)
        yield from times(case := f"a CPU-bound Python subfunction: {work}", seconds)
        for name in OURS:
            ratio = seconds["a plain loop"] / seconds[name]
            yield Figure(case, f"{name}: speed-up over a plain loop", ratio, least=1.7)
