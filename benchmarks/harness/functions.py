"""The functions that workers run, ours and the peers' alike."""

import numpy as np

import codedcast

_SPINS = 1_500_000


@codedcast.subfunction
def ramp(file, length):
    return np.arange(length, dtype=float) * (file + 1)


@codedcast.subfunction
def single_ramp(file, length):
    return ramp(file, length).astype(np.float32)


def slow_ramp(file, length):
    """Holds the GIL for some tens of milliseconds."""
    sum(step * step for step in range(_SPINS))
    return ramp(file, length)


def weighted_sums(weights, files, length, function=ramp):
    """The job, or a batch of it, as one would write it in NumPy."""
    first = function(files[0], length)
    outputs = np.empty((len(files), length), first.dtype)
    outputs[0] = first
    for row in range(1, len(files)):
        outputs[row] = function(files[row], length)
    return weights.astype(first.dtype, copy=False) @ outputs


def combine(weights, outputs):
    return weights @ np.array(outputs)
