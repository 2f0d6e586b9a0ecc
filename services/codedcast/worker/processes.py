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

from codedcast.errors import Error, InputError, JobError
from codedcast.wire import pb
from codedcast.wire.packet import Packet
from codedcast.wire.problems import to_error
from codedcast.worker import pipe
from codedcast.worker.machine import Run
from codedcast.worker.order import Emission, Progress
from codedcast.worker.perform import failure

_THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "NUMBA")


class _Child:
    def __init__(self, modules: Sequence[str], environment: dict[str, str]) -> None:
        self.end, theirs = pipe.pair()
        with theirs, tempfile.TemporaryFile() as shared:
            shared.truncate(Progress.BYTES)
            self.progress = Progress(mmap.mmap(shared.fileno(), Progress.BYTES))
            descriptors = theirs.fileno(), shared.fileno()
            command = [sys.executable, "-P", "-m", "codedcast.worker.child"]
            self.process = subprocess.Popen(
                [*command, *map(str, descriptors), *modules],
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                env=environment,
                start_new_session=True,  # A signal to the worker's group is for the worker.
            )
        self._functions: list[pb.Function] | None = None

    def functions(self) -> list[pb.Function]:
        """Waits until the child has imported its modules."""
        if self._functions is None:
            greeting = pipe.receive(self.end)[1].header
            if isinstance(greeting, pb.Problem):
                raise to_error(greeting)
            self._functions = list(greeting.functions)
        return self._functions

    def kill(self) -> None:
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def bury(self) -> str:
        """End it and all that it started, and say how it died."""
        self.kill()
        status = self.process.wait()
        self.end.close()
        if status >= 0:
            return f"the process exited with status {status}"
        hint = ", as when it runs out of memory" if status == -signal.SIGKILL else ""
        return f"the process was killed by {signal.Signals(-status).name}{hint}"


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
            self._watch_death()
            last = failure(JobError(child.bury()), self.progress)
        except Error as error:
            last = failure(JobError(str(error)), self.progress)
        finally:
            if not reusable:
                child.bury()
        yield last

    def _watch_death(self) -> None:
        """An interpreter closes its sockets a moment before it exits with its own status."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.process.wait(1)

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
    """Children are kept for later tasks. Use it from the thread that lives longest."""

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
            raise InputError(f"can't import the modules: {self._idle[0].bury()}") from None

    def _spawn(self) -> _Child:
        self._children = [it for it in self._children if it.process.returncode is None]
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
