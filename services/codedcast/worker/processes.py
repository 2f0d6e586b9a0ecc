"""Run each task in a child process, so that user code can't stall or crash the worker."""

import contextlib
import mmap
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from codedcast.errors import InputError, JobError
from codedcast.wire import pb
from codedcast.wire.packet import Packet
from codedcast.wire.problems import to_error
from codedcast.worker import pipe
from codedcast.worker.machine import Run
from codedcast.worker.order import Emission, Progress
from codedcast.worker.perform import failure

_THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "NUMBA")
# Ends its process group once the worker has gone, even if user code holds the GIL.
_GUARD = ("/bin/sh", "-c", "read _; kill -s KILL 0")
_LONGEST_TRACE = 8000
_EXIT_SECONDS = 5


class _Child:
    """It shares a process group with its guard, and with all that user code starts."""

    def __init__(self, modules: Sequence[str], environment: dict[str, str]) -> None:
        with contextlib.ExitStack() as held:
            self._guard = held.enter_context(
                subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
            )
            self.end, theirs = map(held.enter_context, pipe.pair())
            # The progress, and after it the traceback of a crash.
            self._shared = held.enter_context(tempfile.TemporaryFile(buffering=0))
            self._shared.write(bytes(Progress.BYTES))
            self.progress = Progress(mmap.mmap(self._shared.fileno(), Progress.BYTES))
            descriptors = theirs.fileno(), self._shared.fileno()
            command = [sys.executable, "-Pu", "-m", "codedcast.worker.child"]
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

    def functions(self) -> list[pb.Function]:
        """Waits until the child has imported its modules."""
        if self._functions is None:
            greeting = pipe.receive(self.end)[1].header
            if isinstance(greeting, pb.Problem):
                raise to_error(greeting)
            self._functions = list(greeting.functions)
        return self._functions

    @property
    def is_buried(self) -> bool:
        return self._shared.closed

    def kill(self) -> None:
        if self._guard.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._guard.pid, signal.SIGKILL)

    def bury(self) -> None:
        """End it and all that it started."""
        self.kill()
        self.process.wait()
        self._held.close()

    def cause_of_death(self) -> str:
        # An interpreter closes its sockets a moment before it exits with its own status.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_EXIT_SECONDS)
        self.kill()
        status = self.process.wait()
        if status >= 0:
            return f"the process exited with status {status}"
        name = next((it.name for it in signal.Signals if it == -status), f"signal {-status}")
        hint = ", as when it runs out of memory" if status == -signal.SIGKILL else ""
        dump = os.pread(self._shared.fileno(), _LONGEST_TRACE, Progress.BYTES)
        trace = dump.decode(errors="replace").partition("Extension modules:")[0]
        return f"the process was killed by {name}{hint}\n\n{trace}".rstrip()


class _Execution:
    def __init__(self, child: _Child, run: Run, idle: list[_Child]) -> None:
        self._child, self._run, self._idle = child, run, idle
        self.progress = child.progress
        self.progress.reset()
        self._lock = threading.Lock()
        self._over = False

    def emissions(self) -> Iterator[Emission]:
        child, run = self._child, self._run
        blobs = [str(it) if isinstance(it, Path) else it for it in (run.params, *run.inputs)]
        reusable = False
        try:
            child.functions()
            pipe.send(child.end, blobs, Packet(run.assign))
            while not isinstance(
                (last := Emission(*pipe.receive(child.end)))[1].header, pb.Outcome
            ):
                yield last
            reusable = self._release()
        except (EOFError, OSError):
            last = failure(JobError(child.cause_of_death()), self.progress)
        except Exception as error:  # A task that ends with no Outcome would be held for ever.
            last = failure(JobError(str(error)), self.progress)
        finally:
            if not reusable:
                child.bury()
        yield last

    def _release(self) -> bool:
        with self._lock:
            reusable, self._over = not self._over, True
            if reusable:
                self._idle.append(self._child)
            return reusable

    def stop(self) -> None:
        with self._lock:
            if not self._over:
                self._child.kill()
            self._over = True


class ProcessRunners:
    """Children are kept for later tasks."""

    def __init__(self, modules: Sequence[str], threads: int) -> None:
        self._modules = modules
        # User code gets no broker password.
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("CODEDCAST_BROKER")
        } | {f"{library}_NUM_THREADS": str(threads) for library in _THREAD_VARIABLES}
        self._children: list[_Child] = []
        self._idle = [self._spawn()]
        try:
            self.functions = self._idle[0].functions()
        except EOFError:
            cause = self._idle[0].cause_of_death()
            raise InputError(f"can't import the modules: {cause}") from None

    def _spawn(self) -> _Child:
        self._children = [it for it in self._children if not it.is_buried]
        self._children.append(_Child(self._modules, self._environment))
        return self._children[-1]

    def start(self, run: Run) -> _Execution:
        while self._idle:
            child = self._idle.pop()
            if child.process.poll() is None:
                return _Execution(child, run, self._idle)
            child.bury()
        return _Execution(self._spawn(), run, self._idle)

    def close(self) -> None:
        for child in self._children:
            child.kill()
            child.process.wait()
