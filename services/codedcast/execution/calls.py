"""The one way to call user code. It imports little, since a process may start by importing it."""

import traceback
from collections.abc import Callable
from typing import Any

from codedcast.errors import JobError


def guarded(function: Callable[..., Any], *arguments: object) -> Any:
    """Call user code. Whatever it raises, even SystemExit, becomes a JobError."""
    try:
        value = function(*arguments)
        # A generator's body is user code too.
        return list(value) if hasattr(value, "__next__") else value
    except BaseException as error:
        frames = error.__traceback__.tb_next if error.__traceback__ else None
        trace = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
        summary = traceback.format_exception_only(error)[-1].strip()
        raise JobError(f"{summary}\n\n{trace}") from None
