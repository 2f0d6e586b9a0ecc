"""By default glibc returns each freed chunk to the kernel, and the next one pays for new pages."""

import numpy as np

_LARGEST_REUSED = 24 << 20


def reuse_freed_memory() -> None:
    """Once glibc has freed a block this large, it keeps up to twice as much: see mallopt(3).

    Any large array has that effect, so it is fit for a caller's process too.
    """
    np.empty(_LARGEST_REUSED, np.uint8)
