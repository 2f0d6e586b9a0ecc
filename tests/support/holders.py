"""Datasets for tests, and the functions that their holders are started with."""

import os
import time
from pathlib import Path

import numpy as np

import codedcast

NAMES = [f"f{number}" for number in range(6)]
rng = np.random.default_rng()


def array_of(name):
    return np.random.default_rng(int(name[1:])).standard_normal(8)


def write_part(folder, names=NAMES):
    folder.mkdir(exist_ok=True)
    for name in names:
        np.save(folder / f"{name}.npy", array_of(name))
    return folder


def cyclic_parts(folder, workers, copies, names=NAMES):
    """Each file is on `copies` neighbouring workers."""
    return [
        write_part(
            folder / f"part{worker}",
            [name for at, name in enumerate(names) if (worker - at) % workers < copies],
        )
        for worker in range(workers)
    ]


def expected(weights, names=NAMES):
    return np.asarray(weights) @ np.array([array_of(name) for name in names]) ** 2


@codedcast.subfunction
def square(file, scale=1):
    return scale * file**2


@codedcast.subfunction
def waiting_square(file):
    """A worker that has STALL set signs in there, and then waits until that file is removed."""
    if stall := os.environ.get("STALL"):
        Path(f"{stall}.reached").touch()
        while Path(stall).exists():
            time.sleep(0.02)
    return square(file)


@codedcast.subfunction
def signs(file):
    waiting_square(file)
    return [(bool(value > 0), value) for value in file.tolist()]


@codedcast.subfunction
def paced(text):
    """A worker that has DELAY set takes that many seconds for each file."""
    time.sleep(float(os.environ.get("DELAY", 0)))
    return [(word, 1) for word in set(text.split())]


@codedcast.subfunction
def waiting_total(key, counts):
    return int(waiting_square(1)) * sum(counts)


@codedcast.subfunction
def as_list(key, values):
    return values


@codedcast.subfunction
def site(file):
    return float(os.environ["SITE"])


@codedcast.subfunction
def noisy(file, given=None):
    return file + (given or rng).normal(size=file.shape)


@codedcast.subfunction
def noisy_pairs(file):
    return [("noise", rng.normal())]


def expected_signs(names=NAMES):
    values = np.concatenate([array_of(name) for name in names])
    return {True: values[values > 0].tolist(), False: values[values <= 0].tolist()}
