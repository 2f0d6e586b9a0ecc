"""All that the kernels use of `numba.core`, which numba may change in any release.

Kernels written in vector instructions are several times as fast as any that numba can express.
pyproject.toml caps numba's version for the sake of this file, and a test tries each name.
"""

from typing import Any

from numba.core import cgutils
from numba.core.registry import cpu_target

counted_loop: Any = cgutils.for_range
stack_variable: Any = cgutils.alloca_once_value
copy_memory: Any = cgutils.raw_memcpy


def cpu_features() -> set[str]:
    """The instruction sets that numba compiles for, such as "+avx2". NUMBA_CPU_NAME counts."""
    return set(cpu_target.target_context.codegen().magic_tuple()[2].split(","))
