"""The worker's service. It relays running tasks' packets to the machine, at the link's pace."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import NamedTuple, Protocol

from codedcast.errors import WorkerFaultError
from codedcast.runtime.service import Service
from codedcast.tasks.context import Emission, Progress, Run
from codedcast.tasks.perform import failure
from codedcast.transport.base import Transport
from codedcast.wire import pb
from codedcast.worker.machine import Leave, Produced, Stop, WorkerMachine
from codedcast.worker.slots import Rotation

# Small packets are sent in bursts, which share a write. Each counts for more than it holds.
_BURST_BYTES, _PACKET_BYTES = 1 << 18, 1 << 12


class Execution(Protocol):
    """One task in a child process or a thread."""

    progress: Progress

    def emissions(self) -> AsyncGenerator[Emission]:
        """Ends with an Outcome. Closing it before that stops the task."""


class Runners(Protocol):
    """Starts tasks, and owns the processes that they leave for later ones."""

    def start(self, run: Run) -> Execution: ...

    def close(self) -> None: ...


class _Running(NamedTuple):
    """A started task, and the coroutine that passes its packets on."""

    execution: Execution
    relay: asyncio.Task[None]


class WorkerService(Service):
    """Runs one worker's machine and its tasks, until the worker is stopped."""

    def __init__(
        self,
        machine: WorkerMachine,
        transport: Transport,
        runners: Runners,
        *,
        grace: float = 0.0,
        link_rate: float | None = None,
    ) -> None:
        """When it is stopped, running tasks get `grace` seconds to finish."""
        super().__init__(machine, transport)
        self.performers |= {Run: self._run, Stop: self._stop}
        machine.describe, machine.progress_of = self._describe, self._progress_of
        self._runners, self._grace, self._link_rate = runners, grace, link_rate
        self._running: dict[int, _Running] = {}
        self._rotation, self._mixes = Rotation(machine.slots), machine.mixes

    def tick(self) -> None:
        self._rotation.rotate()
        super().tick()

    def _describe(self, heartbeat: pb.Heartbeat) -> None:
        heartbeat.link_rate = self._link_rate or self.transport.link_rate

    def _progress_of(self, task: int) -> Progress | None:
        return self._running[task].execution.progress if task in self._running else None

    def _run(self, run: Run) -> None:
        task, execution = run.assign.task, self._runners.start(run)
        self._running[task] = _Running(execution, asyncio.create_task(self._relay(task, execution)))
        self._rotation.add(task, lambda paused: execution.progress.set_paused(paused))

    async def _relay(self, task: int, execution: Execution) -> None:
        burst = 0
        try:
            async with contextlib.aclosing(execution.emissions()) as emissions:
                while not (emission := await anext(emissions)).is_outcome:
                    self.feed(Produced(task, emission))
                    burst += _PACKET_BYTES + len(emission.packet.payload)
                    if burst >= _BURST_BYTES:
                        burst, writable = 0, asyncio.Event()
                        self.transport.when_writable(writable.set)
                        await writable.wait()
        except Exception as error:  # A task that ends with no Outcome would be held for ever.
            fault = WorkerFaultError(f"the worker can't run it: {error}")
            emission = failure(fault, execution.progress)
        self._running.pop(task, None)
        self._rotation.remove(task)
        self.feed(Produced(task, emission))

    def _stop(self, action: Stop) -> None:
        if running := self._running.pop(action.task, None):
            running.execution.progress.stop()  # At once, since a cancel takes a turn of the loop.
            running.relay.cancel()
            self._rotation.remove(action.task)

    async def finish(self) -> None:
        self.feed(Leave(now=False))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._grace):
                while self._running or self._mixes.awaits_grants():
                    await asyncio.sleep(0.05)
                    self.tick()
        relays = [running.relay for running in self._running.values()]
        self.feed(Leave(now=True))
        await asyncio.gather(*relays, return_exceptions=True)
        self._runners.close()
