"""The worker's shell: each running task has a thread that relays its packets to the machine."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator
from typing import Protocol

from codedcast.errors import JobError
from codedcast.node.service import Service
from codedcast.transport.base import Transport
from codedcast.wire import pb
from codedcast.worker.machine import Leave, Produced, Run, Stop, WorkerMachine
from codedcast.worker.order import Emission, Progress
from codedcast.worker.perform import failure

_PACKETS_AHEAD = 4


class Execution(Protocol):
    """One task in a child process or a thread."""

    progress: Progress

    def emissions(self) -> Iterator[Emission]:
        """Called in the relay's thread. Ends with an Outcome, unless the task is stopped."""

    def stop(self) -> None: ...


class Runners(Protocol):
    def start(self, run: Run) -> Execution: ...

    def close(self) -> None: ...


class _Relay:
    def __init__(self, task: int, execution: Execution) -> None:
        self.task, self.execution = task, execution
        self.credit = threading.Semaphore(_PACKETS_AHEAD)
        self.stopped = False

    def stop(self) -> None:
        self.stopped = True
        self.execution.stop()
        self.credit.release()


class WorkerService(Service):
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
        machine.describe = self._describe
        self._runners, self._grace, self._link_rate = runners, grace, link_rate
        self._relays: dict[int, _Relay] = {}

    def _describe(self, heartbeat: pb.Heartbeat) -> None:
        heartbeat.link_rate = self._link_rate or self.transport.link_rate
        for task, relay in self._relays.items():
            heartbeat.tasks[task] = relay.execution.progress.calls

    def _run(self, run: Run) -> None:
        task = run.assign.task
        try:
            relay = self._relays[task] = _Relay(task, self._runners.start(run))
        except OSError as error:
            problem = JobError(f"the worker can't start a process: {error}")
            self._loop.call_soon(self.feed, Produced(task, failure(problem, Progress())))
            return
        threading.Thread(target=self._relay, args=(relay,), daemon=True).start()

    def _relay(self, relay: _Relay) -> None:
        for emission in relay.execution.emissions():
            relay.credit.acquire()
            if relay.stopped:
                return
            self.call_from_thread(self._on_emission, relay, emission)

    def _on_emission(self, relay: _Relay, emission: Emission) -> None:
        if relay.stopped:
            return
        if isinstance(emission.packet.header, pb.Outcome):
            del self._relays[relay.task]
        self.feed(Produced(relay.task, emission))
        self.transport.when_writable(relay.credit.release)

    def _stop(self, action: Stop) -> None:
        if relay := self._relays.pop(action.task, None):
            relay.stop()

    async def finish(self) -> None:
        self.feed(Leave(now=False))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._grace):
                while self._relays:
                    await asyncio.sleep(0.05)
                    self.tick()
        self.feed(Leave(now=True))
        self._runners.close()
