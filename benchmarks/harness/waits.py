"""Functions that wait as long as costly ones would work, so that workers need no core each."""

import os
import time

import numpy as np

import codedcast
from benchmarks.harness.functions import WAIT_SECONDS, ramp

SLOWNESS = "BENCHMARK_SLOWNESS"
"""A worker with this in its environment is that many times slower."""
UNEVEN_FILES = 22
_LONG_TAIL = np.random.default_rng(0).pareto(1.2, UNEVEN_FILES).clip(0.1, 8) * WAIT_SECONDS


@codedcast.subfunction
def even(file, length):
    time.sleep(WAIT_SECONDS * float(os.environ.get(SLOWNESS, "1")))
    return ramp(file, length)


@codedcast.subfunction
def costly_first(file, length):
    time.sleep(WAIT_SECONDS * (5 if file < UNEVEN_FILES // 3 else 0.2))
    return ramp(file, length)


@codedcast.subfunction
def costly_last(file, length):
    time.sleep(WAIT_SECONDS * (5 if file >= UNEVEN_FILES * 2 // 3 else 0.2))
    return ramp(file, length)


@codedcast.subfunction
def long_tail(file, length):
    time.sleep(_LONG_TAIL[file])
    return ramp(file, length)
