"""The functions of drawn jobs. Each file is a recipe that says what its output is."""

import json
import math
import os
import random
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import codedcast
from tests.support.features import ORDERS

VARIANTS = 3
"""A random function picks one of this many outputs, so that an oracle can try them all."""
VERSION = "1"


class Circumstances(NamedTuple):
    """All that an output depends on, apart from its file and its params."""

    variant: int = 0
    site: str = ""
    version: str = VERSION


class Recipe(NamedTuple):
    case: str
    content: int
    temper: str
    is_local: bool
    """Whether the output depends on the site that evaluates it."""
    numbers: str
    shapes: list
    """Of the leaves. With several, the output is a tree."""
    repeats: int
    """Long outputs repeat a short pattern, so that an exact oracle is quick."""

    def encode(self):
        return json.dumps(self, separators=",:").encode()

    @classmethod
    def decode(cls, file):
        return cls(*json.loads(file))

    def _chance(self, params, circumstances):
        variant, site, version = circumstances
        site = site if self.is_local else ""
        return random.Random(repr((self.case, self.content, params, variant, site, version)))

    def patterns(self, params, circumstances):
        rng = self._chance(params, circumstances)
        draw = _floats if "float" in self.numbers else _integers
        return [draw(rng, self.numbers, math.prod(shape)).reshape(shape) for shape in self.shapes]

    def output(self, params, circumstances):
        leaves = self.patterns(params, circumstances)
        if self.repeats > 1:
            leaves = [np.repeat(leaf[None], self.repeats, axis=0) for leaf in leaves]
        if len(leaves) == 1:
            return leaves[0]
        entries = [("weight", leaves[0]), ("layers", [{"bias": leaves[1]}, None])]
        return dict(reversed(entries) if self.content % 2 else entries)

    def mapped(self, partitions, circumstances):
        """A value for each partition, or with no `partitions`, pairs of a key and a value."""
        rng = self._chance(None, circumstances)
        values = [
            rng.randbytes(rng.choice([0, 0, 1, 7, 8, 30, 90]) * self.repeats)
            for _ in range(partitions or rng.randint(0, 6))
        ]
        return values if partitions else [(rng.choice(["a", "b", "", 7]), part) for part in values]


def leaves_of(output):
    if isinstance(output, dict):
        assert output.keys() == {"weight", "layers"}, "wrong result: it has other keys"
        return [output["weight"], output["layers"][0]["bias"]]
    return [output]


def _floats(rng, numbers, size):
    dtype = numbers if numbers.startswith("float") else "float64"
    if numbers == "mixed floats":
        dtype = rng.choice(["float32", "float32", "float64", "complex64"])
    drawn = np.array([rng.gauss(0, 1) for _ in range(size)], dtype)
    if dtype == "complex64":
        drawn += 1j * drawn[::-1]
    if numbers == "wild floats" and size and rng.random() < 0.3:
        drawn[rng.randrange(size)] *= rng.choice([1e15, 1e300, np.inf, np.nan])
    return drawn


def _integers(rng, numbers, size):
    large = numbers == "large int" and rng.random() < 0.4
    top = rng.choice([2**58, 2**60, 2**62, 2**63]) if large else 1000
    low, high = (0, ORDERS[numbers]) if numbers in ORDERS else (-top, top)
    return np.array([rng.choice([high - 1, rng.randrange(low, high)]) for _ in range(size)], "i8")


def pick_variant(recipe, *, seeded, fresh, worker, has_failed):
    """`seeded` and `fresh` are generators. `has_failed()` is false only the first time."""
    if recipe.temper == "failing" or (recipe.temper == "flaky" and not has_failed()):
        raise RuntimeError("out of luck")
    if recipe.temper in ("seeded draws", "fresh entropy"):
        return (seeded if recipe.temper == "seeded draws" else fresh).randrange(VARIANTS)
    return worker % VARIANTS if recipe.temper == "by worker" else 0


_SEEDED = random.Random(0)


def _on_this_worker(recipe):
    def has_failed():
        mark = Path(tempfile.gettempdir(), f"failed-{recipe.case}")
        found = mark.exists()
        mark.touch()
        return found

    fresh = random.Random(os.urandom(16))
    variant = pick_variant(
        recipe, seeded=_SEEDED, fresh=fresh, worker=os.getppid(), has_failed=has_failed
    )
    return Circumstances(variant, os.environ["SITE"])


@codedcast.subfunction(version=VERSION)
def evaluate(file, params=None):
    recipe = Recipe.decode(file)
    return recipe.output(params, _on_this_worker(recipe))


@codedcast.subfunction(version=VERSION)
def split(file, partitions=None):
    recipe = Recipe.decode(file)
    return recipe.mapped(partitions, _on_this_worker(recipe))


@codedcast.subfunction(version=VERSION)
def join(*arguments):
    """The last argument has the values of a partition or of a key."""
    return b"|".join(map(bytes, arguments[-1]))
