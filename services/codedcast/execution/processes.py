"""Run each task in a child process, so that user code can't stall or crash the worker."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import AsyncGenerator, Sequence
from pathlib import Path

from codedcast.errors import InputError, JobError
from codedcast.execution import pipe
from codedcast.runtime.cores import thread_variables
from codedcast.tasks.context import Emission, Progress, Run
from codedcast.tasks.perform import failure
from codedcast.wire import pb
from codedcast.wire.packet import Packet
from codedcast.wire.problems import to_error

# Ends its process group once the worker has gone, even if user code holds the GIL.
_GUARD = ("/bin/sh", "-c", "read _; kill -s KILL 0")
_LONGEST_TRACE = 8000
_EXIT_SECONDS = 5


class _Child:
    """One process that runs tasks. Its process group holds its guard and all that it starts."""

    def __init__(self, modules: Sequence[str], environment: dict[str, str]) -> None:
        with contextlib.ExitStack() as held:
            self._guard = held.enter_context(
                subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
            )
            own, theirs = map(held.enter_context, socket.socketpair())
            own.setblocking(False)
            # The traceback of a crash is written after the shared memory.
            self._shared = held.enter_context(tempfile.TemporaryFile())
            self._shared.write(bytes(pipe.SHARED_BYTES))
            self._shared.flush()
            slots, self.progress = pipe.map_shared(self._shared.fileno())
            self.end = pipe.WorkerEnd(own, slots)
            descriptors = theirs.fileno(), self._shared.fileno()
            command = [sys.executable, "-Pu", "-m", "codedcast.execution.child"]
            self.process = subprocess.Popen(
                [*command, *map(str, descriptors), *modules],
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                env=environment,
                process_group=self._guard.pid,
            )
            theirs.close()
            self._held = held.pop_all()
        self._functions: list[pb.Function] | None = None

    async def functions(self) -> list[pb.Function]:
        """Waits until the child has imported its modules."""
        if self._functions is None:
            greeting = (await self.end.receive())[1].header
            if isinstance(greeting, pb.Problem):
                raise to_error(greeting)
            self._functions = list(greeting.functions)
        return self._functions

    @property
    def is_closed(self) -> bool:
        return self._shared.closed

    def kill(self) -> None:
        if sys.platform != "win32" and self._guard.returncode is None:
            # macOS raises PermissionError for a group that holds only zombies.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._guard.pid, signal.SIGKILL)

    def close(self) -> None:
        """Kill its process group, and release its files."""
        self.kill()
        self.process.wait()
        self._held.close()

    def explain_exit(self) -> str:
        # An interpreter closes its sockets a moment before it exits with its own status.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_EXIT_SECONDS)
        self.kill()
        status = self.process.wait()
        if status >= 0:
            return f"the process exited with status {status}"
        name = next((it.name for it in signal.Signals if it == -status), f"signal {-status}")
        hint = ", as when it runs out of memory" if name == "SIGKILL" else ""
        self._shared.seek(pipe.SHARED_BYTES)
        dump = self._shared.read(_LONGEST_TRACE)
        trace = dump.decode(errors="replace").partition("Extension modules:")[0]
        return f"the process was killed by {name}{hint}\n\n{trace}".rstrip()


class _Execution:
    """One task, which has a child to itself until it ends."""

    def __init__(self, run: Run, runners: "ProcessRunners") -> None:
        self._run, self._runners = run, runners
        self.progress = Progress()

    async def emissions(self) -> AsyncGenerator[Emission]:
        child, reusable = self._runners.take(self._run.assign.job), False
        try:
            await self._begin(child)
            while not (last := Emission(*await child.end.receive())).is_outcome:
                yield last
            reusable = True
        except (EOFError, OSError):
            last = failure(JobError(await asyncio.to_thread(child.explain_exit)), self.progress)
        finally:
            self._runners.give_back(child, reusable=reusable)
        yield last

    async def _begin(self, child: _Child) -> None:
        run, self.progress = self._run, child.progress
        self.progress.reset()
        await child.functions()
        blobs = [str(it) if isinstance(it, Path) else it for it in (run.params, *run.inputs)]
        await child.end.send(blobs, Packet(run.assign, run.weights))


class ProcessRunners:
    """Owns a worker service's child processes, and keeps them for later tasks."""

    def __init__(self, modules: Sequence[str], threads: int | None) -> None:
        self._modules = modules
        # User code gets no broker password.
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("CODEDCAST_BROKER")
        } | thread_variables(threads)
        self._children: list[_Child] = []
        self._jobs: dict[_Child, str] = {}
        """The job of each busy child."""
        self._idle = [self._spawn()]
        try:
            self.functions = asyncio.run(self._idle[0].functions())
        except EOFError:
            cause = self._idle[0].explain_exit()
            raise InputError(f"can't import the modules: {cause}") from None

    def _spawn(self) -> _Child:
        self._children = [it for it in self._children if not it.is_closed]
        self._children.append(_Child(self._modules, self._environment))
        return self._children[-1]

    def start(self, run: Run) -> _Execution:
        return _Execution(run, self)

    def take(self, job: str) -> _Child:
        child = self._idle_or_new()
        self._jobs[child] = job
        # Among busy processes a new one is slow to start, so the next job gets a spare.
        if not self._idle and len(set(self._jobs.values())) > 1:
            with contextlib.suppress(OSError):  # This task has its process, and can go on.
                self._idle.append(self._spawn())
        return child

    def _idle_or_new(self) -> _Child:
        while self._idle:
            child = self._idle.pop()
            if child.process.poll() is None:
                return child
            child.close()
        return self._spawn()

    def give_back(self, child: _Child, *, reusable: bool) -> None:
        del self._jobs[child]
        if reusable:
            self._idle.append(child)
        else:
            child.kill()
            # A large process takes a while to die.
            threading.Thread(target=child.close).start()

    def close(self) -> None:
        for child in self._children:
            child.kill()
            child.process.wait()
