"""Jobs of many shapes, at a size and at ten times it. Each figure is one run in a fresh process.

The API is timed after a small job has loaded its code, and the CLI from start to exit. Memory is
the sum of the peaks of the caller and, with a broker, of a fresh master and two workers.
"""

import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.harness.caller import call_api
from benchmarks.harness.cases import cases
from benchmarks.harness.figures import Figure
from benchmarks.harness.measuring import KIB, MIB, fresh_process, peak_bytes, timed
from benchmarks.harness.services import Services
from benchmarks.harness.site import HERE, Site
from tests.support.processes import COMMAND, ROOT

PLAIN = "NumPy and SciPy"
# Ten times the size may cost about ten times as much.
MOST_GROWTH = 12


def _through_api(case, broker, out):
    with fresh_process() as process:
        return process.submit(call_api, case.command, case.options, broker, out).result()


def _through_cli(case, broker, out):
    options = case.options | {"out": out} | ({"broker": broker} if broker else {})
    words = [options.pop("demands")] if "demands" in options else []
    words += [f"--{name}={value}" for name, value in options.items()]
    # Started from here, a process would inherit this one's high-water mark.
    command = ["time", "--format=%M", *COMMAND, case.command, *words]
    done, seconds = timed(subprocess.run, command, capture_output=True, text=True, cwd=ROOT)
    assert not done.returncode, done.stderr
    return seconds, int(done.stderr.split()[-1]) * KIB


def _costs(case, ours, url, out):
    """The seconds and the peak bytes of each way to run it."""
    for where, broker in ("embedded", None), ("broker", url):
        for how, run in ("API", _through_api), ("CLI", _through_cli):
            seconds, peak = run(case, broker, out)
            with np.load(out) as results:
                case.check(results)
            out.unlink()
            services = [ours.master, *ours.workers] if broker else []
            yield f"{how}, {where}", seconds, peak + sum(peak_bytes(it.pid) for it in services)


def _measure_case(site, name, make, scales):
    ours = Services(site)
    ours.add_workers([HERE, HERE])
    seconds, peaks = defaultdict(list), defaultdict(list)
    for scale in scales:
        with tempfile.TemporaryDirectory() as folder:
            case = make(Path(folder), scale)
            seconds[PLAIN].append(timed(case.plain)[1])
            for way, taken, peak in _costs(case, ours, site.url, Path(folder, "out.npz")):
                seconds[way].append(taken)
                peaks[way].append(peak / MIB)
    ours.close()
    for way, (small, large) in seconds.items():
        most = None if way == PLAIN else MOST_GROWTH
        yield Figure(name, f"{way}: time at ten times the size", large * 1e3, "ms")
        yield Figure(name, f"{way}: growth in time", large / small, most=most)
        if way != PLAIN:
            small, large = peaks[way]
            yield Figure(name, f"{way}: memory at ten times the size", large, "MiB")
            yield Figure(name, f"{way}: growth in memory", large / small, most=most)


def measure(quick):
    with Site() as site:
        for name, make in cases().items():
            yield from _measure_case(site, name, make, (1 / 8, 10 / 8) if quick else (1, 10))
