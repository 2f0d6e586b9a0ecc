"""What structured outputs cost beside flat arrays, and the bits that a tolerance leaves."""

import functools

import numpy as np

import codedcast
from benchmarks.harness.figures import Figure, times
from benchmarks.harness.measuring import race, timed

WEIGHTS = np.random.default_rng(0).uniform(1, 2, (2, 3))
PLANS = {"coded": {"capacity": 2, "fanout": 2}, "uncoded": {"scheme": "unicast", "capacity": 3}}


@functools.cache
def _ramp(length):
    return np.linspace(1, 2, length, dtype=np.float32)


def flat(file, length):
    return _ramp(length) + file


def tree(file, sizes):
    length, leaves = sizes
    parts = flat(file, length).reshape(leaves, -1)
    return {f"layer {number}": {"weight": part} for number, part in enumerate(parts)}


def _trial(cluster, plan, length, leaves=None):
    function, params = (tree, (length, leaves)) if leaves else (flat, length)

    def run():
        return cluster.submit(WEIGHTS, range(3), function, params=params, **plan).result()

    def trial():
        result, seconds = timed(run)
        for weights, got in zip(WEIGHTS, result.values(), strict=True):
            vector = np.concatenate([it["weight"] for it in got.values()]) if leaves else got
            expected = np.float32(weights.sum()) * _ramp(length) + np.float32(weights @ range(3))
            assert abs(vector - expected).max() < 1e-5 * expected[-1]
        return seconds

    return trial


def _bits(cluster, length):
    random = np.random.default_rng(1)
    weights, files = random.normal(size=(8, 15)), random.standard_normal((15, length), np.float32)
    case = f"15 Gaussian files of {length:,} float32, 8 users, capacity and fanout 8"
    for tolerance, most in (1e-2, 8), (1e-3, 12):
        result = cluster.submit(weights, files, capacity=8, fanout=8, tolerance=tolerance).result()
        errors = abs(np.asarray(result) - weights @ files).max(axis=1)
        assert (errors <= tolerance * abs(weights) @ abs(files).max(axis=1)).all()
        bits = 8 * result.report.transmitted_bytes / result.report.rate / length
        yield Figure(
            case, f"each element sent, at a tolerance of {tolerance}", bits, "bits", most=most
        )


def measure(quick):
    length, rounds = (200_000, 1) if quick else (25_000_000, 5)
    with codedcast.connect() as cluster:
        for name, plan in PLANS.items():
            trial = functools.partial(_trial, cluster, plan, length)
            seconds = race({"flat": trial(), "200 leaves": trial(200)}, rounds)
            yield from times(case := f"{name}, outputs of {length * 4e-6:.3g} MB", seconds)
            ratio = seconds["200 leaves"] / seconds["flat"]
            yield Figure(case, "the tree's time over the flat array's", ratio, most=1.1)

        few = 100 if quick else 2000
        trials = {
            f"{n:,} leaves": _trial(cluster, PLANS["coded"], 50 * n, n) for n in (few, 10 * few)
        }
        seconds = race(trials, rounds)
        yield from times(case := "coded, leaves of 50 elements", seconds)
        short, long = seconds.values()
        yield Figure(case, "the time for ten times the leaves", long / short, most=11)
        yield from _bits(cluster, 1 << (14 if quick else 20))
