"""Libraries take a thread for every core, unless a process is told its share before they load."""

import os
import sys

_VARIABLES = tuple(f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA"))


def cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_variables(threads: int | None = None) -> dict[str, str]:
    """With no `threads`, the user's own settings stay, and other libraries get one thread."""
    if threads is not None:
        return dict.fromkeys(_VARIABLES, str(threads))
    # BLAS follows OpenMP's variable unless it has its own. That may list a count for each level.
    default = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or "1"
    return {name: os.environ.get(name) or default for name in _VARIABLES}
