"""Memory for a gateway's sums, which goes to disk once a budget is used up."""

import math
import tempfile
import weakref
from typing import Any

import numpy as np

from codedcast.fields import Array
from codedcast.runtime.metrics import Meter


class SpillingAllocator:
    """Gives arrays of zeros, and counts each until nothing refers to it. A gateway has one."""

    def __init__(self, budget: int, meter: Meter) -> None:
        self._budget, self._meter = budget, meter
        self._bytes = {"memory": 0, "disk": 0}

    def __call__(self, shape: tuple[int, ...], dtype: Any) -> Array:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if not size or self._bytes["memory"] + size <= self._budget:
            place, array = "memory", np.zeros(shape, dtype)
        else:
            place, array = "disk", _on_disk(shape, dtype, size)
        self._count(place, size)
        weakref.finalize(array, self._count, place, -size)
        # NumPy cannot shrink an array that is watched, and a view tells the sums not to try.
        return np.asarray(array)[...]

    def _count(self, place: str, size: int) -> None:
        self._bytes[place] += size
        self._meter.gauge("gateway_spilled_bytes", self._bytes["disk"])


def _on_disk(shape: tuple[int, ...], dtype: Any, size: int) -> Array:
    with tempfile.TemporaryFile() as file:
        # The space is taken now, since a full disk would end the process when a page is written.
        block = bytes(min(size, 1 << 20))
        for _ in range(0, size, len(block)):
            file.write(block)
        file.flush()
        return np.memmap(file, dtype, "r+", shape=shape)
