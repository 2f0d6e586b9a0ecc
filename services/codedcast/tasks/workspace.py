"""Memory that one task after another works in, since fresh pages cost as much as filling them."""

import math

import numpy as np

from codedcast.fields import Array


class Workspace:
    """One block of memory. A child process keeps it between tasks, and a thread for one task."""

    def __init__(self) -> None:
        self.release()

    def release(self) -> None:
        self._memory = np.empty(0, np.uint8)

    def array(self, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
        """An array that takes over the memory of the previous one."""
        size = math.prod(shape) * dtype.itemsize
        if size > len(self._memory):
            self.release()
            self._memory = np.empty(size, np.uint8)
        return self._memory[:size].view(dtype).reshape(shape)
