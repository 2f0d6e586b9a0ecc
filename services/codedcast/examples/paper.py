"""Example 1 of Namboodiri, Peter, Malak and Elia: six users, ten subfunctions, over GF(11)."""

import numpy as np

from codedcast.execution.functions import subfunction
from codedcast.fields import Array

FIELD, ORDER = "GF(11)", 11
CAPACITY = FANOUT = 3
DEMANDS = np.array(
    [
        [1, 1, 1, 1, 1, 1, 1, 1, 1, 1],
        [1, 2, 3, 4, 5, 6, 2, 8, 9, 10],
        [1, 4, 9, 5, 3, 3, 5, 8, 4, 1],
        [1, 3, 4, 9, 4, 1, 2, 6, 3, 10],
        [1, 5, 6, 3, 9, 2, 4, 4, 5, 1],
        [1, 6, 7, 1, 9, 5, 10, 1, 10, 10],
    ]
)


def library(length: int = 8) -> Array:
    return np.random.default_rng(1).integers(ORDER, size=(DEMANDS.shape[1], length))


@subfunction
def cube(file: Array) -> Array:
    return np.asarray(file**3 % ORDER)


def direct(files: Array) -> Array:
    """Every user's result, computed with no plan."""
    return np.asarray(DEMANDS @ cube(files) % ORDER)
