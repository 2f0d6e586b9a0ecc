"""Embedded workers have a core each, so BLAS gets one thread while any of their tasks runs."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any


class _BlasLimit:
    """Counts the tasks that run in this process, and restores the setting after the last."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tasks = 0
        self._restore = contextlib.ExitStack()

    @functools.cached_property
    def _controller(self) -> Any:
        import threadpoolctl

        return threadpoolctl.ThreadpoolController().select(user_api="blas")

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._tasks:
                self._restore.enter_context(self._controller.limit(limits=1))
            self._tasks += 1
        try:
            yield
        finally:
            with self._lock:
                self._tasks -= 1
                if not self._tasks:
                    self._restore.close()


one_blas_thread = _BlasLimit()
