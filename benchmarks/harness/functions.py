"""The functions that workers run, ours and the peers' alike."""

import functools
import time

import numpy as np

import codedcast

_SPINS = 1_500_000
WAIT_SECONDS = 0.1
_MOST_NOISY_FILES = 64
_FILES_PER_USER, _BLOCK_ELEMENTS = 8, 1 << 20


@codedcast.subfunction
def ramp(file, length):
    return np.arange(length, dtype=float) * (file + 1)


@codedcast.subfunction
def single_ramp(file, length):
    return ramp(file, length).astype(np.float32)


@codedcast.subfunction
def waiting_ramp(file, length):
    """Takes as long as a costly function would on a machine of its own."""
    time.sleep(WAIT_SECONDS)
    return ramp(file, length)


@functools.cache
def _gaussian(length):
    return np.random.default_rng(0).standard_normal(length + _MOST_NOISY_FILES)


@codedcast.subfunction
def noise(file, length):
    """Gaussian numbers, which no rounding can exploit, at no more cost than `ramp`."""
    return _gaussian(length)[file : file + length].copy()


def half_noise(file, length):
    return noise(file, length).astype(np.float16)


@codedcast.subfunction
def squared(file):
    return file**2


@codedcast.subfunction
def word_pairs(text):
    return [(word, 1) for word in text.split()]


@codedcast.subfunction
def add_counts(word, counts):
    return sum(counts)


def slow_ramp(file, length):
    """Holds the GIL for some tens of milliseconds."""
    sum(step * step for step in range(_SPINS))
    return ramp(file, length)


def weighted_sums(weights, files, length, function=ramp):
    """The job, or a batch of it, in plain NumPy. Few users need few outputs at once."""
    step = max(_FILES_PER_USER * weights.shape[0], _BLOCK_ELEMENTS // length)
    total = None
    for start in range(0, len(files), step):
        outputs = _stacked(function, files[start : start + step], length)
        some = weights if len(files) <= step else weights[:, start : start + step]
        part = some.astype(outputs.dtype, copy=False) @ outputs
        total = part if total is None else np.add(total, part, out=total)
    return total


def _stacked(function, files, length):
    first = function(files[0], length)
    outputs = np.empty((len(files), length), first.dtype)
    outputs[0] = first
    for row in range(1, len(files)):
        outputs[row] = function(files[row], length)
    return outputs


def combine(weights, outputs):
    return weights @ np.array(outputs)
