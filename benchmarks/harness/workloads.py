"""Jobs whose right answers are known in closed form."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.harness.functions import noise, ramp, single_ramp, weighted_sums
from benchmarks.harness.measuring import KIB, MIB, timed

# The errors that codedcast promises, as shares of Σ |weight|·max|output|.
_TOLERANCES = {"float64": 1e-12, "float32": 1e-5}
_random = np.random.default_rng(0)


class Workload(NamedTuple):
    """File k's output is (k + 1) times 0, 1, 2, …"""

    files: int
    users: int
    vector_bytes: int
    function: Callable = ramp

    def __str__(self):
        unit, name = (MIB, "MiB") if self.vector_bytes >= MIB else (KIB, "KiB")
        return f"K={self.files}, L={self.users}, {self.vector_bytes / unit:g} {name}"

    @property
    def dtype(self):
        return np.dtype("float32" if self.function is single_ramp else "float64")

    @property
    def length(self):
        return self.vector_bytes // self.dtype.itemsize

    def draw(self):
        return _random.standard_normal((self.users, self.files))

    def check(self, weights, results):
        scales, steps = np.arange(1.0, self.files + 1), np.arange(self.length, dtype=float)
        allowed = _TOLERANCES[self.dtype.name] * (abs(weights) @ scales) * steps[-1]
        for user, (result, slope) in enumerate(zip(results, weights @ scales, strict=True)):
            assert (result.shape, result.dtype) == (steps.shape, self.dtype), f"user {user}'s form"
            error = abs(result - slope * steps).max()
            assert error <= allowed[user], f"user {user}'s result is off by {error}"

    def trial(self, run, weights=None):
        """`run(workload, weights)` gives each user's result. Weights are fresh unless given."""

        def once():
            drawn = self.draw() if weights is None else weights
            results, seconds = timed(run, self, drawn)
            self.check(drawn, results)
            return seconds

        return once

    def arguments(self):
        """For `run`, `submit` and `open`."""
        return {"files": range(self.files), "function": self.function, "params": self.length}


class NoisyWorkload(Workload):
    """Outputs are Gaussian, and results may be off by `tolerance`."""

    tolerance = _TOLERANCES["float64"]

    @classmethod
    def like(cls, work, tolerance):
        noisy = cls(*work._replace(function=noise))
        noisy.tolerance = tolerance
        return noisy

    def check(self, weights, results):
        outputs = np.array([noise(file, self.length) for file in range(self.files)])
        allowed = self.tolerance * abs(weights) @ abs(outputs).max(axis=1)
        errors = abs(np.array(list(results)) - weights @ outputs).max(axis=1)
        assert (errors <= allowed).all(), f"a result is off by {(errors / allowed).max()} budgets"


def in_numpy(work, weights):
    return weighted_sums(weights, range(work.files), work.length, work.function)


def submitted_to(cluster, **how):
    """One client sends the whole matrix, and collects every result."""
    return lambda work, weights: (
        cluster.submit(weights, **work.arguments(), **how).result().values()
    )


def standard(quick):
    return {
        "tiny": Workload(10, 6, KIB),
        "many": Workload(128 if quick else 1024, 64, 8 * KIB),
        "large": Workload(60, 16, 256 * KIB if quick else 4 * MIB),
    }
