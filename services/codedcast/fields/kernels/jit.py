"""How every kernel is compiled."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba

Kernel = Callable[..., Any]

# numba notices a change only in a kernel's own file, and not in the files that it draws on.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def inline(function: Kernel) -> Kernel:
    """Make a function that only kernels call."""
    return numba.njit(error_model="numpy", forceinline=True)(function)


def kernel(function: Kernel, signature: Any, variant: str = "") -> Kernel:
    """Compile now, or load from the disk cache."""
    # The name gives each variant its own cache files, so processes can fill them at the same time.
    function.__qualname__ = f"{function.__name__}_{variant}_{_SOURCES:08x}"
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Kernel, numba.njit(signature, cache=True, **options)(function))
    except (RuntimeError, OSError):  # There is nowhere to write the cache.
        return cast(Kernel, numba.njit(signature, **options)(function))
