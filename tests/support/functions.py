"""The functions that the tests' workers are started with."""

import ctypes
import fcntl
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np

import codedcast


@codedcast.subfunction
def ramp(seed, length=16):
    return np.arange(length, dtype=float) * (seed + 1)


@codedcast.subfunction
def noise(seed, length=16):
    return np.random.default_rng(seed).standard_normal(length)


@codedcast.subfunction
def reciprocal(value):
    return np.full(3, 1 / value)


@codedcast.subfunction
def sawtooth(seed, params):
    """Small whole numbers, so that sums are exact in any float type."""
    return np.resize(np.arange(seed, seed + 1009).astype(params["dtype"]), params["length"])


@codedcast.subfunction
def gated(seed, gate):
    """Sign in at a `Gate`, and wait there without letting go of the GIL."""
    worker = os.getppid()
    with Path(gate, "calls").open("a") as calls:
        calls.write(f"{seed} {worker} {os.getpid()}\n")
    for lock in Path(gate, "all"), Path(gate, str(worker)):
        with lock.open("a") as file:
            ctypes.PyDLL(None).flock(file.fileno(), fcntl.LOCK_SH)
    return ramp(seed)


@codedcast.subfunction
def gated_with_helper(seed, gate):
    """As if the real work were another program's."""
    with subprocess.Popen(["sleep", "600"]) as helper:
        try:
            return gated(seed, gate)
        finally:
            helper.kill()


@codedcast.subfunction
def misbehave(how):
    if how == "raise":
        raise ZeroDivisionError("no such luck")
    if how == "exit":
        raise SystemExit(7)
    if how == "exit at once":
        os._exit(7)
    if how == "crash":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(0)
    if how == "exhaust memory":
        np.ones(1 << 60, np.uint8)
    if how == "be killed for memory":
        signal.raise_signal(signal.SIGKILL)
    if how == "fork and exit":
        if not os.fork():
            time.sleep(600)
        os._exit(7)
    return np.ones(3)


@codedcast.subfunction
def sees_variable(name):
    return np.array([name in os.environ], float)
