"""Functions with the habits of real code: shared state, random draws and edited arguments."""
# ruff: noqa: NPY002

import functools
import itertools
import os
import random
import time
from pathlib import Path

import numpy as np
from numpy.random import normal
from scipy import stats

import codedcast

np.random.seed(0)
rng, legacy, python = np.random.default_rng(1), np.random.RandomState(2), random.Random(3)
sequence, counter, buffer = np.random.SeedSequence(4), itertools.count(), np.empty(3)
kept = {}


class Model:
    def __init__(self):
        self.noise = {"source": np.random.default_rng(5)}

    def __call__(self, file):
        return self.noise["source"].random()


def _closure(own):
    return lambda file: own.random()


def _by_default(file, own=np.random.default_rng(6)):  # noqa: B008
    return own.random()


DRAWS = {
    name: codedcast.subfunction(function)
    for name, function in {
        "Generator": lambda file: rng.random(),
        "RandomState": lambda file: legacy.rand(),
        "Random": lambda file: python.random(),
        "spawned": lambda file: rng.spawn(1)[0].random(),
        "SeedSequence": lambda file: np.random.default_rng(sequence.spawn(1)[0]).random(),
        "NumPy's global": lambda file: np.random.rand(),
        "imported by name": lambda file: normal(),
        "Python's global": lambda file: random.random(),
        "SciPy": lambda file: stats.norm.rvs(),
        "closure": _closure(np.random.default_rng(7)),
        "default": _by_default,
        "partial": functools.partial(lambda own, file: own.random(), np.random.default_rng(8)),
        "attribute": Model(),
    }.items()
}


@codedcast.subfunction
def draw_from_params(file, params):
    return params["rng"].random()


@codedcast.subfunction
def draw_unseen(file):
    return getattr(__import__("numpy").random, "ra" + "nd")()


@codedcast.subfunction
def draw_lazily(file):
    if "rng" not in kept:
        kept["rng"] = np.random.default_rng(0)
    return kept["rng"].random()


@codedcast.subfunction
def draw_by_count(file):
    return np.random.default_rng(next(counter)).random()


@codedcast.subfunction
def reseed(seed):
    np.random.seed(seed)
    time.sleep(0.001)
    return normal(size=3)


@codedcast.subfunction
def refill(value):
    buffer[:] = value
    time.sleep(0.001)
    return buffer


@codedcast.subfunction
def train(shard, model):
    shard += 1
    model["layers"][0][-1] += shard.sum()
    model["steps"].append(1)
    return [model["layers"][0][-1], len(model["steps"]), shard.sum()]


@codedcast.subfunction
def scale(file, by):
    return np.asarray(file) * by


@codedcast.subfunction
def nap(file, params):
    """Note each call that begins in a folder."""
    Path(params["folder"], f"{file}").touch()
    time.sleep(params["seconds"])
    return 1.0


@codedcast.subfunction
def setting(name):
    return int(os.environ[name])
