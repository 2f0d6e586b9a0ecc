"""Users' code is not thread-safe, so the threads of a process take turns to call it."""

import contextlib
import copy
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from codedcast.execution.generators import draw_seed, kind_of

_POLL_SECONDS = 0.02


class Turn:
    """A lock that is handed on in order of arrival. All embedded clusters of a process share one.

    The holder seeds the caller's random generators, and they get their states back at its release.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queue: deque[threading.Event] = deque()
        self._borrowed: dict[int, tuple[Any, Any]] = {}

    def acquire(self, give_up: Callable[[], bool], *, first: bool) -> bool:
        """Wait for the turn, unless `give_up` says at some point that it is no longer needed.

        A task's `first` call goes ahead of those who wait, so that a short job starts soon.
        """
        ticket = threading.Event()
        with self._lock:
            self._queue.insert(1 if first else len(self._queue), ticket)
            self._queue[0].set()
        try:
            while not ticket.wait(_POLL_SECONDS):
                if give_up():
                    self._leave(ticket)
                    return False
        except BaseException:
            self._leave(ticket)
            raise
        return True

    def borrow(self, generators: Sequence[Any]) -> None:
        with self._lock:
            for generator in generators:
                if kind := kind_of(generator):
                    self._borrowed[id(generator)] = generator, kind.get_state(generator)

    def release(self) -> None:
        with self._lock:
            while self._borrowed:
                _restore(*self._borrowed.popitem()[1])
        self._leave(self._queue[0])

    def _leave(self, ticket: threading.Event) -> None:
        with self._lock:
            self._queue.remove(ticket)
            with contextlib.suppress(IndexError):
                self._queue[0].set()

    def draw_seed(self, generators: Sequence[Any]) -> bytes:
        """Draw a new job's seed, without disturbing a call that has borrowed the generators."""
        with self._lock:
            stand_ins = {}
            for key in self._borrowed.keys() & map(id, generators):
                generator, state = self._borrowed[key]
                stand_ins[key] = _restore(copy.deepcopy(generator), state)
            seed = draw_seed([stand_ins.get(id(it), it) for it in generators])
            for key, stand_in in stand_ins.items():
                if kind := kind_of(stand_in):
                    self._borrowed[key] = self._borrowed[key][0], kind.get_state(stand_in)
        return seed


def _restore(generator: Any, state: Any) -> Any:
    if kind := kind_of(generator):
        kind.set_state(generator, state)
    return generator


_turns: dict[int, Turn] = {}
_thread = threading.local()


def current_turn() -> Turn:
    """The turn for a job that this thread submits. A fork does not inherit its parent's."""
    return getattr(_thread, "turn", None) or _turns.setdefault(os.getpid(), Turn())


def begin_calling_thread() -> None:
    """A function that runs a job of its own holds the turn, so that job needs another."""
    _thread.turn = Turn()
