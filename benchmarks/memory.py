"""A user service's peak memory, with very long vectors on a broker with default limits."""

from benchmarks.harness.figures import Figure
from benchmarks.harness.functions import ramp, single_ramp
from benchmarks.harness.measuring import MIB, peak_bytes
from benchmarks.harness.services import Services
from benchmarks.harness.site import HERE, Site
from benchmarks.harness.workloads import Workload


def measure(quick):
    mebibytes = 20 if quick else 200
    with Site() as site:
        for function in ramp, single_ramp:
            ours, work = Services(site), Workload(3, 2, mebibytes * MIB, function)
            ours.add_workers([HERE, HERE])
            ours.trial(work, scheme="nullspace", capacity=2, fanout=2)()
            case = f"{work.dtype}, nullspace: {work}"
            for role, processes, most in (
                ("user service", ours.users.values(), 2 * mebibytes + 200),
                ("worker", ours.workers, None),
            ):
                peak = max(peak_bytes(process.pid) for process in processes)
                yield Figure(case, f"a {role}'s peak", peak / MIB, "MiB", most=most)
            ours.close()
