"""Time and memory. A trial is a callable that runs once, checks its result and returns seconds."""

import multiprocessing
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil

KIB, MIB = 1 << 10, 1 << 20
_MOST_PAUSES, _PAUSE_SECONDS, _QUIET_PERCENT = 20, 0.05, 25


def timed(work, *arguments, **options):
    """The work's value, and its seconds."""
    started = time.perf_counter()
    value = work(*arguments, **options)
    return value, time.perf_counter() - started


def _wait_for_quiet():
    """A system may tidy up for a while after its job, at the cost of whichever runs next."""
    for _ in range(_MOST_PAUSES):
        if psutil.cpu_percent(_PAUSE_SECONDS) < _QUIET_PERCENT:
            return


def race(trials, rounds, *, turn=0.0, warm_up=True):
    """Each trial's median seconds. They take turns, so that a busy moment slows all of them.

    A trial is repeated until its turn has lasted `turn` seconds.
    """
    if warm_up:
        for trial in trials.values():
            trial()
    samples = {name: [] for name in trials}
    for _ in range(rounds):
        for name, trial in trials.items():
            _wait_for_quiet()
            turn_ends = time.perf_counter() + turn
            samples[name].append(trial())
            while time.perf_counter() < turn_ends:
                samples[name].append(trial())
    return {name: statistics.median(own) for name, own in samples.items()}


def fresh_process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def peak_bytes(pid):
    """The kernel's high-water marks of resident memory, for a process and its children."""
    process = psutil.Process(pid)
    family = process, *process.children(recursive=True)
    statuses = "".join(Path(f"/proc/{it.pid}/status").read_text() for it in family)
    return KIB * sum(map(int, re.findall(r"VmHWM:\s*(\d+)", statuses)))
