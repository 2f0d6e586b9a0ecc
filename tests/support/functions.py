"""The functions that the tests' workers are started with."""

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
