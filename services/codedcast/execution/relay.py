"""Bring a task's packets from a thread of its own to the event loop."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Iterator

from codedcast.runtime.service import call_in
from codedcast.tasks.order import Emission

_PACKETS_AHEAD = 4


async def from_thread(
    emissions: Iterator[Emission], stop: Callable[[], None]
) -> AsyncGenerator[Emission]:
    """`stop` is called if this is closed before the Outcome."""
    loop, queue = asyncio.get_running_loop(), asyncio.Queue[Emission]()
    credit, stopped = threading.Semaphore(_PACKETS_AHEAD), threading.Event()

    def produce() -> None:
        for emission in emissions:
            credit.acquire()
            if stopped.is_set():
                return
            call_in(loop, queue.put_nowait, emission)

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
