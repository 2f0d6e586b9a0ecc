"""Stop planning that nobody waits for any more."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from codedcast.errors import JobCancelledError

_stop: ContextVar[threading.Event | None] = ContextVar("stop_planning", default=None)


@contextmanager
def cancelled_by(stop: threading.Event) -> Iterator[None]:
    """Planning inside this block raises JobCancelledError soon after `stop` is set."""
    token = _stop.set(stop)
    try:
        yield
    finally:
        _stop.reset(token)


def check_cancelled() -> None:
    """Every long loop of the planner calls this."""
    stop = _stop.get()
    if stop is not None and stop.is_set():
        raise JobCancelledError("planning stopped, because its job has ended")
