"""When a task is trimmed, a transmission whose files lie on both sides of the cut is sent in parts.

The first part keeps the transmission's number. Each further one has the number of the cut in its
high bits, and a receiver adds it with the weights of the whole.
"""

import numpy as np

from codedcast.fields import Array

MOST_CUTS = 128
"""In one attempt."""
_SHIFT = 32


def whole_of(numbers: Array) -> Array:
    """The transmission of the plan that each number is a part of."""
    return np.asarray(numbers.astype(np.int64) & (1 << _SHIFT) - 1)


def is_part(numbers: Array) -> Array:
    return np.asarray(numbers.astype(np.int64) >> _SHIFT != 0)


def part_of(numbers: Array, cut: int) -> Array:
    """The numbers for what the `cut`-th cut takes off these transmissions, counting from 1."""
    return whole_of(numbers) + (cut << _SHIFT)
