"""Bring a task's packets from a thread of its own to the event loop."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncGenerator, Callable, Iterator

from codedcast.runtime.service import call_in
from codedcast.tasks.context import Emission, StoppedError

_PACKETS_AHEAD = 4


async def from_thread(
    task: Callable[[Callable[[Emission], None]], Iterator[Emission]], stop: Callable[[], None]
) -> AsyncGenerator[Emission]:
    """The task yields packets, or passes them to its argument.

    `stop` is called if this is closed before the Outcome.
    """
    loop, queue = asyncio.get_running_loop(), asyncio.Queue[Emission]()
    credit, stopped = threading.Semaphore(_PACKETS_AHEAD), threading.Event()

    def emit(emission: Emission) -> None:
        if stopped.is_set() or (credit.acquire() and stopped.is_set()):
            raise StoppedError
        call_in(loop, queue.put_nowait, emission)

    def produce() -> None:
        with contextlib.suppress(StoppedError):
            for emission in task(emit):
                emit(emission)

    # A call can't be interrupted, and must not keep the caller's program from ending.
    threading.Thread(target=produce, daemon=True).start()
    try:
        while not (emission := await queue.get()).is_outcome:
            yield emission
            credit.release()
    except BaseException:
        stopped.set()
        stop()
        credit.release()
        raise
    yield emission
