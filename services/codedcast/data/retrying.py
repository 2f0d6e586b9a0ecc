"""Work round a fault of some releases of CPython, such as 3.11.7, in parsing on several threads.

If the garbage collector lets another thread parse meanwhile, `ast.parse` raises SystemError
("AST constructor recursion depth mismatch"). NumPy parses the header of every .npy in that way.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_RETRIES = 8


def retry_parser_race(function: Callable[P, T]) -> Callable[P, T]:
    """A lock would not do, since users' own threads may parse too."""

    @functools.wraps(function)
    def retrying(*arguments: P.args, **keywords: P.kwargs) -> T:
        for _ in range(_RETRIES):
            with contextlib.suppress(SystemError):
                return function(*arguments, **keywords)
        return function(*arguments, **keywords)

    return retrying
