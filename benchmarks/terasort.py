"""TeraSort on 16 nodes whose shuffle is bound by their links, and 1 GB on 4 nodes for memory.

A shaped run takes up to two minutes and its links fix its time, so only the coded one is repeated.
"""

import functools
import math

import numpy as np

from benchmarks.harness.figures import Figure, times
from benchmarks.harness.measuring import MIB, peak_bytes, race, timed
from benchmarks.harness.records import Library
from benchmarks.harness.services import Services
from benchmarks.harness.site import HERE, Site
from codedcast.examples.terasort import digest, sort, split

MBIT, REDUNDANCY = 2, 3
CODED, PLAIN, UNCODED = f"coded, r={REDUNDANCY}", "uncoded, r=1", f"uncoded, r={REDUNDANCY}"


def _run(ours, library, reducer, **how):
    job = functools.partial(ours.cluster.mapreduce, library.files, split, reducer, timeout=300)
    result, seconds = timed(lambda: job(nodes=len(ours.workers), **how).result())
    (library.check_digests if reducer is digest else library.check_sorted)(list(result.values()))
    return result.report, seconds


def _shaped(site, nodes, size, repeats):
    ours, hosts = Services(site), site.new_hosts(nodes)
    ours.add_workers(hosts)
    files = math.comb(nodes, REDUNDANCY)
    case = f"{size / 1e6:g} MB in {files} files on {nodes} nodes"
    _run(ours, Library(files, size // 100), digest)

    # Each redundancy has records of its own, so that neither finds its files placed by the other.
    libraries = {r: Library(files, size, r * files) for r in (1, REDUNDANCY)}
    for r, library in libraries.items():
        run = functools.partial(_run, ours, library, digest, redundancy=r)
        (report, first), (_, second) = run(), run()
        placing = f"{case}, links not shaped"
        yield from times(placing, {f"r={r}, placing files": first, f"r={r}, files placed": second})
        yield Figure(placing, f"r={r}, files shipped", report.file_bytes / 1e6, "MB")

    reports = {}

    def trial(name, scheme, r):
        reports[name], seconds = _run(ours, libraries[r], digest, scheme=scheme, redundancy=r)
        assert not reports[name].file_bytes, "the files were not yet placed"
        return seconds

    ways = (CODED, "coded", REDUNDANCY), (PLAIN, "uncoded", 1), (UNCODED, "uncoded", REDUNDANCY)
    trials = {way[0]: functools.partial(trial, *way) for way in ways}
    for host in hosts:
        host.shape_uplink(MBIT)
    seconds = race(trials, 1, warm_up=False)
    again = [trials[CODED]() for _ in range(repeats)]
    seconds[CODED] = float(np.median([seconds[CODED], *again]))
    yield from _compared(shaped := f"{case}, uplinks at {MBIT} Mbit/s", seconds, 2.8)
    for name, report in reports.items():
        yield Figure(shaped, f"load: {name}", report.load, "")

    for host in hosts:
        host.shape_downlink(MBIT)
    seconds = race({name: trials[name] for name in (CODED, PLAIN)}, 1, warm_up=False)
    yield from _compared(f"{case}, both directions at {MBIT} Mbit/s", seconds, None)
    ours.close()


def _compared(case, seconds, least):
    yield from times(case, seconds)
    for name in sorted(seconds.keys() - {CODED}):
        gain = seconds[name] / seconds[CODED]
        yield Figure(case, f"speed-up over {name}", gain, least=least if name == PLAIN else None)


def _memory(site, size, nodes=4):
    library = Library(60, size)
    for r in 1, 2:
        ours = Services(site)
        ours.add_workers([HERE] * nodes)
        _, seconds = _run(ours, library, sort, redundancy=r)
        peak = max(peak_bytes(worker.pid) for worker in ours.workers)
        handled = library.bytes * (r + 1) / nodes
        case = f"{size / 1e6:g} MB on {nodes} nodes at r={r}, on loopback"
        yield from times(case, {"placing, sorting and collecting": seconds})
        yield Figure(case, "a worker's peak, with its children", peak / MIB, "MiB")
        yield Figure(case, "peak over the data that it maps and reduces", peak / handled, most=3)
        ours.close()


def measure(quick):
    with Site(shaped=True) as site:
        yield from _shaped(site, *((5, 2_000_000, 0) if quick else (16, 320_000_000, 1)))
        yield from _memory(site, 50_000_000 if quick else 1_000_000_000)
